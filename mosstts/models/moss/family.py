"""What each autoregressive architecture must say about itself. None of it needs the weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

from ...checkpoints.tokenizer import Tokenizer
from ...core.types import Request
from ...decode.job import Generated, Job
from ...decode.network import Network
from ...engine.model_info import ModelInfo
from ...layers.transformer import TransformerSpec
from ...layers.weights import Weights

# Turns [channels, samples] at the codec's rate into [frames, codebooks].
Encode = Callable[[Tensor], Tensor]


class Family(ABC):
    info: ModelInfo
    tokenizer: Tokenizer
    backbone: TransformerSpec
    context: int  # the positions that prompt and take may fill together
    codebooks: int
    codebook_size: int
    sample_rate: int
    extra_steps = 0  # how many more steps than frames a fresh take needs
    keeps_partial_frame = False  # a reference's leftover samples give one more frame

    @abstractmethod
    def network(self, weights: Weights) -> Network:
        """Build the model, which loads its weights."""

    @abstractmethod
    def job(self, request: Request, encode: Encode) -> Job:
        """Write the request's prompt. All of its audio has the codec's rate and channels."""

    @abstractmethod
    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        """The [frames, codebooks] to decode, and how many frames to cut from the front of the waveform."""

    def default_job(self, request: Request, prompt: Tensor, target_frames: int | None, prefix: Tensor | None) -> Job:
        """A job with the request's settings, in which every code of the prompt counts as a repeat."""
        expected_frames = target_frames or math.ceil(self.info.expected_frames(request.text))
        return Job(
            prompt=prompt,
            history=prompt[:, 1:],
            audio_sampling=request.sampling or self.info.sampling,
            text_sampling=self.info.text_sampling,
            seed=request.seed,
            max_steps=min(request.max_new_tokens, self.context - len(prompt)),
            expected_steps=expected_frames + self.extra_steps,
            prefix_frames=0 if prefix is None else len(prefix),
            exact_join=request.exact_join,
        )
