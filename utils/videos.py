"""Converts between ComfyUI's VIDEO and files, without ever holding a video's frames."""

from __future__ import annotations

import math
import secrets
import weakref
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..mosstts import Audio, InputError, Progress
from ..mosstts.core.messages import Message
from ..mosstts.core.storage import writing
from ..mosstts.core.types import OnProgress

if TYPE_CHECKING:
    from ..mosstts.audio.video import Video

SUFFIX = ".mp4"  # the only kind of file that Save Video writes
SECONDS_AT_ONCE = 10


class TemporaryPath(str):
    """A new path in ComfyUI's temp folder. Its file goes once nothing refers to it, so that reruns fill no disk."""

    def __new__(cls) -> TemporaryPath:
        import folder_paths

        path = Path(folder_paths.get_temp_directory()) / f"moss-tts-{secrets.token_hex(8)}{SUFFIX}"
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        temporary = super().__new__(cls, path)
        weakref.finalize(temporary, _remove, path)
        return temporary


def to_video(video: Any, warnings: list[str]) -> Video:
    """A VIDEO input as a file. Load Video's is the uploaded file itself."""
    from ..mosstts.audio.video import Video

    if not hasattr(video, "get_stream_source"):
        raise InputError(Message("{video} holds no video. Connect a VIDEO output, such as Load Video's."))
    if not any(video.get_active_trim_window()):
        source = video.get_stream_source()
        return Video(source, Path(source).name if isinstance(source, str) else "the video")
    warnings.append(Message("{video} is trimmed, so ComfyUI encoded its picture again."))
    trimmed = TemporaryPath()
    video.save_to(trimmed)
    return Video(trimmed, "the video")


def require_savable(video: Video) -> None:
    if not video.fits(SUFFIX):
        template = (
            "{video} has a {codec} picture, which an MP4 cannot hold. Convert it to H.264, or dub it with the "
            "mosstts command, which also writes MKV and MOV."
        )
        raise InputError(Message(template, codec=video.codec))


def with_sound(video: Video, audio: Audio, on_progress: OnProgress) -> Any:
    """A VIDEO that has the picture of `video` and that audio."""
    from comfy_api.input_impl import VideoFromFile

    from ..mosstts.audio.video import VideoWriter

    path = TemporaryPath()
    with VideoWriter(path, video) as writer:
        for piece in audio.samples.split(SECONDS_AT_ONCE * audio.rate, 1):
            on_progress(Progress("saving", int(writer.seconds), math.ceil(audio.seconds), "the video"))
            writer.write(Audio(piece, audio.rate))
    return VideoFromFile(path)


def _remove(path: Path) -> None:
    with suppress(OSError):  # ComfyUI empties the folder when it next starts
        path.unlink()
