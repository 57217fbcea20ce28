"""Keeps compiled kernels on disk for the next process."""

import contextlib
import hashlib
from collections.abc import Callable

from ..core.storage import default_folder, replacing

CHECKSUM_BYTES = 32


def cached_code(name: str, key: str, compile_code: Callable[[], bytes]) -> bytes:
    """The machine code that `key` describes. It is compiled if it is not on disk, or is damaged there."""
    path = default_folder("kernels") / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"

    # A file starts with the checksum of its code, because damaged code would crash the process.
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        code = stored[CHECKSUM_BYTES:]
        if stored[:CHECKSUM_BYTES] == hashlib.sha256(code).digest():
            return code
    code = compile_code()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(hashlib.sha256(code).digest() + code)
    return code
