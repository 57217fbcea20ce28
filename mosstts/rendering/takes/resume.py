"""Finished segments on disk, so that a render which was stopped redoes only what is missing."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import safetensors.torch
import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.storage import replacing, safetensors_metadata
from ...core.types import DEFAULT_REQUEST, Audio, Request, Sampling, Voice

VERSION = 1
SUFFIX = ".segment"
DEFAULT_GB = 8.0
ABANDONED_SECONDS = 3600
FULL_SCALE = 32767


@dataclass(frozen=True, eq=False)
class SegmentAudio:
    """A segment's best take. It is rounded to 16 bits at once, so that a resumed render gives the same samples."""

    levels: Tensor  # [channels, samples], int16
    peak: float
    rate: int
    fault: str
    attempts: int
    steps: int
    settings: str
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, audio: Audio, **facts: Any) -> SegmentAudio:
        peak = float(audio.samples.abs().max()) if audio.seconds else 0.0
        return cls((audio.samples * (FULL_SCALE / (peak or 1))).round().to(torch.int16), peak, audio.rate, **facts)

    @property
    def audio(self) -> Audio:
        return Audio(self.levels.float() * (self.peak / FULL_SCALE), self.rate)


class ResumeStore:
    """The segments that were used longest ago make room for new ones. No failure here stops a render."""

    def __init__(self, folder: Path, maker: str) -> None:
        """`maker` describes the engine and the listener."""
        self.folder = folder
        self.failure: str | None = None
        self._maker, self._is_full = maker, False
        self._capacity = _capacity()
        self._room = 0.0
        self._in_use: set[str] = set()  # dropping these would make a long book start again from nothing
        self._digests: WeakKeyDictionary[Audio, str] = WeakKeyDictionary()

    def key(self, request: Request) -> str:
        """Fields at their defaults are left out, so that a later release may add some and keep the keys."""
        given = {name: value for name, value in vars(request).items() if value != getattr(DEFAULT_REQUEST, name)}
        described = json.dumps([VERSION, self._maker, given], sort_keys=True, default=self._describe)
        return hashlib.sha256(described.encode()).hexdigest()

    def get(self, key: str) -> SegmentAudio | None:
        path = self.folder / f"{key}{SUFFIX}"
        try:
            data = path.read_bytes()
            metadata, levels = safetensors_metadata(data), safetensors.torch.load(data)["levels"]
            if metadata["version"] != str(VERSION) or metadata["sha256"] != _checksum(key, metadata["facts"], levels):
                return None
            facts = json.loads(metadata["facts"])
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError):
            return None
        self._in_use.add(key)
        with contextlib.suppress(OSError):
            path.touch()
        return SegmentAudio(levels, **{**facts, "warnings": tuple(facts["warnings"])})

    def put(self, key: str, finished: SegmentAudio) -> None:
        levels = finished.levels.contiguous()
        facts = json.dumps({field.name: getattr(finished, field.name) for field in fields(SegmentAudio)[1:]})
        metadata = {"version": str(VERSION), "facts": facts, "sha256": _checksum(key, facts, levels)}
        data = safetensors.torch.save({"levels": levels}, metadata)
        if len(data) > self._capacity or self._is_full:
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if len(data) > self._room:
                self._prune(len(data))
            if len(data) > self._room:
                self._is_full = True
                self.failure = "This render outgrew MOSSTTS_RESUME_GB, so only its first part could be resumed."
                return
            with replacing(self.folder / f"{key}{SUFFIX}") as file:
                file.write(data)
            self._room -= len(data)
            self._in_use.add(key)
        except OSError as error:
            self.failure = f"{self.folder} cannot be written ({error.strerror}), so this render could not be resumed."

    def _prune(self, needed: int) -> None:
        """Frees a twentieth of the capacity at a time, so that the folder is seldom listed."""
        ours = (path for path in self.folder.iterdir() if re.fullmatch(r"[0-9a-f]{32,64}\.(segment|part)", path.name))
        entries = sorted((stat.st_mtime, stat.st_size, path) for path in ours for stat in [path.stat()])
        self._room = self._capacity - sum(size for _, size, _ in entries)
        wanted = max(needed, self._capacity / 20) if self._room < needed else 0
        for changed, size, path in entries:
            is_spare = self._room < wanted and path.stem not in self._in_use
            if is_spare or (path.suffix != SUFFIX and changed < time.time() - ABANDONED_SECONDS):
                path.unlink(missing_ok=True)
                self._room += size

    def _describe(self, value: Voice | Sampling) -> Any:
        if isinstance(value, Sampling):
            return {name: float(number) for name, number in asdict(value).items()}
        if value.audio not in self._digests:
            self._digests[value.audio] = hashlib.sha256(value.audio.samples.float().numpy().tobytes()).hexdigest()
        return [self._digests[value.audio], len(value.audio.samples), value.audio.rate, value.transcript]


def _capacity() -> float:
    typed = os.environ.get("MOSSTTS_RESUME_GB") or str(DEFAULT_GB)
    try:
        return float(typed) * 1e9
    except ValueError:
        raise InputError(f"MOSSTTS_RESUME_GB is {typed!r}. Set it to a number; 0 keeps nothing.") from None


def _checksum(key: str, facts: str, levels: Tensor) -> str:
    return hashlib.sha256(f"{key} {list(levels.shape)} {facts}".encode() + levels.numpy().tobytes()).hexdigest()
