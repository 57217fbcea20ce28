"""The one thread that owns the engine. It steps the batch, and hands each request its audio."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ..core.types import Audio, OnProgress, Progress
from ..engine.base import Engine
from ..engine.live import LiveBatch
from ..rendering.streaming.pieces import Pieces

MAX_UNREAD_SECONDS = 30.0  # of audio. A request whose reader is further behind starts no more segments

Result = TypeVar("Result")


class Stopped(Exception):
    """Ends the work in hand when the server stops."""


class Ticket(Generic[Result]):
    """A task in the worker, as the event loop sees it. Each attribute is written by one thread only."""

    result: Result  # once `pieces` has ended

    def __init__(self, start: Callable[[LiveBatch], Pieces[Result]], wake_worker: Callable[[], None]) -> None:
        self.start = start
        self.is_abandoned = False
        self._wake_worker = wake_worker
        self._loop = asyncio.get_running_loop()
        self._items: asyncio.Queue[Audio | Exception | None] = asyncio.Queue()
        self._made_seconds = 0.0
        self._read_seconds = 0.0

    @property
    def is_far_ahead(self) -> bool:
        return self._made_seconds - self._read_seconds > MAX_UNREAD_SECONDS

    async def pieces(self) -> AsyncIterator[Audio]:
        while True:
            item = await self._items.get()
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            self._read_seconds += item.seconds
            self._wake_worker()
            yield item

    def send(self, item: Audio | Exception | None) -> None:
        """For the worker. None is the end."""
        if isinstance(item, Audio):
            self._made_seconds += item.seconds
        self._loop.call_soon_threadsafe(self._items.put_nowait, item)


class Worker:
    def __init__(self, engine: Engine) -> None:
        self._arrivals: queue.SimpleQueue[Ticket] = queue.SimpleQueue()
        self._tasks: dict[Ticket, Pieces] = {}
        self._has_news = threading.Event()
        self._is_stopping = False
        self.on_step: OnProgress = self.check  # hears of the work that all takes share
        self._batch = engine.live_batch()
        self._thread = threading.Thread(target=self._run, name="mosstts-engine", daemon=True)
        self._thread.start()

    @contextmanager
    def running(self, start: Callable[[LiveBatch], Pieces[Result]]) -> Iterator[Ticket[Result]]:
        """Runs a task in the worker. Leaving the block ends it, which frees its rows before the next step."""
        ticket = Ticket(start, self._has_news.set)
        self._arrivals.put(ticket)
        self._has_news.set()
        try:
            yield ticket
        finally:
            ticket.is_abandoned = True
            self._has_news.set()

    async def finish(self, start: Callable[[LiveBatch], Pieces[Result]]) -> Result:
        """Runs a task of which only the result is wanted."""
        with self.running(start) as ticket:
            async for _ in ticket.pieces():
                pass
            return ticket.result

    def stop(self) -> None:
        self._is_stopping = True
        self._has_news.set()
        self._thread.join()

    def check(self, progress: Progress) -> None:
        """The `on_progress` of all work."""
        if self._is_stopping:
            raise Stopped

    def _run(self) -> None:
        while not self._is_stopping:
            self._has_news.clear()
            self._admit()
            waiting = [ticket for ticket in list(self._tasks) if self._advance(ticket)]
            if waiting:
                self._step()
            elif not self._is_stopping:
                self._has_news.wait()
        for task in self._tasks.values():
            task.close()

    def _admit(self) -> None:
        while not self._arrivals.empty():
            ticket = self._arrivals.get()
            self._tasks[ticket] = self._task_of(ticket)

    def _task_of(self, ticket: Ticket) -> Pieces[None]:
        ticket.result = yield from ticket.start(self._batch)

    def _advance(self, ticket: Ticket) -> bool:
        """Hands over the audio that is ready. Returns whether the task now waits for a step."""
        task = self._tasks[ticket]
        try:
            while not ticket.is_abandoned:
                if ticket.is_far_ahead:
                    return False
                piece = next(task)
                if piece is None:
                    return True
                ticket.send(piece)
            self._end(ticket, None)
        except StopIteration:
            self._end(ticket, None)
        except Exception as error:
            self._end(ticket, error)
        return False

    def _step(self) -> None:
        try:
            self._batch.step(self.on_step)
        except Exception as error:
            # Nothing says which take caused it. All end, so that the next requests find an empty batch.
            for ticket in list(self._tasks):
                self._end(ticket, error)

    def _end(self, ticket: Ticket, error: Exception | None) -> None:
        self._tasks.pop(ticket).close()
        ticket.send(error)
