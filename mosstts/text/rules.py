"""Lists of replacements, which the tidying and the official normalisers are made of."""

import re
from collections.abc import Sequence

Rules = Sequence[tuple[str, str]]  # regular expressions, each with its replacement


def apply_rules(rules: Rules, text: str) -> str:
    """Apply each rule to the result of the one before."""
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text
