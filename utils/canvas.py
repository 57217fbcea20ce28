"""What a node tells the browser: its status, its report, its finished segments, and the inputs that an error names.

`web/report/events.js` receives all of it but the finished segments, which `web/player.js` plays.
"""

import logging
from collections.abc import Sequence
from typing import Any

from ..mosstts.core.errors import MossError
from ..mosstts.core.messages import Field, Message

STATUS_EVENT = "moss-tts.status"
FIELDS_EVENT = "moss-tts.fields"
SEGMENT_EVENT = "moss-tts.segment"


def node_result(
    outputs: tuple, warnings: Sequence[str], summary: str = "", take_list: str | None = None
) -> dict[str, Any]:
    """A node's return value, with the warnings and the summary to show on it. ComfyUI caches them with the outputs.

    `take_list` is the id of a stored list of takes.
    """
    for warning in warnings:
        logging.warning("MOSS-TTS: %s", warning)
    report = {"moss_warnings": [str(warning) for warning in warnings], "moss_summary": [str(summary)]}
    report["moss_warning_fields"] = [field for warning in warnings for field in _fields_of(warning)]
    if take_list is not None:
        report["moss_take_list"] = [take_list]
    return {"ui": report, "result": outputs}


def send_status(status: str, warnings: Sequence[str]) -> None:
    """Shows a line of status, and the warnings that are known so far, on the node that is running."""
    _send(STATUS_EVENT, {"status": status, "warnings": list(warnings)})


def send_error_fields(error: MossError) -> None:
    """Sends the inputs that an error names. ComfyUI's own event, which follows, carries only the error's text."""
    _send(FIELDS_EVENT, {"fields": _fields_of(error.message)})


def _fields_of(message: str) -> list[str]:
    return [part.id for part in Message.of(message).parts if isinstance(part, Field)]


def send_segment(file: dict[str, str] | None) -> None:
    """Sends a finished segment's file, as ComfyUI's /view names it. None says that segments are to come."""
    _send(SEGMENT_EVENT, {"file": file})


def has_client() -> bool:
    """A prompt from the API may have no client, and ComfyUI would then send its events to every browser."""
    return getattr(_server(), "client_id", None) is not None


def _send(event: str, content: dict[str, Any]) -> None:
    """Sends an event about the running node to the client that queued the prompt."""
    if not has_client():
        return
    server = _server()
    address = {"prompt_id": server.last_prompt_id, "node": server.last_node_id}
    server.send_sync(event, address | content, server.client_id)


def add_route(path: str, handler: Any) -> None:
    """Has ComfyUI's server answer the browser's GET requests for `path`."""
    try:
        server = _server()
    except ImportError:  # Tools that only list the nodes import the pack without ComfyUI.
        return
    if server is not None:
        server.routes.get(path)(handler)


def _server() -> Any:
    from server import PromptServer

    return getattr(PromptServer, "instance", None)
