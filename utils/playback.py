"""Lets the canvas play a node's finished segments while the rest renders. `web/player.js` is the other half."""

import json
import logging
import shutil
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

from ..mosstts import Audio, MossError
from . import canvas

ALWAYS_SETTING = "MossTTS.PlayWhileRendering"
MAX_SECONDS = 30 * 60  # of one run, so that a book does not fill the disk a second time
KEPT_RUNS = 4  # the browser may still be playing an earlier node's segments

_run_folders: deque[Path] = deque()


def render_options(node_id: str | None) -> dict[str, Any]:
    """The options with which a speech node's render can be listened to. There are none without a browser."""
    if node_id is None or not canvas.has_client():
        return {}
    canvas.send_segment(None)
    return {"on_finished": _SegmentFiles().add, "first_alone": _always_plays()}


class _SegmentFiles:
    """Writes one run's segments into ComfyUI's temporary folder, which it serves and empties at every start."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._count = 0
        self._seconds_left = float(MAX_SECONDS)

    def add(self, audio: Audio) -> None:
        from ..mosstts.audio.files import write_audio

        if self._seconds_left <= 0:
            return
        self._seconds_left -= audio.seconds
        self._count += 1
        try:
            self._folder = self._folder or _new_run_folder()
            path = self._folder / f"{self._count}.wav"
            write_audio(audio, path)
        except (OSError, MossError) as error:  # listening is no reason to lose a render
            logging.warning("MOSS-TTS cannot play while it renders: %s", error)
            self._seconds_left = 0
            return
        canvas.send_segment({"filename": path.name, "subfolder": self._folder.name, "type": "temp"})


def _new_run_folder() -> Path:
    import folder_paths

    while len(_run_folders) >= KEPT_RUNS:
        shutil.rmtree(_run_folders.popleft(), ignore_errors=True)
    temporary = Path(folder_paths.get_temp_directory())
    temporary.mkdir(parents=True, exist_ok=True)
    _run_folders.append(Path(tempfile.mkdtemp(prefix="moss-tts-", dir=temporary)))
    return _run_folders[-1]


def _always_plays() -> bool:
    """The default user's setting. A prompt does not say who queued it, and only the work's order depends on it."""
    import folder_paths

    path = Path(folder_paths.get_user_directory(), "default", "comfy.settings.json")
    try:
        return json.loads(path.read_bytes())[ALWAYS_SETTING] is True
    except (OSError, ValueError, LookupError, TypeError):
        return False
