"""Reads a checkpoint's JSON files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import CheckpointError

FETCH_AGAIN = "Replace it with a whole copy from the model's page."
# The files beside the weights that an engine reads, in any kind of MOSS model.
SETTINGS_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer.model",
    "model_index.json",
    "scheduler/scheduler_config.json",
    "text_encoder/config.json",
    "tokenizer/tokenizer.json",
    "transformer/config.json",
)
MAX_SETTINGS_BYTES = 100_000_000  # of one such file. The largest, a tokenizer, has 11 MB
MAX_INTEGER = 2**63 - 1  # the most that a tensor holds


def unreadable(path: Path, error: OSError) -> CheckpointError:
    """Return the error for a checkpoint's file that the system cannot open or read."""
    if isinstance(error, FileNotFoundError):
        return CheckpointError.missing(path)
    return CheckpointError(f"{path} cannot be read ({error.strerror}). Check the drive and the file's permissions.")


def read_settings_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise CheckpointError(
                f"{path} has over {MAX_SETTINGS_BYTES / 1e6:.0f} MB, which is too much. {FETCH_AGAIN}"
            )
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_settings_file(path))
    except (ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} is not valid JSON ({error}). {FETCH_AGAIN}") from None


def digest_of_settings(folder: Path, names: Sequence[str] = SETTINGS_FILES) -> str:
    """A hash of the folder's configs and tokenizer, which shape a take as the weights do."""
    digest = hashlib.sha256()
    for name in names:
        if (folder / name).is_file():
            # Git on Windows changes the line ends of a checkout.
            digest.update(name.encode() + read_settings_file(folder / name).replace(b"\r\n", b"\n"))
    return digest.hexdigest()


@dataclass(frozen=True)
class Config:
    """A JSON object whose missing or mistyped values are reported with the file's name.

    A value of null counts as missing. Without a `default`, a missing value is an error.
    """

    values: dict[str, Any]
    path: Path

    @classmethod
    def read(cls, path: Path) -> Config:
        values = read_json(path)
        if not isinstance(values, dict):
            raise CheckpointError(f"{path} does not hold a JSON object. {FETCH_AGAIN}")
        return cls(values, path)

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def integer(self, key: str, default: int | None = None) -> int:
        integer = self._value(key, int, "a whole number", default)
        if abs(integer) > MAX_INTEGER:
            raise self.refuse(f"`{key}` is too large")
        return integer

    def size(self, key: str, default: int | None = None) -> int:
        """Return a whole number that is at least 1."""
        size = self.integer(key, default)
        if size < 1:
            raise self.refuse(f"`{key}` is {size}")
        return size

    def sizes(self, key: str) -> list[int]:
        return [item.size(key) for item in self._items(key)]

    def number(self, key: str, default: float | None = None) -> float:
        return self._value(key, (int, float), "a number", default)

    def text(self, key: str, default: str | None = None) -> str:
        return self._value(key, str, "text", default)

    def section(self, key: str) -> Config:
        """Return the object that is nested under `key`."""
        return Config(self._value(key, dict, "an object"), self.path)

    def sections(self, key: str) -> list[Config]:
        return [item.section(key) for item in self._items(key)]

    def expect(self, key: str, *supported: Any) -> None:
        """Refuse any other value of `key`, because the engine would silently compute the wrong thing for it."""
        if key in self and self.values[key] not in supported:
            raise self.refuse(f"`{key}` is {self.values[key]!r}")

    def refuse(self, reason: str) -> CheckpointError:
        """Return an error about this file, for the caller to raise."""
        return CheckpointError(f"{self.path} cannot be used: {reason}. Restore the model's original {self.path.name}.")

    def _items(self, key: str) -> list[Config]:
        """Wrap each item of a list as the value of `key`, so that it is checked like any other value."""
        items = self._value(key, (list, tuple), "a list")
        return [Config({key: item}, self.path) for item in items]

    def _value(self, key: str, kind: type | tuple[type, ...], kind_name: str, default: Any = None) -> Any:
        value = self.values[key] if key in self else default
        if value is None:
            raise self.refuse(f"`{key}` is missing")
        if not isinstance(value, kind):
            raise self.refuse(f"`{key}` is not {kind_name}")
        return value
