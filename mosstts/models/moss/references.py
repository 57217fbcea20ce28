"""Turns reference recordings into codes, each recording once."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ...audio.signal import conform
from ...core.types import Audio, Request, Voice
from ...decode.job import Job
from .codec.spec import CodecSpec
from .family import Encode, Family

MAX_REMEMBERED_VOICES = 64


class References:
    """Remembers each recording at the codec's sample rate, and its codes."""

    def __init__(self, spec: CodecSpec) -> None:
        self._spec = spec
        self._conformed: WeakKeyDictionary[Audio, Audio] = WeakKeyDictionary()
        self._codes: dict[bytes, Tensor] = {}

    def conformed(self, request: Request) -> Request:
        """The request with its recordings at the codec's sample rate and channels."""
        voices = tuple(self._conformed_voice(voice) for voice in request.voices)
        return replace(request, voices=voices, prefix=self._conformed_voice(request.prefix))

    def codes(self, samples: Tensor, run_encoder: Callable[[Tensor], Tensor]) -> Tensor:
        """The remembered codes of these samples, or else those that `run_encoder` makes."""
        key = hashlib.sha256(samples.contiguous().numpy().data).digest()
        if key not in self._codes:
            self._codes[key] = run_encoder(samples)
        if len(self._codes) > MAX_REMEMBERED_VOICES:
            oldest = next(iter(self._codes))
            del self._codes[oldest]
        return self._codes[key]

    def _conformed_voice(self, voice: Voice | None) -> Voice | None:
        if voice is None:
            return None
        if voice.audio not in self._conformed:
            self._conformed[voice.audio] = conform(voice.audio, self._spec.sample_rate, self._spec.channels)
        return replace(voice, audio=self._conformed[voice.audio])


class DraftJob:
    """A job whose prompt has placeholders in place of its recordings' codes.

    The prompt has its true length, so it can be refused before the encoder loads, and need not be built again
    afterwards. The placeholder -1 stands for the first code of the first recording, -2 for the next, and so on. They
    are numbered because a family may rearrange the codes.
    """

    def __init__(self, family: Family, request: Request, hop: int) -> None:
        self.recordings: list[Tensor] = []
        self._family = family
        self._hop = hop
        self._placeholders = 0
        self.job = family.job(request, self._placeholders_for)

    def finish(self, encode: Encode) -> Job:
        """The job with its recordings' codes."""
        if not self.recordings:
            return self.job
        codes = torch.cat([encode(samples).flatten() for samples in self.recordings])
        assert len(codes) == self._placeholders
        return replace(self.job, prompt=_filled(self.job.prompt, codes), history=_filled(self.job.history, codes))

    def _placeholders_for(self, samples: Tensor) -> Tensor:
        frames, leftover_samples = divmod(samples.shape[1], self._hop)
        if leftover_samples and self._family.keeps_partial_frame:
            frames += 1
        first = self._placeholders
        self._placeholders += frames * self._family.codebooks
        self.recordings.append(samples)
        return -1 - torch.arange(first, self._placeholders).view(frames, self._family.codebooks)


def _filled(tokens: Tensor, codes: Tensor) -> Tensor:
    is_placeholder = tokens < 0
    return tokens.masked_scatter(is_placeholder, codes[-1 - tokens[is_placeholder]])
