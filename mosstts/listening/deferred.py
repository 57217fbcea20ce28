"""A listener whose files are downloaded when it is first used, which is after the request has been checked."""

from collections.abc import Callable

from ..core.types import Audio, Heard, Listener, OnProgress, TimedWords


class DeferredListener:
    def __init__(self, open_listener: Callable[[OnProgress], Listener], on_progress: OnProgress) -> None:
        """`on_progress` is told of a download that `fingerprint` starts."""
        self._open_listener = open_listener
        self._on_progress = on_progress
        self._listener: Listener | None = None

    @property
    def fingerprint(self) -> str:
        return self._open(self._on_progress).fingerprint

    def hear(self, audio: Audio, language: str | None, on_progress: OnProgress) -> Heard:
        return self._open(on_progress).hear(audio, language, on_progress)

    def time_words(self, audio: Audio, language: str | None, on_progress: OnProgress) -> TimedWords:
        return self._open(on_progress).time_words(audio, language, on_progress)

    def _open(self, on_progress: OnProgress) -> Listener:
        if self._listener is None:
            self._listener = self._open_listener(on_progress)
        return self._listener
