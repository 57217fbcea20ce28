"""Reads PyTorch pickles, the format of Nano and of SoundEffect v2.0's VAE."""

import pickle
from pathlib import Path
from typing import Any

import torch

from ..core.errors import CheckpointError
from .config import FETCH_AGAIN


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
