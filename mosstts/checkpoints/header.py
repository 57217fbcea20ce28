"""Reads the header of a safetensors file, which says where each tensor lies in it.

The file starts with the header's length in 8 bytes. The header follows as JSON, and then the tensors' bytes.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import CheckpointError
from .config import FETCH_AGAIN, unreadable

LENGTH_BYTES = 8
MAX_HEADER_BYTES = 100_000_000  # the format's own limit


@dataclass(frozen=True)
class FileVersion:
    """A file's size and time of change, which show whether it was saved again."""

    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileVersion":
        return cls(status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class Entry:
    """One tensor. `start` and `end` count bytes from the start of the file."""

    dtype: str
    shape: tuple[int, ...]
    start: int
    end: int


@dataclass(frozen=True)
class Header:
    entries: dict[str, Entry]
    version: FileVersion  # of the file when the header was read


def read_header(path: Path) -> Header:
    """Read the header, and check that the file is long enough to hold all that it lists."""
    try:
        with path.open("rb") as file:
            version = FileVersion.of(os.fstat(file.fileno()))
            entries = _read_entries(file)
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise CheckpointError(
            f"{path} ({version.size:,} bytes) is not a whole safetensors file; it may be a broken download or a Git "
            f"LFS pointer. {FETCH_AGAIN}"
        ) from None
    needed_bytes = max((entry.end for entry in entries.values()), default=0)
    if version.size < needed_bytes:
        raise CheckpointError(f"{path} is truncated: it has {version.size:,} of {needed_bytes:,} bytes. {FETCH_AGAIN}")
    return Header(entries, version)


def _read_entries(file: BinaryIO) -> dict[str, Entry]:
    header_bytes = int.from_bytes(file.read(LENGTH_BYTES), "little")
    if header_bytes > MAX_HEADER_BYTES:
        raise ValueError("the header is too long")
    header = json.loads(file.read(header_bytes))
    header.pop("__metadata__", None)
    data_start = LENGTH_BYTES + header_bytes
    return {name: _entry(fields, data_start) for name, fields in header.items()}


def _entry(fields: dict[str, Any], data_start: int) -> Entry:
    dtype = fields["dtype"]
    shape = tuple(fields["shape"])
    start, end = fields["data_offsets"]
    if not isinstance(dtype, str):
        raise TypeError("the dtype is not text")
    for number in (*shape, start, end):
        if not isinstance(number, int) or number < 0:
            raise ValueError("a size or an offset is not a count")
    return Entry(dtype, shape, data_start + start, data_start + end)
