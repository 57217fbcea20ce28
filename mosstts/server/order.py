"""Reads the body of OpenAI's `POST /v1/audio/speech`."""

from dataclasses import dataclass
from typing import Any

from ..audio.live.encoder import FORMATS
from ..core.types import Request
from .errors import ApiError

MAX_TEXT_CHARS = 4096  # of `input` and of `instructions`, as in OpenAI's specification
MAX_NAME_CHARS = 100
SPEED_RANGE = (0.25, 4.0)
STREAM_FORMATS = ("audio", "sse")
DEFAULT_VOICE = "alloy"
KNOWN_FIELDS = {
    *("model", "input", "voice", "instructions", "speed", "response_format", "stream_format"),
    *("stream", "seed", "language", "exaggeration", "guidance"),  # our own
}
# Other servers take a recording in these. To ignore one would give a voice that was not asked for.
RECORDING_FIELDS = ("ref_audio", "references")
TYPE_NAMES = {str: "a string", float: "a number", int: "a whole number", bool: "true or false"}


@dataclass(frozen=True)
class Order:
    input: str
    voice: str
    instructions: str
    speed: float
    response_format: str
    as_events: bool
    whole: bool  # the answer waits for the end, and states its length
    seed: int
    language: str | None
    exaggeration: float
    guidance: float | None  # None: the model's own
    warnings: tuple[str, ...]


def read_order(body: dict[str, Any]) -> Order:
    """A field that is null counts as left out. Any `model` is accepted."""
    for name in RECORDING_FIELDS:
        if body.get(name):
            message = f"{name} is not taken. Save the recording with `mosstts voices`, and give its name as voice."
            raise ApiError(400, message, name)
    if body.get("input") is None:
        raise ApiError(400, "input is missing. Give the words to speak.", "input", "missing_required_parameter")
    response_format = _choice(body, "response_format", tuple(FORMATS))
    as_events = _choice(body, "stream_format", STREAM_FORMATS) == "sse"
    # Many programs cannot open a FLAC file whose header has no length, so it is streamed only on demand.
    streams = _field(body, "stream", bool, response_format != "flac" or body.get("stream_format") is not None)
    unknown = [name[:MAX_NAME_CHARS] for name in body if name not in KNOWN_FIELDS]
    return Order(
        input=_text(body, "input", MAX_TEXT_CHARS),
        voice=_voice(body),
        instructions=_text(body, "instructions", MAX_TEXT_CHARS).strip(),
        speed=_speed(body),
        response_format=response_format,
        as_events=as_events,
        whole=not streams and not as_events,
        seed=_field(body, "seed", int, 0),
        language=_text(body, "language", MAX_NAME_CHARS) or None,
        exaggeration=_field(body, "exaggeration", float, Request.exaggeration),
        guidance=_field(body, "guidance", float, None),
        warnings=(f"These fields were ignored: {', '.join(map(ascii, unknown[:10]))}.",) if unknown else (),
    )


def _field(body: dict[str, Any], name: str, kind: type, default: Any) -> Any:
    value = body.get(name)
    if value is None:
        return default
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise ApiError(400, f"{name} must be {TYPE_NAMES[kind]}.", name, "invalid_type")


def _text(body: dict[str, Any], name: str, limit: int) -> str:
    text = _field(body, name, str, "")
    if len(text) > limit:
        message = f"{name} has {len(text):,} characters, and the limit is {limit:,}. Shorten it, or send it in parts."
        raise ApiError(413, message, name, "string_above_max_length")
    return text


def _choice(body: dict[str, Any], name: str, choices: tuple[str, ...]) -> str:
    """The first choice is the default."""
    value = _field(body, name, str, choices[0])
    if value not in choices:
        raise ApiError(400, f"{name} must be one of {', '.join(choices)}.", name, "invalid_value")
    return value


def _voice(body: dict[str, Any]) -> str:
    voice = body.get("voice")
    if isinstance(voice, dict):  # OpenAI's form for a custom voice
        voice = voice.get("id", voice)
    return _text({"voice": voice}, "voice", MAX_NAME_CHARS).strip() or DEFAULT_VOICE


def _speed(body: dict[str, Any]) -> float:
    speed = _field(body, "speed", float, 1.0)
    slowest, fastest = SPEED_RANGE
    if not slowest <= speed <= fastest:
        raise ApiError(400, f"speed must be between {slowest:g} and {fastest:g}.", "speed", "invalid_value")
    return speed
