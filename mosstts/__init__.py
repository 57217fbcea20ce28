"""MOSS-TTS on plain PyTorch.

engine = mosstts.load("demo")
result = mosstts.render(engine, mosstts.Request("Hello world."))
mosstts.write_audio(result.audio, "hello.wav")
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import CheckpointError, DownloadError, GenerationError, InputError, MossError
from .loading import load
from .types import Audio, Progress, Request, Sampling, Take, Voice

if TYPE_CHECKING:
    from .audio.files import read_audio, write_audio
    from .engine import Engine
    from .rendering import Rendering, render

# These need torch or PyAV, which take seconds to import.
_ON_FIRST_USE = {
    "Engine": "engine",
    "Rendering": "rendering",
    "render": "rendering",
    "read_audio": "audio.files",
    "write_audio": "audio.files",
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
    "Take",
    "Voice",
    "load",
    "read_audio",
    "render",
    "write_audio",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_ON_FIRST_USE[name]}", __name__), name)
