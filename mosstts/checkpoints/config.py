"""A checkpoint's JSON files."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import CheckpointError

FETCH_AGAIN = "Delete the file and download it again."


@dataclass(frozen=True)
class Config:
    """A JSON object whose missing or mistyped values are reported with the file's name."""

    values: dict[str, Any]
    path: Path

    @classmethod
    def read(cls, path: Path) -> Config:
        try:
            values = json.loads(path.read_bytes())
        except FileNotFoundError:
            raise CheckpointError.missing(path) from None
        except OSError as error:
            raise CheckpointError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from None
        except ValueError as error:
            raise CheckpointError(f"{path} is not valid JSON ({error}). {FETCH_AGAIN}") from None
        if not isinstance(values, dict):
            raise CheckpointError(f"{path} does not hold a JSON object. {FETCH_AGAIN}")
        return cls(values, path)

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def integer(self, key: str, default: int | None = None) -> int:
        return self._value(key, int, "a whole number", default)

    def size(self, key: str, default: int | None = None) -> int:
        if (size := self.integer(key, default)) < 1:
            raise self.refuse(f"`{key}` is {size}")
        return size

    def sizes(self, key: str) -> list[int]:
        return [Config({key: item}, self.path).size(key) for item in self._value(key, (list, tuple), "a list")]

    def number(self, key: str, default: float | None = None) -> float:
        return self._value(key, (int, float), "a number", default)

    def text(self, key: str, default: str | None = None) -> str:
        return self._value(key, str, "text", default)

    def section(self, key: str) -> Config:
        return Config(self._value(key, dict, "an object"), self.path)

    def sections(self, key: str) -> list[Config]:
        items = self._value(key, list, "a list")
        return [Config({key: item}, self.path).section(key) for item in items]

    def expect(self, key: str, *supported: Any) -> None:
        """Refuse an option that the engine would otherwise compute wrongly without a word."""
        if key in self and self.values[key] not in supported:
            raise self.refuse(f"`{key}` is {self.values[key]!r}")

    def refuse(self, reason: str) -> CheckpointError:
        return CheckpointError(f"{self.path} cannot be used: {reason}. Restore the model's original {self.path.name}.")

    def _value(self, key: str, kind: type | tuple[type, ...], kind_name: str, default: Any = None) -> Any:
        value = self.values[key] if key in self else default
        if not isinstance(value, kind):
            raise self.refuse(f"`{key}` is missing" if value is None else f"`{key}` is not {kind_name}")
        return value
