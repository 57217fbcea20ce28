"""Local-Transformer v1.5: a Qwen3 backbone with a depth model that also decides when to stop."""

from pathlib import Path

from torch import Tensor

from ...audio.signal import nudge_level
from ...checkpoints.config import Config
from ...checkpoints.tokenizer import BytePairTokenizer
from ...core.types import Request
from ...decode.job import Job
from ...engine.model_info import ModelInfo
from ...layers.weights import StoredTable, Weights
from ..local_engine import Setup
from ..qwen import qwen_spec
from .engine import MossEngine
from .family import Encode
from .local15_base import Local15Base


class Local15(Local15Base):
    text_table = "transformer.embed_tokens.weight"
    feeds_slot = False

    def __init__(self, info: ModelInfo, folder: Path) -> None:
        config = Config.read(folder / "config.json")
        super().__init__(info, config)
        language = config.section("qwen3_config")
        self.backbone = qwen_spec(language)
        self.context = language.size("max_position_embeddings")
        self.vocabulary_size = language.size("vocab_size")
        self.sample_rate = config.size("sampling_rate")
        self.has_own_stop_head = config.text("local_text_head_mode", "") == "binary"
        self.tokenizer = BytePairTokenizer(folder / "tokenizer.json")

    def template_ids(self, piece: str) -> list[int]:
        return self.tokenizer.encode(piece)

    def stop_head(self, weights: Weights, text: StoredTable) -> Tensor:
        if self.has_own_stop_head:
            return weights.tensor("local_text_lm_head.weight", 2, text.width)
        return super().stop_head(weights, text)

    def job(self, request: Request, encode: Encode) -> Job:
        return super().job(request, lambda samples: encode(nudge_level(samples)))


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Local15(setup.info, setup.folder))
