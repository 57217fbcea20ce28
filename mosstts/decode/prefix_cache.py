"""Keeps the keys and values of prompts' openings, so that a voice is read once for all its takes."""

import hashlib

from torch import Tensor

from ..layers.cache import KVCache
from .job import Job

MAX_BYTES = 256 << 20  # about 6 voices of 20 s on the 8B models, and 12 on Nano


class PrefixCache:
    """The entries are in RAM, so the device's memory plan need not know of them."""

    def __init__(self) -> None:
        self._entries: dict[bytes, list[Tensor]] = {}  # the least recently used comes first

    def restore(self, job: Job, cache: KVCache, row: int) -> bool:
        """Write the keys and values of the job's reusable tokens into a row. Returns False if they are not kept."""
        key = _key(job)
        if key not in self._entries:
            return False
        self._entries[key] = self._entries.pop(key)
        for target, kept in zip(_row_start(cache, row, job.reusable_tokens), self._entries[key], strict=True):
            target.copy_(kept)
        return True

    def store(self, job: Job, cache: KVCache, row: int) -> None:
        """Keep the start of a row, which has just read the job's reusable tokens."""
        self._entries[_key(job)] = [part.to("cpu", copy=True) for part in _row_start(cache, row, job.reusable_tokens)]
        while self._nbytes() > MAX_BYTES:
            del self._entries[next(iter(self._entries))]

    def clear(self) -> None:
        self._entries.clear()

    def _nbytes(self) -> int:
        return sum(part.nbytes for parts in self._entries.values() for part in parts)


def _key(job: Job) -> bytes:
    parts = (job.prompt[: job.reusable_tokens], *job.conditioning.values())
    return b"".join(hashlib.sha256(part.numpy().tobytes()).digest() for part in parts)


def _row_start(cache: KVCache, row: int, positions: int) -> list[Tensor]:
    return [store[row, :, :positions] for stores in cache.layers for store in stores]
