"""Lists of replacements, which the tidying and the official normalisers are made of."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Search(NamedTuple):
    """A regular expression that would be tried in vain from every character of a long run, in quadratic time."""

    pattern: str
    skip: str  # tried only where the pattern fails. It matches a stretch in which the pattern cannot start either

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        return (found for found in re.finditer(self._either, text) if found["skipped"] is None)

    def replace(self, replacement: str, text: str) -> str:
        return re.sub(self._either, lambda found: found["skipped"] or found.expand(replacement), text)

    @property
    def _either(self) -> str:
        return f"{self.pattern}|(?P<skipped>{self.skip})"


Rules = Sequence[tuple[str | Search, str]]  # regular expressions, each with its replacement


def apply_rules(rules: Rules, text: str) -> str:
    """Apply each rule to the result of the one before."""
    for pattern, replacement in rules:
        text = pattern.replace(replacement, text) if isinstance(pattern, Search) else re.sub(pattern, replacement, text)
    return text
