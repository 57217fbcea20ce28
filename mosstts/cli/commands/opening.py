"""Opens what the shared flags name: the engine, the listener, the voices and the options of a render."""

from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ...audio.reading import read_audio
from ...audio.silence import MAX_SEARCH_SECONDS
from ...checkpoints.store import Store
from ...core.errors import InputError
from ...core.storage import default_folder
from ...core.types import Listener, Request, Sampling, Voice
from ...documents.document import Document
from ...documents.files import read_as_typed, read_document
from ...engine.adapting import with_guidance
from ...engine.base import Engine
from ...engine.model_info import Ability, ModelInfo
from ...models.defaults import default_model
from ...models.loading import load
from ...rendering.options import Options
from ...runtime.memory import Memory
from ...text.spoken import Pronunciations
from ...voices.library import SUFFIX, VoiceLibrary, read_voice
from .field_names import as_flag
from .flags import STANDARD_OUTPUT
from .status import StatusLine, show

LOCAL_FLAGS = ("codec", "precision", "kv_cache", "attention", "device", "cuda_graphs")  # of no use with a server
LOADING_FLAGS = ("variant", "lora", "lora_strength", *LOCAL_FLAGS)
REQUEST_FLAGS = ("language", "instruction", "exaggeration", "seed", "max_new_tokens")


def open_model(name: str, flags: Namespace, status: StatusLine, defer_download: bool = False) -> Engine:
    settings = {flag: getattr(flags, flag) for flag in LOADING_FLAGS}
    settings["watermark"] = not flags.no_watermark
    return load(name, memory=_memory(flags), on_progress=status, defer_download=defer_download, **settings)


def open_engine(flags: Namespace, status: StatusLine, default: ModelInfo | None = None) -> Engine:
    """The engine that the flags choose. Its model is downloaded only once a request has passed its checks."""
    if flags.server:
        return _connect(flags, status)
    default = default or default_model(flags.device)
    return open_model(flags.model or default.name, flags, status, defer_download=True)


def _connect(flags: Namespace, status: StatusLine) -> Engine:
    from ...models.remote.engine import connect

    model = flags.variant or flags.model
    if not model:
        raise InputError("--server needs --model, to say which model the server runs.")
    if flags.lora:
        raise InputError("--lora cannot change a server's model. Give the adapter to the server.")
    for name in LOCAL_FLAGS:
        if getattr(flags, name) not in (None, "auto"):
            status.warn(f"{as_flag(name)} was ignored: the server decides that.")
    if flags.no_watermark:
        status.warn("--no-watermark was ignored: the server decides that.")
    urls = ",".join(flags.server)
    return connect(urls, model, concurrency=flags.concurrency, kind=flags.server_kind, on_progress=status)


def open_listener(flags: Namespace, status: StatusLine) -> Listener | None:
    from ...listening.whisper import load_listener_on_use

    if not flags.listener:
        return None
    return load_listener_on_use(
        flags.listener, device=flags.device, store=Store.default(), memory=_memory(flags), on_progress=status
    )


def open_voice(typed: str, transcript: str = "") -> Voice:
    """The voice that a flag names: a voice file, a recording, or a name in the library. A file wins over a name."""
    path = Path(typed)
    library = VoiceLibrary.default()
    if path.suffix.lower() == SUFFIX:
        voice = read_voice(path)
    elif not path.is_file() and (library.path(typed) or not path.suffix):
        voice = library.load(typed)
    else:
        voice = Voice(read_audio(path, MAX_SEARCH_SECONDS), "", f"The recording {typed}")
    return replace(voice, transcript=transcript or voice.transcript)


def open_document(flags: Namespace, status: StatusLine) -> Document:
    """The chosen chapters of the file. Says what is left out of them."""
    document = read_document(flags.file, flags.chapters, flags.encoding)
    status.warn(*document.warnings)
    if document.left_out and flags.left_out:
        is_piped = flags.output == STANDARD_OUTPUT
        (status.say if is_piped else show)("\n".join(document.left_out_lines()))
    elif document.left_out:
        status.say(f"{document.left_out_summary()} --left-out lists them.")
    return document


def open_main_voice(flags: Namespace) -> tuple[Voice, ...]:
    """`Request.voices` for a command that takes one optional --voice."""
    if flags.voice:
        return (open_voice(flags.voice, flags.transcript),)
    if flags.transcript:
        raise InputError("A transcript has no recording. Give --transcript a --voice.")
    return ()


def check_transcript(flags: Namespace, status: StatusLine, engine: Engine) -> None:
    """Warns of a --transcript that the model has no use for outside a dialogue."""
    if flags.transcript and not engine.info.can(Ability.TRANSCRIPT):
        status.warn("--transcript was ignored: only a dialogue uses it, or CosyVoice3.")


def cast_entries(flags: Namespace) -> dict[str, str]:
    """What was typed for each name in --cast."""
    entries = {}
    for entry in flags.cast:
        name, _, voice = map(str.strip, entry.partition("="))
        if not name or not voice:
            raise InputError(f"--cast {entry} is not NAME=VOICE. Write it as in --cast Alice=alice.wav.")
        entries[name] = voice
    return entries


def open_cast(flags: Namespace) -> dict[str, Voice]:
    return {name: open_voice(typed) for name, typed in cast_entries(flags).items()}


def render_options(flags: Namespace, status: StatusLine) -> dict[str, Any]:
    """The options that every render function takes."""
    options = {
        "loudness": flags.loudness,
        "pronunciations": read_as_typed(flags.pronunciations, flags.encoding) if flags.pronunciations else "",
        "resume": None if flags.no_resume else default_folder("resume"),
        "on_progress": status,
        "retakes": _retakes(flags),
        "plan_only": flags.plan,
        "numbers": flags.numbers,
        "speed": getattr(flags, "speed", 1.0),
    }
    if getattr(flags, "quote_voice", None):
        options["quote_voice"] = open_voice(flags.quote_voice)
    checked = Options(**options)
    Pronunciations(checked.pronunciations)  # refuses a broken line
    return {**options, "listener": open_listener(flags, status)}


def with_settings(request: Request, flags: Namespace, engine: Engine) -> Request:
    """The request with the shared flags. A sampling flag that was left out takes the model's own value."""
    sampling = engine.info.sampling
    for field in fields(Sampling):
        value = getattr(flags, field.name)
        if value is not None:
            sampling = replace(sampling, **{field.name: value})
    shared = {name: getattr(flags, name) for name in REQUEST_FLAGS}
    return with_guidance(replace(request, sampling=sampling, **shared), flags.guidance, engine.info)


def _retakes(flags: Namespace) -> str:
    """The lines of --retakes, and then those of --retake, which therefore win."""
    from_file = [read_as_typed(flags.retakes)] if flags.retakes else []
    return "\n".join([*from_file, *flags.retake])


def _memory(flags: Namespace) -> Memory:
    """The run's one `Memory`, kept with its flags, so that the model and the listener can make room for each other."""
    return vars(flags).setdefault("memory", Memory())
