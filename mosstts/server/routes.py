"""The HTTP routes, and the limits on what a request may bring."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from aiohttp import web

from ..engine.base import Engine
from ..models.remote import take_json, wav
from ..voices.library import VoiceLibrary
from . import replies
from .access import require_access
from .errors import ApiError
from .order import read_order
from .speaking import OrderedSpeech, one_take
from .voices import Voices
from .worker import Worker

OWNER = "mosstts"  # the Remote node knows the server by this
MAX_ORDER_BYTES = 256 << 10
MAX_TAKE_BYTES = 32 << 20  # two minutes of recordings at 48 kHz in stereo
BODY_SECONDS = 60  # in which a body must have arrived
OPEN_ROUTES = ("/health",)
ROUTE_HELP = "Speech is at POST /v1/audio/speech. A client's base URL ends in /v1, unless the client adds that itself."
MAX_SHOWN_PATH_CHARS = 100
NOT_JSON = 'The body is not a JSON object in UTF-8, such as {"input": "Hello.", "voice": "alloy"}.'

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Routes:
    def __init__(self, engine: Engine, worker: Worker, key: str, max_requests: int, model_digest: str) -> None:
        """`model_digest` differs for other weights, so that a client does not take their stored takes for ours."""
        self._engine = engine
        self._worker = worker
        self._key = key
        self._max_requests = max_requests
        self._open_requests = 0
        self._voices = Voices(engine, worker, VoiceLibrary.default())
        name = engine.info.name
        self._card = {
            "id": name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": OWNER,
            "root": f"{model_digest}/{name}",
        }

    def application(self) -> web.Application:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._guarded(request, handler)

        application = web.Application(middlewares=[guard])
        application.router.add_get("/health", self.health)
        application.router.add_get("/v1/models", self.models)
        application.router.add_get("/v1/models/{model:.+}", self.model)
        application.router.add_get("/v1/audio/models", self.audio_models)
        application.router.add_get("/v1/audio/voices", self.voices)
        application.router.add_post("/v1/audio/speech", self.speech)
        application.router.add_post(take_json.ROUTE, self.take)
        return application

    async def health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok", "requests": self._open_requests})

    async def models(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [self._card]})

    async def model(self, request: web.Request) -> web.Response:
        """Any model's name leads to the one that is served."""
        return web.json_response(self._card)

    async def audio_models(self, request: web.Request) -> web.Response:
        """Open WebUI asks here, in place of OpenAI's route."""
        return web.json_response({"models": [self._card]})

    async def voices(self, request: web.Request) -> web.Response:
        """OpenAI's specification has no such list. This is the shape that Open WebUI reads."""
        names = await asyncio.to_thread(self._voices.names)
        return web.json_response({"voices": [{"id": name, "name": name} for name in names]})

    async def speech(self, request: web.Request) -> web.StreamResponse:
        engine = self._engine
        with self._place_in_queue():
            order = read_order(await _read_json(request, MAX_ORDER_BYTES))
            speech = OrderedSpeech(engine, order, await self._voices.find(order.voice), self._worker.check)
            with self._worker.running(speech.pieces) as ticket:
                chunks = replies.encoded(ticket.pieces(), order, engine.sample_rate, engine.channels)
                return await replies.send_audio(request, order, chunks, speech.outcome)

    async def take(self, request: web.Request) -> web.StreamResponse:
        """One take for the Remote node, which cuts, checks and levels by itself."""
        with self._place_in_queue():
            wanted = await asyncio.to_thread(take_json.request_from_json, await _read_json(request, MAX_TAKE_BYTES))
            take = await self._worker.finish(partial(one_take, wanted, self._worker.check))
            data = await asyncio.to_thread(wav.encode, take.audio)
            headers = {
                "Content-Type": "audio/wav",
                "Content-Length": str(len(data)),
                take_json.STEPS_HEADER: str(take.steps),
                take_json.ENDING_HEADER: "length" if take.ending == "limit" else "stop",
            }
            return await replies.send(request, web.StreamResponse(headers=headers), _once(data))

    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in OPEN_ROUTES:
                require_access(request, self._key)
            return await handler(request)
        except web.HTTPException as error:
            return ApiError(error.status, _route_message(request, error)).response()
        except Exception as error:
            return ApiError.of(error).response()

    @contextmanager
    def _place_in_queue(self) -> Iterator[None]:
        if self._open_requests >= self._max_requests:
            message = f"The server is busy with {self._max_requests} requests, which is its limit. Try again shortly."
            raise ApiError(429, message, code="rate_limit_exceeded")
        self._open_requests += 1
        try:
            yield
        finally:
            self._open_requests -= 1


def _route_message(request: web.Request, error: web.HTTPException) -> str:
    """It names the path, because a client's settings do not show what the client makes of its base URL."""
    return f"{error.reason}: {request.method} {request.rel_url.raw_path[:MAX_SHOWN_PATH_CHARS]}. {ROUTE_HELP}"


async def _read_json(request: web.Request, max_bytes: int) -> dict[str, Any]:
    try:
        data = await asyncio.wait_for(_read_body(request, max_bytes), BODY_SECONDS)
        body = json.loads(data)
    except asyncio.TimeoutError:
        raise ApiError(408, f"The body did not arrive within {BODY_SECONDS} s. Send it again.") from None
    except json.JSONDecodeError as error:
        raise ApiError(400, f"{NOT_JSON} {error}.") from None
    except (ValueError, RecursionError, web.RequestPayloadError):
        body = None
    if not isinstance(body, dict):
        raise ApiError(400, NOT_JSON)
    return body


async def _read_body(request: web.Request, max_bytes: int) -> bytearray:
    data = bytearray()
    async for block in request.content.iter_any():
        data += block
        if len(data) > max_bytes:
            raise ApiError(413, f"The body is over the limit of {max_bytes >> 10:,} KiB. Send less in one request.")
    return data


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data
