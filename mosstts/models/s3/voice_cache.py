"""Remembers what the encoders made of each recording, so that a voice is read once for all its takes."""

import hashlib
from collections.abc import Callable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from ...core.types import Audio

MAX_REMEMBERED_VOICES = 64
Read = TypeVar("Read")


class VoiceCache(Generic[Read]):
    def __init__(self) -> None:
        # A voice that is still in use stays here however many others there are.
        self._in_use: WeakKeyDictionary[Audio, Read] = WeakKeyDictionary()
        self._recent: dict[tuple[int, int, bytes], Read] = {}

    def get(self, audio: Audio, read: Callable[[], Read]) -> Read:
        if audio not in self._in_use:
            self._in_use[audio] = self._by_samples(audio, read)
        return self._in_use[audio]

    def _by_samples(self, audio: Audio, read: Callable[[], Read]) -> Read:
        """Each run of a graph brings the same recording in a new object."""
        key = audio.rate, len(audio.samples), hashlib.sha256(audio.samples.float().contiguous().numpy().data).digest()
        if key not in self._recent:
            self._recent[key] = read()
        if len(self._recent) > MAX_REMEMBERED_VOICES:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]
