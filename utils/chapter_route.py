"""Tells the browser an uploaded file's chapters, so that they can be chosen before any run. See web/chapters.js."""

import asyncio
from typing import Any

from ..mosstts.core.errors import MossError
from ..mosstts.documents.files import SUFFIXES, read_document
from . import canvas, folders
from .constants import AUTO

ROUTE = "/moss-tts/chapters"


def register_chapter_route() -> None:
    canvas.add_route(ROUTE, _answer)


async def _answer(request: Any) -> Any:
    from aiohttp import web

    # A large book takes seconds to read, in which the server must go on answering.
    content = await asyncio.to_thread(_describe, request.query.get("file", ""), request.query.get("encoding", AUTO))
    return web.json_response(content)


def _describe(name: str, encoding: str) -> dict[str, Any]:
    try:
        path = folders.input_file(name, SUFFIXES)
    except MossError:  # A template names a file that the user has yet to upload. That is an error only in a run.
        return {"chapters": []}
    try:
        document = read_document(path, encoding=encoding)
    except MossError as error:
        return {"chapters": [], "error": str(error)}
    return {"chapters": [{"title": each.title, "characters": len(each.text)} for each in document.chapters]}
