"""From the shared flags to an engine, voices and options."""

from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ...audio.files import read_audio
from ...core.errors import InputError
from ...core.storage import default_folder
from ...core.types import Listener, Request, Sampling, Voice
from ...documents.files import read_as_typed
from ...engine import catalog
from ...engine.base import Engine
from ...models.defaults import default_model
from ...models.loading import load
from ...rendering.options import Options
from ...runtime.memory import Memory
from ...text.spoken import Pronunciations
from ...voices.library import SUFFIX, VoiceLibrary, read_voice
from .status import StatusLine

LOADING_FLAGS = ("variant", "codec", "precision", "kv_cache", "attention", "device", "cuda_graphs")


def open_model(name: str, flags: Namespace, status: StatusLine, defer_download: bool = False) -> Engine:
    settings = {flag: getattr(flags, flag) for flag in LOADING_FLAGS}
    return load(name, memory=_memory(flags), on_progress=status, defer_download=defer_download, **settings)


def open_engine(flags: Namespace, status: StatusLine, default: catalog.ModelInfo | None = None) -> Engine:
    if not flags.server:
        default = default or default_model(flags.device)
        return open_model(flags.model or default.name, flags, status, defer_download=True)
    from ...models.remote.engine import connect

    if not (model := flags.variant or flags.model):
        raise InputError("--server needs --model, to say which model the server runs.")
    for name in LOADING_FLAGS[1:]:
        if getattr(flags, name) not in (None, "auto"):
            status.say(f"Warning: --{name.replace('_', '-')} was ignored: the server decides that.")
    urls = ",".join(flags.server)
    return connect(urls, model, concurrency=flags.concurrency, kind=flags.server_kind, on_progress=status)


def open_listener(flags: Namespace, status: StatusLine) -> Listener | None:
    from ...listening.whisper import load_listener

    if not flags.listener:
        return None
    listener = load_listener(flags.listener, device=flags.device, memory=_memory(flags), on_progress=status)
    _memory(flags).add_guest(listener.part)
    return listener


def open_voice(typed: str, transcript: str = "") -> Voice:
    """A file wins over a name in the library."""
    path, library = Path(typed), VoiceLibrary.default()
    if path.suffix.lower() == SUFFIX:
        voice = read_voice(path)
    elif not path.is_file() and (library.path(typed) or not path.suffix):
        voice = library.load(typed)
    else:
        voice = Voice(read_audio(path), "", f"The recording {typed}")
    return replace(voice, transcript=transcript or voice.transcript)


def open_cast(flags: Namespace) -> dict[str, Voice]:
    pairs = [[part.strip() for part in entry.split("=", 1)] for entry in flags.cast]
    if broken := next((pair for pair in pairs if len(pair) < 2 or not all(pair)), None):
        raise InputError(f"--cast {'='.join(broken)} is not NAME=VOICE. Write it as in --cast Alice=alice.wav.")
    return {name: open_voice(voice) for name, voice in pairs}


def render_options(flags: Namespace, status: StatusLine) -> dict[str, Any]:
    """Checked before any model is fetched."""
    options = {
        "loudness": flags.loudness,
        "pronunciations": read_as_typed(flags.pronunciations) if flags.pronunciations else "",
        "resume": None if flags.no_resume else default_folder("resume"),
        "on_progress": status,
    }
    Pronunciations(Options(**options).pronunciations)
    return {**options, "listener": open_listener(flags, status)}


def with_settings(request: Request, flags: Namespace, engine: Engine) -> Request:
    given = {field.name: value for field in fields(Sampling) if (value := getattr(flags, field.name)) is not None}
    sampling = replace(engine.info.sampling, **given)
    return replace(
        request, sampling=sampling, language=flags.language, seed=flags.seed, max_new_tokens=flags.max_new_tokens
    )


def _memory(flags: Namespace) -> Memory:
    """One for the run, so that the model and the listener can make room for each other."""
    return vars(flags).setdefault("memory", Memory())
