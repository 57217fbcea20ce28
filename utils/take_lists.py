"""Stores a node's list of takes for the canvas, which `web/takes/` draws.

A book's list has megabytes. ComfyUI would keep those in its history for every run, so a node sends only the list's id.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..mosstts.core.storage import replacing
from . import folders

if TYPE_CHECKING:
    from ..mosstts.rendering.take_list import ListedTake

VERSION = 1
MAX_LISTS = 100
ID_PATTERN = "[0-9a-f]{64}"


def store_list(segments: Sequence[ListedTake], seed: int, is_plan: bool, left_out: Sequence[str]) -> str:
    """Writes the list, deletes the oldest ones, and gives the new list's id."""
    content = {
        "version": VERSION,
        "seed": seed,
        "isPlan": is_plan,
        "leftOut": list(left_out),
        "segments": [_for_canvas(segment) for segment in segments],
    }
    data = json.dumps(content).encode()
    list_id = hashlib.sha256(data).hexdigest()
    path = list_path(list_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(data)
    _delete_oldest(path.parent)
    return list_id


def list_path(list_id: str) -> Path:
    return folders.take_lists_folder() / f"{list_id}.takes.json"


def _for_canvas(segment: ListedTake) -> dict[str, object]:
    return {**segment.as_json(), "stored": dict(segment.stored), "peaks": base64.b64encode(segment.peaks).decode()}


def _delete_oldest(folder: Path) -> None:
    by_age = sorted(folder.glob("*.takes.json"), key=lambda path: path.stat().st_mtime)
    for path in by_age[:-MAX_LISTS]:
        path.unlink(missing_ok=True)
