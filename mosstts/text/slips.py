"""Finds a mistyped name in a script, which would otherwise get a voice of its own."""

from collections import Counter, defaultdict
from collections.abc import Collection

from .names import DISTINCT_BY_ONE_CHARACTER, is_one_slip_from

MAX_SHORT_NAME_CHARACTERS = 4  # names such as Tim and Tom often differ by one letter on purpose
MAX_LINES_OF_A_SLIP = 2  # a name that has more lines is meant


def find_slip(counts: Counter[str], cast: Collection[str], library: Collection[str]) -> tuple[str, str] | None:
    """The first mistyped name and the one that was meant. All are name keys, and `counts` has each one's lines."""
    # Two names that are one slip apart become equal when at most one letter is dropped from each.
    by_remainder = defaultdict(list)
    for name in (*cast, *(name for name in counts if name in library or counts[name] > 1)):
        for remainder in _remainders(name):
            by_remainder[remainder].append(name)
    for typed, count in counts.items():
        if typed in cast or typed in library or count > MAX_LINES_OF_A_SLIP:
            continue
        near = [name for remainder in _remainders(typed) for name in by_remainder.get(remainder, ())]
        for meant in sorted(near, key=lambda name: name not in cast):
            is_likelier = (meant in library or count == 1) and not _could_be_two_short_names(typed, meant)
            if is_one_slip_from(typed, meant) and (meant in cast or is_likelier):
                return typed, meant
    return None


def _remainders(name: str) -> list[str]:
    if DISTINCT_BY_ONE_CHARACTER.search(name):
        return []
    return [name, *(name[:index] + name[index + 1 :] for index in range(len(name)))]


def _could_be_two_short_names(typed: str, meant: str) -> bool:
    has_swapped_letters = sorted(typed) == sorted(meant)
    return len(typed) == len(meant) <= MAX_SHORT_NAME_CHARACTERS and not has_swapped_letters
