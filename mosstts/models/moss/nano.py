"""Nano: a small GPT-2 backbone with a depth model that also decides when to stop."""

from pathlib import Path

from ...checkpoints.config import Config
from ...checkpoints.tokenizer import SentencePieceTokenizer
from ...engine.model_info import ModelInfo
from ..gpt2 import gpt2_spec
from ..local_engine import Setup
from .engine import MossEngine
from .local15_base import Local15Base


class Nano(Local15Base):
    tokenizer: SentencePieceTokenizer
    text_table = "transformer.wte.weight"
    feeds_slot = True

    def __init__(self, info: ModelInfo, folder: Path) -> None:
        config = Config.read(folder / "config.json")
        super().__init__(info, config)
        language = config.section("gpt2_config")
        self.backbone = gpt2_spec(language)
        self.context = language.size("n_positions")
        self.vocabulary_size = language.size("vocab_size")
        self.sample_rate = config.size("audio_tokenizer_sample_rate")
        self.tokenizer = SentencePieceTokenizer(folder / "tokenizer.model")

    def template_ids(self, piece: str) -> list[int]:
        return self.tokenizer.encode_with_markers(piece)


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Nano(setup.info, setup.folder))
