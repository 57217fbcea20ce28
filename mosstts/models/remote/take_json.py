"""A whole `Request` as JSON, which is how the Remote node asks `mosstts serve` for one take.

Recordings travel inside it as 16-bit samples, so it has no field for a path or a URL.
"""

import base64
from dataclasses import asdict, fields
from typing import Any, get_args, get_type_hints

import numpy as np
import torch

from ...core.errors import InputError
from ...core.types import DEFAULT_REQUEST, MAX_SPEAKERS, Audio, Request, Sampling, Task, Voice

ROUTE = "/v1/mosstts/take"
STEPS_HEADER = "X-Completion-Tokens"
ENDING_HEADER = "X-Finish-Reason"  # "length" for a take that was cut off, or else "stop"
FULL_SCALE = 32767
SAMPLE_TYPE = "<i2"
MAX_CHANNELS = 2

Json = dict[str, Any]


def request_to_json(request: Request) -> Json:
    """Defaults are left out, so that a server of an earlier release takes every request that it can serve."""
    body: Json = {"text": request.text}
    for field in fields(Request):
        value = getattr(request, field.name)
        if value != getattr(DEFAULT_REQUEST, field.name):
            body[field.name] = _to_json(value)
    return body


def request_from_json(body: Json) -> Request:
    """Checks the fields' names and types. Their values are checked when the request is admitted."""
    values = dict(body)
    voices = values.pop("voices", [])
    prefix = values.pop("prefix", None)
    sampling = values.pop("sampling", None)
    task = values.pop("task", DEFAULT_REQUEST.task)
    if not isinstance(voices, list) or len(voices) > MAX_SPEAKERS:
        raise _malformed("voices")
    if task not in get_args(Task):
        raise _malformed("task")
    return _checked(
        Request,
        values,
        task=task,
        voices=tuple(map(_voice_from_json, voices)),
        prefix=_voice_from_json(prefix),
        sampling=None if sampling is None else _checked(Sampling, sampling),
    )


def _to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_to_json, value))
    if isinstance(value, Sampling):
        return asdict(value)
    if not isinstance(value, Voice):
        return value
    levels = (value.audio.samples.clamp(-1, 1) * FULL_SCALE).round().numpy().astype(SAMPLE_TYPE)
    samples = base64.b64encode(levels.tobytes()).decode()
    return {"rate": value.audio.rate, "channels": len(levels), "samples": samples, "transcript": value.transcript}


def _voice_from_json(value: Any) -> Voice | None:
    if value is None:
        return None
    try:
        rate, channels, transcript = (value[name] for name in ("rate", "channels", "transcript"))
        levels = np.frombuffer(base64.b64decode(value["samples"], validate=True), SAMPLE_TYPE).reshape(channels, -1)
    except (TypeError, ValueError, KeyError, OverflowError):
        raise _malformed("voices") from None
    if type(rate) is not int or not isinstance(transcript, str) or not 1 <= channels <= MAX_CHANNELS:
        raise _malformed("voices")
    return Voice(Audio(torch.from_numpy(levels.astype(np.float32) / FULL_SCALE), rate), transcript)


def _checked(kind: type, values: Any, **ready: Any) -> Any:
    """An instance of a dataclass, from `values` that have its fields' types."""
    if not isinstance(values, dict):
        raise _malformed(kind.__name__.lower())
    types = get_type_hints(kind)
    for name, value in values.items():
        allowed = get_args(types.get(name)) or (types.get(name),)
        if type(value) not in allowed and not (type(value) is int and float in allowed):
            raise _malformed(name)
    try:
        return kind(**values, **ready)
    except TypeError:  # a field is missing
        raise _malformed(kind.__name__.lower()) from None


def _malformed(name: str) -> InputError:
    return InputError(f"The field {name[:40]!a} is unknown or malformed. Use the same release of mosstts on both ends.")
