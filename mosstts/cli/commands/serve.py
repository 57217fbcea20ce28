"""answer OpenAI's speech API, for Open WebUI, SillyTavern, the Remote node and other clients"""

from __future__ import annotations

import signal
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ...core.errors import InputError
from .flags import MODEL_HELP, add_loading
from .status import StatusLine

if TYPE_CHECKING:
    import asyncio
    import socket

    from ...engine.base import Engine

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help=f"{MODEL_HELP}. Default: as for say")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs MOSSTTS_API_KEY (%(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (%(default)s)")
    parser.add_argument("--max-requests", type=int, default=64, help="running and waiting together (%(default)s)")
    add_loading(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    import asyncio

    from ...models.defaults import default_model
    from ...server import access
    from .opening import open_model

    if flags.max_requests < 1:
        raise InputError(f"--max-requests is {flags.max_requests}. Set it to 1 or more.")
    key = access.read_key()
    # The socket comes first, so that a port in use is reported before a long download.
    with access.listen(flags.host, flags.port, key) as listening:
        engine = open_model(flags.model or default_model(flags.device).name, flags, status)
        asyncio.run(_serve(engine, listening, key, flags.max_requests, status))


async def _serve(engine: Engine, listening: socket.socket, key: str, max_requests: int, status: StatusLine) -> None:
    import asyncio

    from ...server.access import KEY_VARIABLE
    from ...server.running import collect_garbage, serving

    host, port = listening.getsockname()[:2]
    address = f"[{host}]" if ":" in host else host
    async with serving(engine, listening, key, max_requests, status):
        stopped = _stop_event()
        collector = asyncio.create_task(collect_garbage())
        status.warn(*engine.warnings)
        status.say(f"Model: {engine.description}")
        status.say(f"Clients need the key in {KEY_VARIABLE}." if key else "Clients need no key.")
        status.say(f"Listening on http://{address}:{port}/v1")
        await stopped.wait()
        status.say("Stopping once the running requests have ended. Ctrl+C stops at once.")
        collector.cancel()


def _stop_event() -> asyncio.Event:
    """Set by the first SIGTERM or Ctrl+C. A second one ends the process. Windows lacks `add_signal_handler`."""
    import asyncio

    loop = asyncio.get_running_loop()
    event = asyncio.Event()

    def stop(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(event.set)

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    return event
