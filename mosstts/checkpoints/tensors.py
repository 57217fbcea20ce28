"""Reads a checkpoint's tensors, one at a time.

The safetensors library maps whole files, which Windows charges to the page file and every system counts as our
memory. Plain reads keep memory flat, leave no file open and can fetch single rows.
"""

import functools
import hashlib
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..core.errors import CheckpointError
from .config import FETCH_AGAIN
from .pickles import read_pickle
from .shards import index_path, read_index

DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32, "F64": torch.float64, "U8": torch.uint8}
HEADER_LIMIT = 100_000_000


@dataclass(frozen=True)
class Stored:
    path: Path
    dtype: str
    shape: tuple[int, ...]
    start: int
    end: int

    @property
    def intact(self) -> bool:
        return self.end - self.start == math.prod(self.shape) * DTYPES[self.dtype].itemsize

    def read(self, rows: Sequence[int] | None) -> Tensor:
        shape = self.shape if rows is None else (len(rows), *self.shape[1:])
        offsets = [0] if rows is None else [row * (self.end - self.start) // self.shape[0] for row in rows]
        tensor = torch.empty(shape, dtype=DTYPES[self.dtype], device="cpu")
        pieces = tensor.view(len(offsets), -1).view(torch.uint8).numpy()
        try:
            with self.path.open("rb") as file:
                for piece, offset in zip(pieces, offsets, strict=True):
                    file.seek(self.start + offset)
                    if file.readinto(piece.data) != len(piece):
                        raise CheckpointError(f"{self.path} has been cut short since it was opened. {FETCH_AGAIN}")
        except OSError as error:
            raise _unreadable(self.path, error) from None
        return tensor


class Pickled:
    intact = True

    def __init__(self, path: Path, tensor: Tensor) -> None:
        self.path = path
        self.dtype = next((name for name, dtype in DTYPES.items() if dtype == tensor.dtype), str(tensor.dtype))
        self.shape = tuple(tensor.shape)
        self._mapped = tensor.detach()

    def read(self, rows: Sequence[int] | None) -> Tensor:
        return self._mapped.clone() if rows is None else self._mapped[list(rows)]


class Tensors:
    """A checkpoint's tensors by name. Those that start with one of `unused` are never read."""

    def __init__(self, folder: Path, stored: Mapping[str, Stored | Pickled], unused: tuple[str, ...]) -> None:
        self.folder = folder
        self._stored = {name: entry for name, entry in stored.items() if not name.startswith(unused)}

    @classmethod
    def open(cls, path: Path, unused: tuple[str, ...] = ()) -> "Tensors":
        """A pickle, a safetensors file, or the shards that the index beside it lists."""
        if path.suffix != ".safetensors":
            return cls.pickled(path, read_pickle(path), unused)
        shards = read_index(path, unused) if index_path(path).is_file() else [path]
        return cls(
            path.parent, {name: entry for shard in shards for name, entry in _read_header(shard).items()}, unused
        )

    @classmethod
    def pickled(cls, path: Path, contents: Mapping[str, object], unused: tuple[str, ...]) -> "Tensors":
        return cls(
            path.parent, {name: Pickled(path, t) for name, t in contents.items() if isinstance(t, Tensor)}, unused
        )

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    @functools.cached_property
    def dtype(self) -> torch.dtype:
        """The 16-bit type that all of them have, or else float32."""
        found = {stored.dtype for stored in self._stored.values()}
        return DTYPES[found.pop()] if found in ({"BF16"}, {"F16"}) else torch.float32

    @functools.cached_property
    def fingerprint(self) -> str:
        """Tells one checkpoint from another, fine-tunes included, by the first row of each tensor."""
        digest = hashlib.sha256()
        for name, stored in sorted(self._stored.items()):
            digest.update(name.encode() + stored.read([0] if len(stored.shape) > 1 else None).float().numpy().tobytes())
        return digest.hexdigest()

    def require(self, name: str, shape: tuple[int, ...], packed: bool = False) -> None:
        if name not in self._stored:
            raise self._mismatch(f"the tensor {name} is missing")
        stored = self._stored[name]
        if stored.shape != shape:
            raise self._mismatch(f"{name} has the shape {list(stored.shape)} instead of {list(shape)}")
        if stored.dtype not in DTYPES or (stored.dtype == "U8") != packed:
            raise self._mismatch(f"{name} is stored as {stored.dtype}")
        if not stored.intact:
            raise CheckpointError(f"{stored.path} is damaged at {name}. {FETCH_AGAIN}")

    def require_only(self, names: Collection[str]) -> None:
        if strangers := sorted(self._stored.keys() - names):
            raise self._mismatch(f"{len(strangers)} of them have no place in it, such as {strangers[0]}")

    def read(self, name: str) -> Tensor:
        return self._stored[name].read(None)

    def read_rows(self, name: str, rows: Sequence[int]) -> Tensor:
        stored = self._stored[name]
        count = stored.shape[0]
        if not 0 <= min(rows) <= max(rows) < count:
            raise self._mismatch(f"{name} has {count} rows, but the token ids run from {min(rows)} to {max(rows)}")
        return stored.read(rows)

    def _mismatch(self, reason: str) -> CheckpointError:
        return CheckpointError(
            f"The weights in {self.folder} do not fit the model that its config describes: {reason}. "
            "Use a complete, unconverted copy of one model."
        )


def _read_header(path: Path) -> dict[str, Stored]:
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length if length < HEADER_LIMIT else 0))
        header.pop("__metadata__", None)
        stored = {
            name: Stored(
                path, entry["dtype"], tuple(entry["shape"]), *(8 + length + at for at in entry["data_offsets"])
            )
            for name, entry in header.items()
        }
    except OSError as error:
        raise _unreadable(path, error) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise CheckpointError(
            f"{path} ({size:,} bytes) is not a whole safetensors file; it may be a broken download or a Git LFS "
            f"pointer. {FETCH_AGAIN}"
        ) from None
    needed = max((entry.end for entry in stored.values()), default=0)
    if size < needed:
        raise CheckpointError(f"{path} is truncated: it has {size:,} of {needed:,} bytes. {FETCH_AGAIN}")
    return stored


def _unreadable(path: Path, error: OSError) -> CheckpointError:
    if isinstance(error, FileNotFoundError):
        return CheckpointError.missing(path)
    return CheckpointError(f"{path} cannot be read ({error.strerror}). Check the drive and the file's permissions.")
