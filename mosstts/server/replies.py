"""Sends a request's audio: whole, as a stream of bytes, or as server-sent events."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from aiohttp import web

from ..audio.live.encoder import FORMATS, StreamEncoder
from ..audio.live.tempo import Tempo
from ..core.types import Audio
from .errors import ApiError
from .order import Order

WARNINGS_HEADER = "X-MossTTS-Warnings"
MAX_WARNINGS_CHARS = 2000  # clients and proxies refuse long headers
STALL_SECONDS = 60  # a client that takes no data for this long is dropped
BLOCK_BYTES = 1 << 16

# The warnings so far, and the tokens that have been used.
Outcome = Callable[[], tuple[Sequence[str], dict[str, int]]]


async def encoded(pieces: AsyncIterator[Audio], order: Order, rate: int, channels: int) -> AsyncIterator[bytes]:
    """The audio at the order's speed and in its format. Neither the event loop nor the worker does that work."""
    tempo = Tempo(rate, channels, order.speed)
    encoder = StreamEncoder(FORMATS[order.response_format], rate, channels, order.whole)

    def feed(piece: Audio) -> bytes:
        return encoder.feed(Audio(tempo.feed(piece.samples), rate))

    def finish() -> bytes:
        return encoder.feed(Audio(tempo.finish(), rate)) + encoder.finish()

    async for piece in pieces:
        data = await asyncio.to_thread(feed, piece)
        if data:
            yield data
    yield await asyncio.to_thread(finish)


async def send_audio(
    request: web.Request, order: Order, chunks: AsyncIterator[bytes], outcome: Outcome
) -> web.StreamResponse:
    """The answer begins with its first audio, so that a failure before it still gets its own status."""
    first = await anext(chunks)
    media_type = "text/event-stream" if order.as_events else FORMATS[order.response_format].media_type
    response = web.StreamResponse(headers={"Content-Type": media_type, "Cache-Control": "no-store"})
    warnings, _ = outcome()
    if warnings:
        response.headers[WARNINGS_HEADER] = _header_text(warnings)
    if order.whole:
        response.content_length = len(first)
    else:
        response.headers["X-Accel-Buffering"] = "no"  # nginx would hold the stream back
    body = _joined(first, chunks)
    return await send(request, response, _events(body, outcome) if order.as_events else body)


async def send(request: web.Request, response: web.StreamResponse, body: AsyncIterator[bytes]) -> web.StreamResponse:
    """A failure now breaks the connection off, which is the only way left to say that the answer is not whole."""
    try:
        await response.prepare(request)
        async for data in body:
            for start in range(0, len(data), BLOCK_BYTES):
                await asyncio.wait_for(response.write(data[start : start + BLOCK_BYTES]), STALL_SECONDS)
        await asyncio.wait_for(response.write_eof(), STALL_SECONDS)
    except Exception as error:
        if not isinstance(error, ConnectionError | asyncio.TimeoutError):
            ApiError.of(error)  # logs it
        if request.transport is not None:
            request.transport.abort()
    return response


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for data in rest:
        yield data


async def _events(chunks: AsyncIterator[bytes], outcome: Outcome) -> AsyncIterator[bytes]:
    try:
        async for data in chunks:
            if data:
                yield _event({"type": "speech.audio.delta", "audio": base64.b64encode(data).decode()})
    except Exception as error:
        yield _event({"type": "error", **ApiError.of(error).body})
        return
    warnings, usage = outcome()
    yield _event({"type": "speech.audio.done", "usage": usage, "warnings": list(warnings)})


def _event(content: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(content)}\n\n".encode()


def _header_text(warnings: Sequence[str]) -> str:
    """A JSON list of as many warnings as fit. JSON escapes the line breaks and the other characters of users' text."""
    kept = list(warnings)
    while len(json.dumps(kept)) > MAX_WARNINGS_CHARS:
        kept.pop()
    return json.dumps(kept)
