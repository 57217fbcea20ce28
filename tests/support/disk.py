"""A disk that fills."""

from contextlib import contextmanager

import pytest


@contextmanager
def disk_with_room_for(size):
    """The system itself refuses to let a file grow beyond `size`, as it does on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
