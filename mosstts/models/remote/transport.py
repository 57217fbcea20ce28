"""HTTP requests over several servers: a number at once, retried, and closed on Cancel."""

import asyncio
import contextlib
import json
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import aiohttp

from ...core.errors import ServerError
from .servers import KEY, KEY_HOSTS, Server, without_key

POLL_SECONDS = 0.05
CONNECT_SECONDS, REPLY_SECONDS = 10, 600
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)  # one for each retry
LONGEST_RETRY_AFTER = 120
SMALL_REPLY = 1 << 20

Result = TypeVar("Result")
Call = Callable[[aiohttp.ClientSession], Awaitable[Result]]


@dataclass(frozen=True)
class Reply:
    body: bytes
    headers: Mapping[str, str]
    server: Server


class Passing(ServerError):
    """A failure that another try may not meet."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def run_all(calls: Sequence[Call[Result]], at_once: int, on_poll: Callable[[], None]) -> Iterator[tuple[int, Result]]:
    """Each result with its place, as it comes. The calls have their own thread, since ComfyUI's has a running loop."""
    results: queue.SimpleQueue[tuple[int, Result] | Exception] = queue.SimpleQueue()
    stop, waiting = threading.Event(), iter(enumerate(calls))

    async def work(session: aiohttp.ClientSession) -> None:
        try:
            for number, call in waiting:
                results.put((number, await call(session)))
        except Exception as error:
            results.put(error)

    async def supervise() -> None:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            workers = [asyncio.create_task(work(session)) for _ in range(at_once)]
            while not stop.is_set() and (await asyncio.wait(workers, timeout=POLL_SECONDS))[1]:
                pass
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    thread = threading.Thread(target=lambda: asyncio.run(supervise()), name="mosstts requests", daemon=True)
    thread.start()
    try:
        left = len(calls)
        while left:
            on_poll()
            with contextlib.suppress(queue.Empty):
                if isinstance(result := results.get(timeout=POLL_SECONDS), Exception):
                    raise result
                left -= 1
                yield result
    finally:
        stop.set()
        thread.join(10 * POLL_SECONDS)


async def post(
    servers: Sequence[Server], route: str, body: dict[str, Any], most_bytes: int, session: aiohttp.ClientSession
) -> Reply:
    """To the least busy server. One that fails rests for a while, which hands its work to the others."""
    failed: list[Server] = []
    if _all_rest_too_long(servers):  # a wait that was too long for an earlier run does not hold up this one
        servers[0].rests_until = 0.0
    while True:
        now = time.monotonic()
        server = min(servers, key=lambda s: (max(s.rests_until, now), failed.count(s), s.busy))
        if server.rests_until > now:
            await asyncio.sleep(min(server.rests_until - now, POLL_SECONDS))
            continue
        server.busy += 1
        try:
            reply = await send(server, route, body, most_bytes, session)
        except Passing as failure:
            failed.append(server)
            # Requests that were under way together count as one failure.
            if server.rests_until <= now:
                server.failures += 1
            pause = max(failure.retry_after, PAUSES[min(max(server.failures, 1), len(PAUSES)) - 1])
            server.rests_until = max(server.rests_until, time.monotonic() + pause)
            if len(failed) >= len(PAUSES) + len(servers) or _all_rest_too_long(servers):
                tried = f"It was tried {len(failed)} times."
                raise ServerError(f"{failure} {tried} Check the server and run again.") from None
        else:
            server.failures = 0
            return reply
        finally:
            server.busy -= 1


def _all_rest_too_long(servers: Sequence[Server]) -> bool:
    return min(server.rests_until for server in servers) > time.monotonic() + LONGEST_RETRY_AFTER


async def send(
    server: Server, route: str, body: dict[str, Any] | None, most_bytes: int, session: aiohttp.ClientSession
) -> Reply:
    """One try. It never follows a redirect, which could carry the key or a voice elsewhere."""
    timeout = aiohttp.ClientTimeout(
        total=CONNECT_SECONDS if body is None else REPLY_SECONDS, sock_connect=CONNECT_SECONDS
    )
    method = "GET" if body is None else "POST"
    try:
        async with session.request(
            method, server.url + route, json=body, headers=server.headers, allow_redirects=False, timeout=timeout
        ) as response:
            data = bytearray()
            async for piece in response.content.iter_chunked(1 << 16):
                data += piece
                if len(data) > most_bytes:
                    raise ServerError(
                        f"{server.url} sent over {most_bytes / 1e6:.0f} MB, which is too much. Check url."
                    )
    except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
        reason = "it timed out" if isinstance(error, asyncio.TimeoutError) else " ".join(str(error).split())
        raise Passing(without_key(f"{server.url} gave no answer ({reason or type(error).__name__}).")) from None
    if response.status != 200:
        raise _refusal(server, response.status, bytes(data), response.headers.get("Retry-After", ""))
    return Reply(bytes(data), response.headers, server)


def _refusal(server: Server, status: int, data: bytes, retry_after: str) -> ServerError:
    message = f"{server.url} answered HTTP {status}: {_own_words(data).rstrip('.') or 'no reason given'}."
    if status in (408, 429) or status >= 500:
        return Passing(message, _seconds(retry_after))
    if status < 400:
        message = f"{server.url} redirects (HTTP {status}), which is never followed. Put the final address in url."
    elif status in (401, 403):
        sent = f"Check {KEY}" if server.headers else f"No key was sent: set {KEY}, and name this host in {KEY_HOSTS}"
        message += f" {sent}."
    return ServerError(message)


def _own_words(data: bytes) -> str:
    words: Any = data.decode(errors="replace")
    with contextlib.suppress(ValueError, RecursionError):
        words = json.loads(words)
    for key in ("error", "detail", "message"):
        words = words.get(key, words) if isinstance(words, dict) else words
    return " ".join(without_key(str(words)).split())[:500]


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (TypeError, ValueError):
        return 0.0
