"""Writes a MathML formula on one line."""

import re

from .elements import UNSEEN_TAGS, Element

SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
NOT_WORDS = re.compile(r"[\\^_{}]|not available")  # TeX, or a converter's placeholder
INVISIBLE_OPERATORS = str.maketrans(dict.fromkeys("\u2061\u2062\u2063\u2064", " "))


def formula_text(math: Element) -> str:
    """The words that the formula gives for itself, or else its symbols."""
    words = math.get("alttext")
    if words.strip() and not NOT_WORDS.search(words):
        return words
    return _symbols(math).translate(INVISIBLE_OPERATORS)


def _symbols(node: Element | str) -> str:
    if isinstance(node, str):
        return node.strip()
    if node.tag in UNSEEN_TAGS:
        return ""
    parts = [part for part in map(_symbols, node.children) if part]
    if node.tag == "mfrac":
        return "/".join(map(_as_one_term, parts))
    if node.tag in ("msup", "msubsup") and len(parts) > 1:
        *base, power = parts
        raised = power.translate(SUPERSCRIPTS) if power.isdigit() else f"^{_as_one_term(power)}"
        return " ".join(base) + raised
    if node.tag == "mroot" and len(parts) == 2:
        return f"{parts[1].translate(SUPERSCRIPTS)}√{_as_one_term(parts[0])}"
    if node.tag == "msqrt":
        return f"√{_as_one_term(' '.join(parts))}"
    return " ".join(parts)


def _as_one_term(symbols: str) -> str:
    return symbols if symbols.isalnum() else f"({symbols})"
