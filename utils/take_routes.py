"""The routes from which the canvas gets a list of takes and the sound of one take."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from . import canvas, folders
from .take_lists import ID_PATTERN, list_path

if TYPE_CHECKING:
    from aiohttp import web


def register_take_routes() -> None:
    # The patterns admit only a hash, so that no request can name a path.
    canvas.add_route(f"/moss-tts/take-lists/{{id:{ID_PATTERN}}}", _get_list)
    canvas.add_route(f"/moss-tts/takes/{{key:{ID_PATTERN}}}", _get_take)


async def _get_list(request: web.Request) -> web.StreamResponse:
    from aiohttp import web

    return web.FileResponse(list_path(request.match_info["id"]))


async def _get_take(request: web.Request) -> web.StreamResponse:
    from aiohttp import web

    from ..mosstts.rendering.takes.playback import stored_take_as_wav

    wav = await asyncio.to_thread(stored_take_as_wav, folders.resume_folder(), request.match_info["key"])
    if wav is None:
        raise web.HTTPNotFound(text="This take is no longer stored.")
    # A server's doubtful take is made again under the same key.
    return web.Response(body=wav, content_type="audio/wav", headers={"Cache-Control": "no-store"})
