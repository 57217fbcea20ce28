"""Seeded damage to files and answers, and caps on the time and memory that reading them may take."""

import copy
import json
import math
import os
import random
import signal
import traceback
from contextlib import contextmanager

import psutil
import pytest

from mosstts import MossError

ROUNDS_FACTOR = int(os.environ.get("MOSSTTS_FUZZ_FACTOR", "1"))
MAX_CPU_SECONDS = 30  # for one input, which may be the first and so compile the kernels
MAX_ADDED_BYTES = 3 << 30  # of address space, which threads and libraries reserve freely
NUMBERS = [0, 1, -1, 2, 3, 7, 1000, 10**6, 2**31, 10**12, 2**63, 10**400, 0.5, -1e-30, 1e300, math.inf, math.nan]
TEXTS = ["", " ", "x", "7", "-1", "nan", "9" * 5000, "²", "\0", "\ud800", "../x", "x" * 5000, "I64", "[" * 5000]
ODD_VALUES = [*NUMBERS, *TEXTS, None, True, False, [], [[]], [1], ["x"], [2**40] * 200, {}, {"x": {}}]


class TooSlow(BaseException):
    """No `except Exception` in the product can swallow it."""


@contextmanager
def capped():
    """Stops what is inside at the caps. CPU time is counted, so a busy machine makes no difference."""
    resource = pytest.importorskip("resource")

    def stop(*_):
        raise TooSlow

    limits = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MAX_ADDED_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)


def fuzz(name, rounds, attempt):
    """Calls `attempt(chance)` with a seed of its own each time, and returns how often it raised one of our errors.

    Any other exception fails the test. MOSSTTS_FUZZ_FACTOR=100 runs a hundred times as many rounds.
    """
    failures = []
    refusals = 0
    for number in range(rounds * ROUNDS_FACTOR):
        try:
            with capped():
                attempt(random.Random(f"{name} {number}"))
        except MossError as error:
            refusals += 1
            if "Memory ran out" in str(error):
                failures.append(f"round {number}: the cap on memory was reached")
        except (Exception, TooSlow) as error:
            failures.append(f"round {number}: {type(error).__name__}: {str(error)[:100]!a} at {_origin(error)}")
    assert not failures, "\n".join(failures)
    return refusals


def _origin(error):
    ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "/mosstts/" in frame.filename]
    return f"{ours[-1].filename.rpartition('/mosstts/')[2]}:{ours[-1].lineno}" if ours else "the test"


def damaged_bytes(data, chance, reach=None):
    """The data cut short, or with a few bytes changed, dropped or repeated among its first `reach`."""
    position = chance.randrange(min(reach or len(data), len(data)))
    length = chance.choice([1, 1, 2, 4, 8, 64])
    before, piece, after = data[:position], data[position : position + length], data[position + length :]
    changed = chance.choice([chance.randbytes(length), bytes(length), b"\xff" * length, b"", piece * 2, None])
    return before if changed is None else before + changed + after


def damaged_text(text, pieces, chance):
    """Text or bytes in which a few stretches are cut, doubled or replaced by one of `pieces`, which may be repeated."""
    for _ in range(chance.randint(1, 6)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice((0, 1, 3, 30))
        piece = chance.choice(pieces) * chance.choice((0, 1, 1, 1, 2, 300))
        text = text[:start] + chance.choice((piece, piece, text[start:end] * 2)) + text[end:]
    return text


def damaged_value(value, chance):
    """A copy of a JSON value in which one place is gone, or holds something odd."""
    holder = [copy.deepcopy(value)]
    parent, key = holder, 0
    # Each level is entered with the same chance, so a long table does not draw all the damage.
    while isinstance(parent[key], dict | list) and parent[key] and chance.random() < 0.95:
        parent = parent[key]
        key = chance.choice(list(parent)) if isinstance(parent, dict) else chance.randrange(len(parent))
    if parent is not holder and chance.random() < 0.1:
        del parent[key]
    else:
        is_number = isinstance(parent[key], int | float)
        parent[key] = chance.choice(NUMBERS if is_number and chance.random() < 0.8 else ODD_VALUES)
    return holder[0]


def damaged_json(data, chance):
    if chance.random() < 0.1:
        return chance.choice([damaged_bytes(data, chance), b"[" * 100_000])
    return json.dumps(damaged_value(json.loads(data), chance)).encode()


def damaged_safetensors(data, chance):
    header_end = 8 + int.from_bytes(data[:8], "little")
    # The library writes metadata in a random order, in which one seed would not give the same damage twice.
    in_order = json.dumps(json.loads(data[8:header_end]), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    data = data[:8] + in_order.encode().ljust(header_end - 8) + data[header_end:]
    if chance.random() < 0.3:
        return damaged_bytes(data, chance, chance.choice([8, header_end, None]))
    header = damaged_json(data[8:header_end], chance)
    return len(header).to_bytes(8, "little") + header + data[header_end:]


def damaged_file(path, chance):
    """The file's bytes with damage that suits its kind."""
    data = path.read_bytes()
    if path.suffix == ".json":
        return damaged_json(data, chance)
    if path.suffix in (".safetensors", ".mossvoice", ".segment"):
        return damaged_safetensors(data, chance)
    return damaged_bytes(data, chance, chance.choice([8000, None]))  # a pickle's structure is at its start
