"""MOSS-TTS on plain PyTorch.

engine = mosstts.load("demo")
result = mosstts.render(engine, mosstts.Request("Hello world."))
mosstts.write_audio(result.audio, "hello.wav")
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core.errors import CheckpointError, DownloadError, GenerationError, InputError, MossError, ServerError
from .core.types import Audio, Progress, Request, Sampling, Take, Voice
from .models.loading import load, with_lora

if TYPE_CHECKING:
    from .audio.files import write_audio
    from .audio.reading import read_audio
    from .audio.video import Video, VideoWriter
    from .documents.files import read_document, read_text
    from .engine.base import Engine
    from .listening.transcription import transcribe
    from .listening.whisper import load_listener
    from .models.remote.engine import connect
    from .rendering.book_files import write_book
    from .rendering.conversion import convert_voice
    from .rendering.dub import render_dub
    from .rendering.report import Rendering
    from .rendering.script import render_script
    from .rendering.speech import render
    from .rendering.streaming.stream import stream
    from .voices.library import VoiceLibrary, read_voice, write_voice

__version__ = "0.1.0"

# These names are imported on first use, because most need torch or PyAV, which take seconds to import.
_ON_FIRST_USE = {
    "Engine": "engine.base",
    "Rendering": "rendering.report",
    "Video": "audio.video",
    "VideoWriter": "audio.video",
    "VoiceLibrary": "voices.library",
    "connect": "models.remote.engine",
    "convert_voice": "rendering.conversion",
    "load_listener": "listening.whisper",
    "read_audio": "audio.reading",
    "read_document": "documents.files",
    "read_text": "documents.files",
    "read_voice": "voices.library",
    "render": "rendering.speech",
    "render_dub": "rendering.dub",
    "render_script": "rendering.script",
    "stream": "rendering.streaming.stream",
    "transcribe": "listening.transcription",
    "write_audio": "audio.files",
    "write_book": "rendering.book_files",
    "write_voice": "voices.library",
}

__all__ = [
    "Audio",
    "CheckpointError",
    "DownloadError",
    "Engine",
    "GenerationError",
    "InputError",
    "MossError",
    "Progress",
    "Rendering",
    "Request",
    "Sampling",
    "ServerError",
    "Take",
    "Video",
    "VideoWriter",
    "Voice",
    "VoiceLibrary",
    "connect",
    "convert_voice",
    "load",
    "load_listener",
    "read_audio",
    "read_document",
    "read_text",
    "read_voice",
    "render",
    "render_dub",
    "render_script",
    "stream",
    "transcribe",
    "with_lora",
    "write_audio",
    "write_book",
    "write_voice",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_ON_FIRST_USE[name]}", __name__), name)
