"""The seam between the autoregressive models: what each must say about itself, without its weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

from ...checkpoints.tokenizer import Tokenizer
from ...core.types import Request
from ...decode.loop import Generated
from ...decode.network import Network
from ...decode.state import Job
from ...engine.catalog import ModelInfo
from ...layers.transformer import TransformerSpec
from ...layers.weights import Weights
from .prompt_fields import Turn

# [channels, samples] at the codec's rate to [frames, codebooks].
Encode = Callable[[Tensor], Tensor]


class Family(ABC):
    info: ModelInfo
    tokenizer: Tokenizer
    backbone: TransformerSpec
    context: int
    codebooks: int
    codebook_size: int
    sample_rate: int
    extra_steps = 0  # how many more steps than frames a fresh take needs
    keeps_partial_frame = False  # of a reference

    @abstractmethod
    def network(self, weights: Weights) -> Network: ...

    @abstractmethod
    def job(self, request: Request, encode: Encode) -> Job: ...

    @abstractmethod
    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        """The [frames, codebooks] to decode, and how many frames to cut from the front of the waveform."""

    def job_for(self, request: Request, turn: Turn, prompt: Tensor, prefix_frames: int) -> Job:
        """A job with the usual settings, in which every code of the prompt counts as a repeat."""
        return Job(
            prompt=prompt,
            history=prompt[:, 1:],
            audio_sampling=request.sampling or self.info.sampling,
            text_sampling=self.info.text_sampling,
            seed=request.seed,
            max_steps=min(request.max_new_tokens, self.context - len(prompt)),
            expected_steps=(turn.frames or math.ceil(self.info.expected_frames(request.text))) + self.extra_steps,
            prefix_frames=prefix_frames,
            exact_join=request.exact_join,
        )
