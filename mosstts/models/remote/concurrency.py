"""Runs asynchronous HTTP calls for a synchronous caller, a number of them at once."""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Generic, TypeVar

import aiohttp

POLL_SECONDS = 0.05
MAX_CLOSING_SECONDS = 0.5

Result = TypeVar("Result")
Call = Callable[[aiohttp.ClientSession], Awaitable[Result]]


def run_all(
    calls: Sequence[Call[Result]], concurrency: int, on_poll: Callable[[], None]
) -> Iterator[tuple[int, Result]]:
    """Yield each call's index and result as it arrives.

    An error from a call or from `on_poll` closes the other requests, and is then raised.
    """
    runner = _Runner(calls, concurrency)
    # The calls need their own thread, because ComfyUI's thread already runs an event loop.
    thread = threading.Thread(target=runner.run, name="mosstts requests", daemon=True)
    thread.start()
    try:
        for _ in calls:
            yield runner.next_result(on_poll)
    finally:
        runner.stop()
        thread.join(MAX_CLOSING_SECONDS)


class _Runner(Generic[Result]):
    """`run` works in its own thread. The caller's thread uses `next_result` and `stop`."""

    def __init__(self, calls: Sequence[Call[Result]], concurrency: int) -> None:
        self._waiting = enumerate(calls)  # shared by the workers, so that each call is made once
        self._concurrency = concurrency
        self._outcomes: queue.SimpleQueue[tuple[int, Result] | Exception] = queue.SimpleQueue()
        self._stopped = threading.Event()

    def run(self) -> None:
        asyncio.run(self._supervise())

    def stop(self) -> None:
        self._stopped.set()

    def next_result(self, on_poll: Callable[[], None]) -> tuple[int, Result]:
        while True:
            on_poll()
            try:
                outcome = self._outcomes.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

    async def _supervise(self) -> None:
        connector = aiohttp.TCPConnector(limit=0)  # the number of workers is the only limit
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            workers = {asyncio.create_task(self._work(session)) for _ in range(self._concurrency)}
            while workers and not self._stopped.is_set():
                _, workers = await asyncio.wait(workers, timeout=POLL_SECONDS)
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self, session: aiohttp.ClientSession) -> None:
        try:
            for index, call in self._waiting:
                self._outcomes.put((index, await call(session)))
        except Exception as error:
            self._outcomes.put(error)
