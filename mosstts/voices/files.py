"""Reads and writes voice files. A file holds the recording itself, so it serves every model."""

import hashlib
import json
from pathlib import Path

import safetensors.torch
import torch

from ..core.errors import InputError
from ..core.storage import replacing, safetensors_metadata, writing
from ..core.types import Audio, Voice

FORMAT = "mosstts-voice"
VERSION = 1
MAX_FILE_BYTES = 250_000_000  # 10 minutes at 48 kHz stereo take 230 MB
HEADER_ROOM_BYTES = 1000  # of all in the header but the transcript


def read_voice(path: str | Path) -> Voice:
    """Open a `.mossvoice` file. A damaged one is an error, never another voice."""
    path = Path(path)
    try:
        _require_size(str(path), path.stat().st_size)
        return _parse(path.read_bytes(), path)
    except InputError:  # it is a ValueError too, and has the better message
        raise
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError, safetensors.SafetensorError):
        raise _damaged(path) from None


def write_voice(voice: Voice, path: str | Path) -> None:
    """Write a `.mossvoice` file. One that was there stays until the new one is whole."""
    path = Path(path)
    require_storable(voice)
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "rate": str(voice.audio.rate),
        "transcript": voice.transcript,
        "sha256": checksum(voice),
    }
    with writing(path), replacing(path) as file:
        file.write(safetensors.torch.save({"samples": _stored_samples(voice)}, metadata))


def require_storable(voice: Voice) -> None:
    """Refuse a voice whose file would be too large to open again."""
    sample_bytes = voice.audio.samples.numel() * torch.float32.itemsize
    _require_size("The voice", sample_bytes + len(json.dumps(voice.transcript)) + HEADER_ROOM_BYTES)


def checksum(voice: Voice) -> str:
    """A hash of the recording and the transcript. Stored files hold it, so its recipe must not change."""
    description = f"{len(voice.audio.samples)} {voice.audio.rate} {voice.transcript}"
    return hashlib.sha256(description.encode() + _stored_samples(voice).numpy().tobytes()).hexdigest()


def _parse(data: bytes, path: Path) -> Voice:
    metadata = safetensors_metadata(data)
    if metadata["format"] != FORMAT:
        raise _damaged(path)
    version = metadata["version"]
    if int(version) > VERSION:
        raise InputError(f"{path} has format version {version}, which is newer than this release. Update it.")
    audio = Audio(safetensors.torch.load(data)["samples"], int(metadata["rate"]))
    voice = Voice(audio, metadata["transcript"], f"The voice {path.stem}")
    if metadata["sha256"] != checksum(voice):
        raise _damaged(path)
    return voice


def _require_size(subject: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{subject} has {size / 1e6:,.0f} MB, and the limit of a voice file is {MAX_FILE_BYTES / 1e6:.0f} MB. "
            "Save the voice from 10 to 20 s of clear speech."
        )


def _stored_samples(voice: Voice) -> torch.Tensor:
    return voice.audio.samples.to("cpu", torch.float32).contiguous()


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or is not a voice file. Copy it again, or save the voice anew.")
