"""The `.segment` file, format 1: safetensors with a take's 16-bit samples, its facts and a checksum."""

import hashlib
import json
from dataclasses import replace

import safetensors.torch
from torch import Tensor

from ...core.messages import Field, Message
from ...core.storage import safetensors_metadata
from .segment_audio import SegmentAudio

VERSION = 1
# Version 0.1.0 fails on a fact that it does not know, so anything new goes beside the facts in the metadata.
FACTS = ("peak", "rate", "fault", "attempts", "steps", "settings", "warnings")


def encode(key: str, take: SegmentAudio) -> bytes:
    levels = take.levels.contiguous()
    facts = json.dumps({name: getattr(take, name) for name in FACTS})
    messages = [_encode_message(text) for text in (take.fault, *take.warnings) if isinstance(text, Message)]
    metadata = {
        "version": str(VERSION),
        "facts": facts,
        "sha256": _checksum(key, facts, levels),
        "messages": json.dumps(messages),
    }
    return safetensors.torch.save({"levels": levels}, metadata)


def decode(key: str, data: bytes) -> SegmentAudio | None:
    """The stored take, or None if the file is damaged, of another version or not that of `key`."""
    try:
        metadata = safetensors_metadata(data)
        levels = safetensors.torch.load(data)["levels"]
        if metadata["version"] != str(VERSION) or metadata["sha256"] != _checksum(key, metadata["facts"], levels):
            return None
        take = SegmentAudio(levels, **json.loads(metadata["facts"]))
        return _with_fields(take, json.loads(metadata.get("messages", "[]")))
    except (ValueError, KeyError, TypeError, RecursionError, safetensors.SafetensorError):
        return None


def is_from_first_release(data: bytes) -> bool:
    """Whether version 0.1.0 wrote an undamaged file. It stored no messages."""
    return "messages" not in safetensors_metadata(data)


def _checksum(key: str, facts: str, levels: Tensor) -> str:
    header = f"{key} {list(levels.shape)} {facts}".encode()
    return hashlib.sha256(header + levels.numpy().tobytes()).hexdigest()


def _encode_message(message: Message) -> list[str | dict[str, str]]:
    return [{"field": part.id} if isinstance(part, Field) else part for part in message.parts]


def _decode_message(parts: list[str | dict[str, str]]) -> Message:
    return Message.from_parts(Field(part["field"]) if isinstance(part, dict) else part for part in parts)


def _with_fields(take: SegmentAudio, encoded_messages: list[list[str | dict[str, str]]]) -> SegmentAudio:
    """Gives the fault and the warnings their fields back.

    The checksum does not cover the messages, so one is used only where it spells exactly the text in the facts.
    """
    by_text: dict[str, str] = {message: message for message in map(_decode_message, encoded_messages)}
    warnings = tuple(by_text.get(warning, warning) for warning in take.warnings)
    return replace(take, fault=by_text.get(take.fault, take.fault), warnings=warnings)
