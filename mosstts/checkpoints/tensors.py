"""Reads a checkpoint's tensors, one at a time.

The reader is our own because the safetensors library maps whole files, which Windows charges to the page file.
Plain reads keep memory flat, leave no file open and can fetch single rows.
"""

import functools
import hashlib
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.errors import CheckpointError
from ..core.storage import is_same_file
from ..core.types import OnProgress
from .config import FETCH_AGAIN, unreadable
from .digests import BLOCK_BYTES, digest_of
from .foreign import refuse_quantized
from .header import Entry, FileVersion, read_header
from .pickles import MappedPickle
from .shards import shard_paths

# The types that weights may have, by their names in safetensors. U8 holds packed int4 weights.
DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32, "F64": torch.float64, "U8": torch.uint8}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
TRAINING_COUNTER = ".num_batches_tracked"  # a batch norm's, which is no weight


class Stored:
    """A tensor in a safetensors file."""

    def __init__(self, path: Path, version: FileVersion, entry: Entry) -> None:
        self.path = path
        self.dtype = entry.dtype
        self.shape = entry.shape
        self.nbytes = entry.end - entry.start
        self._version = version
        self._start = entry.start

    @property
    def is_readable(self) -> bool:
        """Whether its type is known, and it has as many bytes as its type and shape need."""
        if self.dtype not in DTYPES:
            return False
        return self.nbytes == math.prod(self.shape) * DTYPES[self.dtype].itemsize

    def read(self, rows: Sequence[int] | None) -> Tensor:
        """Read the given rows, or all of the tensor."""
        if rows is None:
            return self._read_pieces(self.shape, [0])
        row_bytes = self.nbytes // self.shape[0]
        shape = (len(rows), *self.shape[1:])
        if _is_run(rows):
            return self._read_pieces(shape, [rows[0] * row_bytes])
        return self._read_pieces(shape, [row * row_bytes for row in rows])

    def blocks(self) -> Iterator[memoryview]:
        """Yield the tensor's bytes. Each block is overwritten by the next."""
        buffer = memoryview(bytearray(min(self.nbytes, BLOCK_BYTES)))
        with self._opened() as file:
            file.seek(self._start)
            for done in range(0, self.nbytes, BLOCK_BYTES):
                block = buffer[: self.nbytes - done]
                file.readinto(block)
                yield block

    def _read_pieces(self, shape: tuple[int, ...], offsets: list[int]) -> Tensor:
        """Fill a new tensor from pieces of equal size, which lie at `offsets` bytes into the stored one."""
        dtype = DTYPES[self.dtype]
        # The memory is NumPy's. torch asks for aligned memory, which glibc cannot fit into a freed block of the same
        # size, so reading a model piece by piece would leave a gigabyte of holes.
        pieces = np.empty((len(offsets), math.prod(shape) * dtype.itemsize // len(offsets)), np.uint8)
        with self._opened() as file:
            for piece, offset in zip(pieces, offsets, strict=True):
                file.seek(self._start + offset)
                file.readinto(piece.data)
        return torch.from_numpy(pieces).view(dtype).view(shape)

    @contextmanager
    def _opened(self) -> Iterator[BufferedReader]:
        try:
            with self.path.open("rb") as file:
                yield file
                # Checking after the reads also catches a file that was rewritten or cut short during them.
                _require_unchanged(self.path, self._version, os.fstat(file.fileno()))
        except OSError as error:
            raise unreadable(self.path, error) from None


class Pickled:
    """A tensor that is mapped from a PyTorch pickle."""

    is_readable = True

    def __init__(self, path: Path, version: FileVersion, mapped: MappedPickle, name: str) -> None:
        tensor = mapped.tensor(name, 0)
        self.path = path
        self.dtype = DTYPE_NAMES.get(tensor.dtype, str(tensor.dtype))
        self.shape = tuple(tensor.shape)
        self.nbytes = tensor.numel() * tensor.element_size()
        self._version = version
        self._mapped = mapped
        self._name = name

    def read(self, rows: Sequence[int] | None) -> Tensor:
        """Copy the given rows, or all of the tensor."""
        if rows is None:
            return self._tensor(self.nbytes).clone()
        tensor = self._tensor(len(rows) * self.nbytes // self.shape[0])
        if _is_run(rows):
            return tensor[rows[0] : rows[-1] + 1].clone()
        return tensor[list(rows)]

    def blocks(self) -> Iterator[memoryview]:
        """Yield the tensor's bytes."""
        count = math.prod(self.shape)
        for start in range(0, count, BLOCK_BYTES):
            values = self._tensor(min(count, BLOCK_BYTES) * self.nbytes // count).reshape(-1)
            yield values[start : start + BLOCK_BYTES].contiguous().view(torch.uint8).numpy().data

    def _tensor(self, touched_bytes: int) -> Tensor:
        # The check comes first, because reading the mapping of a file that was cut short ends the process.
        _require_unchanged(self.path, self._version, _status(self.path))
        return self._mapped.tensor(self._name, touched_bytes)


class Tensors:
    """A checkpoint's tensors by name. Those that start with one of the `unused` prefixes are left out."""

    def __init__(self, path: Path, stored: Mapping[str, Stored | Pickled], unused: tuple[str, ...]) -> None:
        refuse_quantized(path, {name: tensor.dtype for name, tensor in stored.items()})
        self.path = path
        self.folder = path.parent
        self._unused = unused
        self._digest: str | None = None
        self._stored = {
            name: tensor
            for name, tensor in stored.items()
            if not name.startswith(unused) and not name.endswith(TRAINING_COUNTER)
        }

    @classmethod
    def open(cls, path: Path, unused: tuple[str, ...] = ()) -> "Tensors":
        """Open a pickle, a safetensors file, or the shards that the index beside `path` lists."""
        if path.suffix != ".safetensors":
            return cls.pickled(path, unused)
        stored = {}
        for shard in shard_paths(path, unused):
            header = read_header(shard)
            for name, entry in header.entries.items():
                stored[name] = Stored(shard, header.version, entry)
        return cls(path, stored, unused)

    @classmethod
    def pickled(cls, path: Path, unused: tuple[str, ...], section: str | None = None) -> "Tensors":
        """Take the tensors of the pickle at `path`, or those of the dictionary that it has under `section`."""
        version = FileVersion.of(_status(path))
        mapped = MappedPickle(path, section)
        stored = {name: Pickled(path, version, mapped, name) for name in mapped.names}
        return cls(path, stored, unused)

    @classmethod
    def joined(cls, parts: Mapping[str, "Tensors"]) -> "Tensors":
        """The tensors of several files in one folder, each file's under a prefix of its own."""
        stored = {prefix + name: tensor for prefix, part in parts.items() for name, tensor in part._stored.items()}
        return cls(next(iter(parts.values())).path, stored, ())

    def without_prefix(self, prefix: str) -> "Tensors":
        """The same tensors, with `prefix` taken from the names that have it."""
        stored = {name.removeprefix(prefix): tensor for name, tensor in self._stored.items()}
        return Tensors(self.path, stored, self._unused)

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    @property
    def names(self) -> Collection[str]:
        return self._stored.keys()

    def shape(self, name: str) -> tuple[int, ...]:
        """For a model without a config, whose sizes show only in its tensors."""
        if name not in self._stored:
            raise self._mismatch(f"the tensor {name} is missing")
        return self._stored[name].shape

    @functools.cached_property
    def dtype(self) -> torch.dtype:
        """The 16-bit type that all of the tensors have, or else float32."""
        found = {stored.dtype for stored in self._stored.values()}
        if found in ({"BF16"}, {"F16"}):
            return DTYPES[found.pop()]
        return torch.float32

    @functools.cached_property
    def fingerprint(self) -> str:
        """A quick hash of each tensor's name and first row, which tells most fine-tunes from their base model.

        The resume keys of version 0.1.0 hold this text, so any change to it would discard users' stored takes.
        """
        digest = hashlib.sha256()
        for name, stored in sorted(self._stored.items()):
            digest.update(name.encode(errors="replace"))
            digest.update(_first_row_bytes(stored))
        return digest.hexdigest()

    def digest(self, on_progress: OnProgress) -> str:
        """A hash of all the weights. Large files are read for it only the first time that this machine meets them."""
        if self._digest is None:
            self._digest = digest_of(self._stored, self.fingerprint, on_progress)
        return self._digest

    def is_lookalike_of(self, folder: Path, on_progress: OnProgress) -> bool:
        """Whether `folder` holds other weights with the same `fingerprint`."""
        if is_same_file(folder, self.folder):
            return False
        try:
            other = Tensors.open(folder / self.path.name, self._unused)
            return other.fingerprint == self.fingerprint and other.digest(on_progress) != self.digest(on_progress)
        except CheckpointError:
            return False

    def require(self, name: str, shape: tuple[int, ...], packed: bool = False) -> None:
        """Check that the tensor is there and can be read. It must hold bytes if `packed`, and floats if not."""
        if self.shape(name) != shape:
            raise self._mismatch(f"{name} has the shape {list(self.shape(name))} instead of {list(shape)}")
        stored = self._stored[name]
        is_packed = stored.dtype == "U8"
        if stored.dtype not in DTYPES or is_packed != packed:
            raise self._mismatch(f"{name} is stored as {stored.dtype}")
        if not stored.is_readable:
            raise CheckpointError(f"{stored.path} is damaged at {name}. {FETCH_AGAIN}")

    def require_only(self, names: Collection[str]) -> None:
        """Check that the checkpoint has no tensor beyond `names`."""
        unexpected = sorted(self._stored.keys() - names)
        if unexpected:
            raise self._mismatch(f"{len(unexpected)} of them have no place in it, such as {unexpected[0]}")

    def read(self, name: str) -> Tensor:
        return self._stored[name].read(None)

    def read_rows(self, name: str, rows: Sequence[int]) -> Tensor:
        stored = self._stored[name]
        row_count = stored.shape[0]
        if min(rows) < 0 or max(rows) >= row_count:
            raise self._mismatch(f"{name} has {row_count} rows, but the token ids run from {min(rows)} to {max(rows)}")
        return stored.read(rows)

    def _mismatch(self, reason: str) -> CheckpointError:
        return CheckpointError(
            f"The weights in {self.folder} do not fit the model that its config describes: {reason}. "
            "Use a complete, unconverted copy of one model."
        )


def _is_run(rows: Sequence[int]) -> bool:
    """Whether the rows follow one another, so that one read fetches them all."""
    return isinstance(rows, range) and rows.step == 1


def _first_row_bytes(stored: Stored | Pickled) -> bytes:
    """Return a matrix's first row, or all of a vector, in float32."""
    if not stored.is_readable or 0 in stored.shape:
        return b""  # `require` refuses such a tensor, so it shapes no take
    rows = [0] if len(stored.shape) > 1 else None
    return stored.read(rows).float().numpy().tobytes()


def _status(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise unreadable(path, error) from None


def _require_unchanged(path: Path, opened: FileVersion, status: os.stat_result) -> None:
    """Refuse a file that was saved again. Tensors are read long after the header, whose offsets are then wrong."""
    if FileVersion.of(status) != opened:
        raise CheckpointError(
            f"{path} has changed since the model was opened. Open the model again: in ComfyUI, change a setting of "
            "the loader or restart."
        )
