"""Reads PyTorch pickles, the format of Nano, of CosyVoice3 and of SoundEffect v2.0's VAE."""

import pickle
import threading
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.errors import CheckpointError
from .config import FETCH_AGAIN, Config

MAX_TOUCHED_BYTES = 24 << 20


def read_pickle(path: Path) -> dict[str, Any]:
    """Return the pickle's dictionary. Its tensors are mapped, so they stay on disk until they are read."""
    if not path.is_file():
        raise CheckpointError.missing(path)
    try:
        # Without `weights_only`, a pickle can run any code.
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        contents = None
    except Exception:  # damaged opcodes make torch's unpickler raise errors of almost any type
        raise CheckpointError(f"{path} is truncated or is not a PyTorch file. {FETCH_AGAIN}") from None
    if not isinstance(contents, dict):
        raise CheckpointError(f"{path} holds more than weights, so it is not opened. Use the official file.")
    return contents


class MappedPickle:
    """A pickle's tensors by name.

    Every page of a mapping that has been read counts as the process's memory, so the file is mapped anew after
    `MAX_TOUCHED_BYTES`.
    """

    def __init__(self, path: Path, section: str | None) -> None:
        self._path = path
        self._section = section
        self._lock = threading.Lock()  # a digest reads on several threads
        self._touched_bytes = 0
        self._tensors = self._map()
        self.names = list(self._tensors)

    def tensor(self, name: str, touched_bytes: int) -> Tensor:
        """A mapped tensor, of which the caller will read `touched_bytes`."""
        with self._lock:
            if self._touched_bytes > MAX_TOUCHED_BYTES:
                self._tensors = {}  # Windows charges each mapping to the page file, so the old one goes first
                self._tensors = self._map()
                self._touched_bytes = 0
            self._touched_bytes += touched_bytes
            return self._tensors[name]

    def _map(self) -> dict[str, Tensor]:
        contents = Config(read_pickle(self._path), self._path)
        if self._section is not None:
            contents = contents.section(self._section)
        return {str(name): value.detach() for name, value in contents.values.items() if isinstance(value, Tensor)}
