"""Decides how long a download waits for the hub.

A hub that has just answered is in an outage, which is worth waiting for. If it has not, the machine is most likely
offline, and the user should hear that at once.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from .session import HubFailure, Outage

MAX_OUTAGE_SECONDS = 600
MAX_OFFLINE_SECONDS = 4
RECENT_ANSWER_SECONDS = 60
FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 15

Result = TypeVar("Result")


class Clock:
    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, cancelled: threading.Event) -> None:
        cancelled.wait(seconds)


clock = Clock()
# When each hub last answered. It outlives one download, because the codec's download follows the model's.
last_answers: dict[str, float] = {}


class Cancelled(Exception):
    """Ends the download's thread after the user has cancelled."""


class Retrier:
    """Repeats the requests of one download, with pauses that double."""

    def __init__(self, endpoint: str, cancelled: threading.Event) -> None:
        self._endpoint = endpoint
        self._cancelled = cancelled
        self._has_answered = clock.now() - last_answers.get(endpoint, -math.inf) < RECENT_ANSWER_SECONDS
        self._restart()

    @property
    def status(self) -> str:
        """What to tell the user while the download is held up. It is empty otherwise."""
        next_try_at = self._next_try_at
        if next_try_at is None:
            return ""
        seconds = math.ceil(max(0.0, next_try_at - clock.now()))
        if not seconds:
            return "waiting for the hub"
        return f"waiting for the hub, next try in {seconds} s"

    def note_answer(self) -> None:
        """Record that the hub can be reached from this machine."""
        self._has_answered = True
        last_answers[self._endpoint] = clock.now()

    def note_progress(self) -> None:
        """Record that new bytes arrived, which ends an outage."""
        self.note_answer()
        self._restart()

    def run(self, attempt: Callable[[], Result]) -> Result:
        """Call `attempt` until it raises no `Outage`, or until the outage has lasted too long."""
        self._restart()
        while not self._cancelled.is_set():
            try:
                result = attempt()
            except Outage as outage:
                self._pause_after(outage)
            else:
                self._restart()
                return result
        raise Cancelled

    def _restart(self) -> None:
        self._progress_at = clock.now()
        self._pause_seconds = FIRST_PAUSE_SECONDS
        self._next_try_at: float | None = None

    def _pause_after(self, outage: Outage) -> None:
        pause_seconds = max(self._pause_seconds, outage.retry_after_seconds)
        max_seconds = MAX_OUTAGE_SECONDS if self._has_answered else MAX_OFFLINE_SECONDS
        next_try_at = clock.now() + pause_seconds
        if next_try_at > self._progress_at + max_seconds:
            raise HubFailure(str(outage))
        self._next_try_at = next_try_at
        self._pause_seconds = min(2 * self._pause_seconds, MAX_PAUSE_SECONDS)
        clock.sleep(pause_seconds, self._cancelled)
