"""CosyVoice3's language model: Qwen2, which reads the text and then goes on from the reference's speech tokens."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ...checkpoints.config import Config
from ...core.types import Sampling
from ...decode.job import Generated, Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...layers.embedding import TokenEmbedding
from ...layers.transformer import Transformer
from ...layers.weights import Weights
from ..qwen import qwen2_spec
from ..s3.language_model import (
    ABSENT,
    LanguageModel,
    SpeechNetwork,
    plain_job,
    require_speech_tokens,
    require_text_room,
    speech_positions,
    text_positions,
)
from .config import CosyConfig
from .sampling import draw_avoiding_repeats

CONFIG_FILE = "CosyVoice-BlankEN/config.json"
# The special tokens follow the speech codes, and any of them ends a take.
SPECIAL_TOKENS = 200
START = 0
END_OF_TEXT = 2
# A take's least and greatest length, for each id of its text.
MIN_STEPS_PER_ID = 2
MAX_STEPS_PER_ID = 20
SILENT_TOKENS = frozenset((1, 2, 28, 29, 55, 248, 494, 2241, 2242, 2322, 2323))  # silence and breath
MAX_SILENT_RUN = 5


class CosyQwen(LanguageModel):
    def __init__(self, folder: Path, config: CosyConfig) -> None:
        qwen = Config.read(folder / CONFIG_FILE)
        self.backbone = qwen2_spec(qwen)
        self.context = qwen.size("max_position_embeddings")
        self.vocabulary_size = qwen.size("vocab_size")
        self.codes = config.speech_token_size
        self.window = min(config.sampling.win_size, self.context)
        self.max_repeats = config.sampling.win_size * config.sampling.tau_r

    def network(self, weights: Weights) -> Network:
        return CosyNetwork(weights, self)

    def job(
        self,
        text_ids: list[int],
        counted: int,
        reference_tokens: Tensor,
        sampling: Sampling,
        seed: int,
        max_steps: int,
        expected_steps: int,
    ) -> Job:
        """The last `counted` of `text_ids` bound the take's length. Those before them are the same for a voice."""
        require_speech_tokens(reference_tokens, self.codes)
        opening = speech_positions([self.codes + START])
        closing = torch.cat([speech_positions([self.codes + END_OF_TEXT]), speech_positions(reference_tokens)])
        require_text_room(len(text_ids), self.context - len(opening) - len(closing) - 1)
        prompt = torch.cat([opening, text_positions(text_ids), closing])
        max_steps = min(max_steps, MAX_STEPS_PER_ID * max(counted, 1), self.context - len(prompt))
        job = plain_job(prompt, sampling, seed, max_steps, expected_steps)
        lead = len(opening) + len(text_ids) - counted
        return replace(job, reusable_tokens=lead, min_steps=MIN_STEPS_PER_ID * counted)

    def speech_tokens(self, generated: Generated) -> Tensor:
        """Each run of silent tokens is cut short."""
        tokens = super().speech_tokens(generated)
        kept = []
        run = 0
        for token in tokens.tolist():
            run = run + 1 if token in SILENT_TOKENS else 0
            if run <= MAX_SILENT_RUN:
                kept.append(token)
        return tokens.new_tensor(kept)


class CosyNetwork(SpeechNetwork):
    stop_ban: Tensor  # [choices]: added to the logits while a take is too short

    def __init__(self, weights: Weights, model: CosyQwen) -> None:
        super().__init__()
        width = model.backbone.width
        choices = model.codes + SPECIAL_TOKENS
        qwen = weights / "llm.model.model"
        text = qwen.table("embed_tokens.weight", model.vocabulary_size, width)
        self.embedding = TokenEmbedding(weights, text, [], [weights.tensor("speech_embedding.weight", choices, width)])
        self.head = weights.head(weights.tensor("llm_decoder.weight", choices, width))
        self.backbone = Transformer(qwen, model.backbone)
        stop_ban = torch.zeros(choices, dtype=torch.float32, device="cpu")
        stop_ban[model.codes :] = -torch.inf
        self.register_buffer("stop_ban", stop_ban.to(weights.placement.device))
        self.model = model

    def idle_extras(self, batch: int) -> dict[str, Tensor]:
        """`recent` has the take's last tokens, the oldest first."""
        return {
            "min_steps": self.stop_ban.new_zeros(batch, dtype=torch.long),
            "recent": self.stop_ban.new_zeros(batch, self.model.window, dtype=torch.long),
        }

    def starting_extras(self, job: Job) -> dict[str, int]:
        return {"min_steps": job.min_steps, "recent": ABSENT}

    def next_token(self, state: DecodeState) -> Token:
        logits = self.logits(state)
        is_short = state.steps < state.extras["min_steps"]
        logits = torch.where(is_short[:, None], logits + self.stop_ban, logits)
        recent = state.extras["recent"]
        speech_token = draw_avoiding_repeats(
            state.audio_sampler, logits, state.uniforms, state.repeated()[:, 0], recent, self.model.max_repeats
        )
        recent.copy_(torch.cat([recent[:, 1:], speech_token[:, None]], 1))
        no_position = torch.empty_like(state.hidden).zero_()
        return self.token(speech_token, speech_token >= self.model.codes, no_position)
