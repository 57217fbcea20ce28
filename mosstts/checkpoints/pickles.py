"""PyTorch pickles, which Nano and SoundEffect v2.0's VAE come as."""

import pickle
from pathlib import Path
from typing import Any

import torch

from ..core.errors import CheckpointError
from .config import FETCH_AGAIN


def read_pickle(path: Path) -> dict[str, Any]:
    """Only with `weights_only`, because any other pickle can run code. The tensors stay on disk until read."""
    if not path.is_file():
        raise CheckpointError.missing(path)
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        contents = None
    except (RuntimeError, OSError, EOFError, ValueError):
        raise CheckpointError(f"{path} is truncated or is not a PyTorch file. {FETCH_AGAIN}") from None
    if not isinstance(contents, dict):
        raise CheckpointError(f"{path} holds more than weights, so it is not opened. Use the official file.")
    return contents
