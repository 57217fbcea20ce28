"""Starts the server, and stops it once the running requests have ended."""

import asyncio
import gc
import hashlib
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from ..audio.reading import read_audio
from ..core.types import OnProgress, Progress, Request, Voice
from ..engine.base import Engine
from ..engine.catalog import SPARE_REFERENCE
from .routes import Routes
from .speaking import one_take
from .voices import passage
from .worker import Worker

SHUTDOWN_SECONDS = 600  # for the running requests to end
DIGEST_CHARS = 16
COLLECTION_SECONDS = 5


@asynccontextmanager
async def serving(
    engine: Engine, listening: socket.socket, key: str, max_requests: int, on_progress: OnProgress
) -> AsyncIterator[None]:
    """Answers on the socket for as long as the block lasts. `on_progress` hears of the loading before it."""
    engine = engine.open(on_progress)
    digest = hashlib.sha256(engine.fingerprints(on_progress).exact.encode()).hexdigest()[:DIGEST_CHARS]
    worker = Worker(engine)
    try:
        await _load_weights(engine, worker, on_progress)
        application = Routes(engine, worker, key, max_requests, digest).application()
        # Without `handler_cancellation`, a client's leaving would show only at the next write.
        runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=SHUTDOWN_SECONDS
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listening).start()
            yield
        finally:
            await runner.cleanup()
    finally:
        worker.stop()


async def collect_garbage() -> None:
    """For a process that only serves. It runs until it is cancelled.

    PyAV's encoders and filters are reference cycles, and each holds up to 8 MB that Python's collector does not count.
    """
    gc.freeze()  # the collections then skip what torch and the model brought, and are short
    while True:
        await asyncio.sleep(COLLECTION_SECONDS)
        gc.collect()


async def _load_weights(engine: Engine, worker: Worker, on_progress: OnProgress) -> None:
    """Makes one frame, so that a model that cannot run fails now, and the first client does not wait for it."""

    def watch(progress: Progress) -> None:
        worker.check(progress)
        on_progress(progress)

    voices = (Voice(read_audio(SPARE_REFERENCE)),) if engine.info.needs_reference else ()
    request = Request(passage(engine), voices=voices, max_new_tokens=engine.extra_steps + 1, steps=1)
    worker.on_step = watch
    await worker.finish(partial(one_take, request, watch))
    worker.on_step = worker.check
