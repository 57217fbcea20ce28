"""Turns a job's tokens into samples, all at once or as they come."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...core.errors import GenerationError
from ...core.types import OnProgress, Progress
from ...decode.job import Generated, Job
from .codec.network import DecoderStream

if TYPE_CHECKING:
    from .engine import MossEngine


class TakeDecoder:
    def __init__(self, engine: MossEngine, job: Job) -> None:
        self.frames = 0  # that have been read, without those of a recording that the take continues
        self._engine = engine
        self._job = job
        self._stream: DecoderStream | None = None

    def read(self, generated: Generated, on_progress: OnProgress, max_frames: int | None = None) -> Tensor:
        """The next [channels, samples], given all the job's tokens so far."""
        spec = self._engine.codec.spec
        codes, prefix_frames = self._engine.family.codes(self._job, generated)
        start = prefix_frames + self.frames
        if max_frames is not None:
            codes = codes[: start + max_frames]
        new_frames = len(codes) - start
        if new_frames <= 0:
            return torch.zeros(spec.channels, 0)
        samples = self._decode_rest(codes, on_progress)
        self.frames += new_frames
        return samples[:, -new_frames * spec.hop :]

    def frames_left(self, generated: Generated) -> int:
        codes, prefix_frames = self._engine.family.codes(self._job, generated)
        return max(0, len(codes) - prefix_frames - self.frames)

    def _decode_rest(self, codes: Tensor, on_progress: OnProgress) -> Tensor:
        module = self._engine.codec.decoder
        samples = self._feed(codes, on_progress)
        if samples.isfinite().all():
            return samples
        if module.placement.dtype != torch.float16:
            raise GenerationError.not_finite("The codec gave samples")
        # The activations overflowed float16. From now on the decoder computes in float32, from weights of equal size.
        self._stream = None
        module.change_placement(replace(module.placement, dtype=torch.float32))
        return self._decode_rest(codes, on_progress)

    def _feed(self, codes: Tensor, on_progress: OnProgress) -> Tensor:
        """Decode the frames that the stream has not seen. It starts again if the decoder has been loaded anew."""
        decoder = self._engine.load(self._engine.codec.decoder, on_progress)
        if self._stream is None or self._stream.decoder is not decoder:
            self._stream = decoder.stream()
        stream = self._stream
        total = len(codes)
        samples = stream.feed(codes[stream.frames :], lambda: on_progress(Progress("decoding", stream.frames, total)))
        on_progress(Progress("decoding", total, total))
        return samples
