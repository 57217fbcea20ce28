"""Sends a request to a speech server, and tries again, on another server if there is one."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp

from ...core.errors import ServerError
from ...core.messages import Message
from ...core.retry_after import retry_after_seconds
from . import wav
from .concurrency import POLL_SECONDS
from .servers import KEY_HOSTS_VARIABLE, KEY_VARIABLE, Server, without_key

CONNECT_TIMEOUT_SECONDS = 10
REPLY_TIMEOUT_SECONDS = 600
RETRY_PAUSES_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0)
MAX_RETRY_AFTER_SECONDS = 120
MAX_JSON_BYTES = 1 << 20
MAX_REASON_CHARS = 500
BLOCK_BYTES = 1 << 16

# Raises unless the server has the model that is expected of it.
Confirm = Callable[[Server, aiohttp.ClientSession], Awaitable[None]]


@dataclass(frozen=True)
class Reply:
    body: bytes
    headers: Mapping[str, str]
    server: Server

    def count(self, header: str) -> int:
        """Return the number in a header, or 0 if it holds none."""
        try:
            return max(0, int(self.headers.get(header, "")))
        except ValueError:
            return 0


class TransientError(ServerError):
    """A failure that another try may not meet."""

    def __init__(self, message: str, retry_after_seconds: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


async def list_models(server: Server, session: aiohttp.ClientSession) -> Reply:
    """Ask once what the server serves."""
    return await _send(session, server, "GET", "/v1/models", None, MAX_JSON_BYTES, CONNECT_TIMEOUT_SECONDS)


async def speak(
    servers: Sequence[Server],
    confirm: Confirm,
    route: str,
    body: dict[str, Any],
    max_bytes: int,
    session: aiohttp.ClientSession,
) -> Reply:
    """Ask the least busy server for a take. A server that fails rests, which hands its work to the others."""
    if _all_rest_too_long(servers):
        servers[0].rests_until = 0.0  # the wait that ended an earlier run must not hold up this one
    max_tries = len(RETRY_PAUSES_SECONDS) + len(servers)
    failed: list[Server] = []
    while True:
        server = await _next_server(servers, failed)
        sent_at = time.monotonic()
        try:
            return await _speak_once(session, server, confirm, route, body, max_bytes)
        except TransientError as failure:
            server.serves = None  # it may be restarting
            failed.append(server)
            _rest(server, failure, sent_at)
            if len(failed) >= max_tries or _all_rest_too_long(servers):
                raise ServerError(
                    Message(
                        "{failure} It was tried {count} times. Check the server and run again.",
                        failure=failure.message,
                        count=len(failed),
                    )
                ) from None


async def _next_server(servers: Sequence[Server], failed: list[Server]) -> Server:
    """Wait for a server that is not resting. Prefer one that has not failed this request, and then the least busy."""
    while True:
        now = time.monotonic()
        ready = [server for server in servers if server.rests_until <= now]
        if ready:
            return min(ready, key=lambda server: (failed.count(server), server.open_requests))
        await asyncio.sleep(POLL_SECONDS)


async def _speak_once(
    session: aiohttp.ClientSession, server: Server, confirm: Confirm, route: str, body: dict[str, Any], max_bytes: int
) -> Reply:
    server.open_requests += 1
    try:
        await confirm(server, session)
        reply = await _send(session, server, "POST", route, body, max_bytes, REPLY_TIMEOUT_SECONDS)
    finally:
        server.open_requests -= 1
    # Without a Content-Length, a broken connection looks like the end of the reply.
    if wav.ends_early(reply.body):
        raise TransientError(f"{server.url} sent audio that ends early.")
    server.failures_in_a_row = 0
    return reply


def _rest(server: Server, failure: TransientError, sent_at: float) -> None:
    """Give the server a pause that grows with each failure in a row."""
    # Requests that were under way together count as one failure.
    if server.rests_until <= sent_at:
        server.failures_in_a_row += 1
    index = min(max(server.failures_in_a_row, 1), len(RETRY_PAUSES_SECONDS)) - 1
    pause_seconds = max(failure.retry_after_seconds, RETRY_PAUSES_SECONDS[index])
    server.rests_until = max(server.rests_until, time.monotonic() + pause_seconds)


def _all_rest_too_long(servers: Sequence[Server]) -> bool:
    first_ready_at = min(server.rests_until for server in servers)
    return first_ready_at > time.monotonic() + MAX_RETRY_AFTER_SECONDS


async def _send(
    session: aiohttp.ClientSession,
    server: Server,
    method: str,
    route: str,
    body: dict[str, Any] | None,
    max_bytes: int,
    timeout_seconds: float,
) -> Reply:
    """Make one try. A redirect is never followed, because it could carry the key or a voice elsewhere."""
    timeout = aiohttp.ClientTimeout(total=timeout_seconds, sock_connect=CONNECT_TIMEOUT_SECONDS)
    try:
        async with session.request(
            method, server.url + route, json=body, headers=server.headers, allow_redirects=False, timeout=timeout
        ) as response:
            reply = Reply(await _read_body(response, server, max_bytes), response.headers, server)
    except asyncio.TimeoutError:
        raise TransientError(f"{server.url} gave no answer (it timed out).") from None
    except (aiohttp.ClientError, OSError) as error:
        reason = plain_line(str(error)) or type(error).__name__
        raise TransientError(f"{server.url} gave no answer ({reason}).") from None
    if response.status != 200:
        raise _refusal(reply, response.status)
    return reply


async def _read_body(response: aiohttp.ClientResponse, server: Server, max_bytes: int) -> bytes:
    data = bytearray()
    async for block in response.content.iter_chunked(BLOCK_BYTES):
        data += block
        if len(data) > max_bytes:
            raise ServerError(
                Message(
                    "{server} sent over {megabytes:.0f} MB, which is too much. Check {url}.",
                    server=server.url,
                    megabytes=max_bytes / 1e6,
                )
            )
    return bytes(data)


def _refusal(reply: Reply, status: int) -> ServerError:
    """Return the error for a reply whose status is not 200."""
    server = reply.server
    if status < 400:
        return ServerError(
            Message(
                "{server} redirects (HTTP {status}), which is never followed. Put the final address in {url}.",
                server=server.url,
                status=status,
            )
        )
    text = f"{server.url} answered HTTP {status}: {_reason(reply.body)}."
    if status in (408, 429) or status >= 500:
        return TransientError(text, retry_after_seconds(reply.headers.get("Retry-After", "")))
    if status not in (401, 403):
        return ServerError(text)
    if server.headers:
        return ServerError(f"{text} Check {KEY_VARIABLE}.")
    return ServerError(f"{text} No key was sent: set {KEY_VARIABLE}, and name this host in {KEY_HOSTS_VARIABLE}.")


def _reason(body: bytes) -> str:
    """Return the message in an error reply, which is {"error": {"message": ...}}, {"detail": ...} or plain text."""
    text = body.decode(errors="replace")
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        for key in ("error", "detail", "message"):
            if isinstance(value, dict):
                value = value.get(key, value)
        text = str(value)
    return plain_line(text).rstrip(".") or "no reason given"


def plain_line(text: str) -> str:
    """Make a server's own text fit to show: one short line, without the key or a terminal's escape codes."""
    line = " ".join(without_key(text).split())[:MAX_REASON_CHARS]
    return "".join(filter(str.isprintable, line))
