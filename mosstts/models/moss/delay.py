"""MOSS-TTS, TTSD, VoiceGenerator and SoundEffect: all heads read one hidden state, and codebook i runs i steps late."""

from pathlib import Path

import torch
from torch import Tensor

from ...decode.job import Generated, Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...engine.model_info import ModelInfo
from ...kernels.joining import concatenate
from ...layers.embedding import TokenEmbedding
from ...layers.transformer import Transformer
from ...layers.weights import Weights
from ..local_engine import Setup
from .engine import MossEngine
from .prompt import PromptBuilder
from .v1_base import V1Base


class Delay(V1Base):
    def __init__(self, info: ModelInfo, folder: Path) -> None:
        super().__init__(info, folder)
        self.delay_slot = self.config.integer("audio_assistant_delay_slot_token_id")
        self.extra_steps = self.codebooks  # the catalogue has the same number, for before the download

    def network(self, weights: Weights) -> Network:
        return DelayNetwork(weights, self)

    def arrange_codes(self, codes: Tensor) -> Tensor:
        """The delay pattern, with the pad code where a codebook has not begun or has ended."""
        delayed = torch.full((len(codes) + self.codebooks - 1, self.codebooks), self.codebook_size)
        for codebook, column in enumerate(codes.T):
            delayed[codebook : codebook + len(codes), codebook] = column
        return delayed

    def open_answer(self, prompt: PromptBuilder, prefix: Tensor | None) -> None:
        if prefix is not None:
            prompt.add_ids(self.audio_start)
            prompt.add_audio(self.gen_slot, self.arrange_codes(prefix)[: len(prefix)])

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        if not job.prefix_frames:
            return self._undelay(generated.tokens[1:]), 0  # the first token is `audio_start`
        codes = self._undelay(torch.cat([job.prefix, generated.tokens]))
        # The official code cuts one frame more than the prefix has.
        return codes, job.prefix_frames if job.exact_join else job.prefix_frames + 1

    def _undelay(self, tokens: Tensor) -> Tensor:
        frames = max(0, len(tokens) - self.codebooks + 1)
        columns = [tokens[codebook : codebook + frames, 1 + codebook] for codebook in range(self.codebooks)]
        return torch.stack(columns, 1)


class DelayNetwork(Network):
    """A take is one `audio_start` token, any number of `gen` tokens, and one `delay` token for each codebook.

    In the state, `audio_tokens` counts all of these and `delay_tokens` the last kind. The text head only chooses
    between `gen` and `delay`, so two of its rows suffice.
    """

    pad_code: Tensor

    def __init__(self, weights: Weights, family: Delay) -> None:
        super().__init__()
        width = family.backbone.width
        vocabulary = family.vocabulary_size
        codebook_size = family.codebook_size
        codebooks = range(family.codebooks)
        self.backbone = Transformer(weights / "language_model", family.backbone)
        self.embedding = TokenEmbedding(
            weights,
            weights.table("language_model.embed_tokens.weight", vocabulary, width),
            [family.audio_start, family.gen_slot, family.delay_slot],
            [weights.tensor(f"emb_ext.{n}.weight", codebook_size + 1, width) for n in codebooks],
        )
        text_head = weights.rows("lm_heads.0.weight", vocabulary, width, [family.gen_slot, family.delay_slot])
        audio_heads = [
            weights.tensor(f"lm_heads.{n + 1}.weight", codebook_size + 1, width)[:codebook_size] for n in codebooks
        ]
        self.heads = weights.head(concatenate([text_head, *audio_heads]))
        self.register_buffer("pad_code", weights.constant([codebook_size]))

    def idle_extras(self, batch: int) -> dict[str, Tensor]:
        return {"audio_tokens": self.pad_code.new_zeros(batch), "delay_tokens": self.pad_code.new_zeros(batch)}

    def starting_extras(self, job: Job) -> dict[str, int]:
        """A prefix has opened the audio already."""
        return {"audio_tokens": job.prefix_frames + 1 if job.prefix_frames else 0, "delay_tokens": 0}

    def next_token(self, state: DecodeState) -> Token:
        audio_tokens = state.extras["audio_tokens"]
        delay_tokens = state.extras["delay_tokens"]
        logits = self.heads(state.hidden)

        # The first step of a take never closes it, and once it closes it goes on closing.
        wants_to_close = state.text_sampler.draw(logits[:, None, :2], state.uniforms[:, :1])[:, 0] == 1
        closes = torch.logical_or(delay_tokens > 0, torch.logical_and(wants_to_close, state.steps > 0))
        # The choice is 0 for `audio_start`, 1 for `gen` and 2 for `delay`.
        text_choice = audio_tokens.clamp(max=1) + closes

        audio_logits = logits[:, 2:].unflatten(1, (state.codebooks, -1))
        repeated = pooled(state.repeated())[..., :-1]
        codes = state.audio_sampler.draw(audio_logits, state.uniforms[:, 1:], repeated)
        codebook = self.embedding.codebook_indices
        is_active = torch.logical_and(codebook < audio_tokens[:, None], codebook >= delay_tokens[:, None])
        codes = torch.where(is_active, codes, self.pad_code)

        audio_tokens.add_(1)
        delay_tokens.add_(closes)
        return self.chosen_token(text_choice, codes, ends=delay_tokens >= state.codebooks)


def pooled(repeated: Tensor) -> Tensor:
    """As in the official code, every codebook but the first shares one history."""
    first = repeated[:, :1]
    rest = repeated[:, 1:]
    return torch.cat([first, rest.any(1, keepdim=True).expand_as(rest)], 1)


def open_engine(setup: Setup) -> MossEngine:
    return MossEngine(setup, Delay(setup.info, setup.folder))
