"""The file object through which FFmpeg writes, so that a full disk is one error."""

import os
from typing import BinaryIO


class Sink:
    """Keeps a file's first failure from FFmpeg, and raises it in `raise_failure` or at the end of the block.

    FFmpeg goes on after a failed write, and PyAV then prints a traceback for each further failure.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._failure: OSError | None = None

    def __enter__(self) -> "Sink":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.raise_failure()

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def write(self, data: bytes) -> int:
        if self._failure is None:
            try:
                self._file.write(data)
            except OSError as error:
                self._failure = error
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self._failure is None:
            try:
                return self._file.seek(offset, whence)  # this writes what the file has buffered
            except OSError as error:
                self._failure = error
        return offset

    def tell(self) -> int:
        return self._file.tell()
