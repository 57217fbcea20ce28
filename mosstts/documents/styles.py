"""Finds what CSS does to an element that matters for speech: it may hide, raise or move it, or drop its numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import product
from typing import Any

from ..core.errors import require_package
from .elements import Element

MAX_SHEETS = 10  # of a page
MAX_SHEET_CHARACTERS = 1_000_000  # a longer style sheet is ignored
# Only a selector such as `p`, `.proof`, `p.proof` or `#proof` can be matched without knowing the element's place.
SIMPLE_SELECTOR = re.compile(r"[\w-]*(?:[.#][\w-]+)?")
NAME_IN_SELECTOR = re.compile(r"[.#]?[\w-]+")
PROPERTY_NAMES = re.compile("display|visibility|vertical-align|list-style|float|position", re.IGNORECASE)


class Effect(Enum):
    HIDDEN = auto()
    RAISED = auto()
    UNNUMBERED = auto()
    IN_MARGIN = auto()


# Each property's effect, and the value that gives it. Any other value undoes it.
PROPERTIES = {
    "display": (Effect.HIDDEN, "none"),
    "visibility": (Effect.HIDDEN, "hidden"),
    "vertical-align": (Effect.RAISED, "super"),
    "float": (Effect.IN_MARGIN, "right"),
    "position": (Effect.IN_MARGIN, "absolute"),
    "list-style": (Effect.UNNUMBERED, "none"),
    "list-style-type": (Effect.UNNUMBERED, "none"),
}


class Sheet:
    """What a style sheet's rules do."""

    def __init__(self, css: str) -> None:
        self.given: dict[str, set[Effect]] = {}  # by simple selector
        self.undone: dict[str, set[Effect]] = {}  # by each name in the last part of any selector
        if len(css) > MAX_SHEET_CHARACTERS or not PROPERTY_NAMES.search(css):
            return
        tinycss2 = _tinycss2()
        for rule in tinycss2.parse_stylesheet(_without_long_numbers(css)):
            if rule.type == "qualified-rule":
                self._add_rule(rule, is_conditional=False)
            elif rule.type == "at-rule" and rule.content:
                for inner_rule in tinycss2.parse_rule_list(rule.content):
                    if inner_rule.type == "qualified-rule":
                        self._add_rule(inner_rule, is_conditional=True)

    def _add_rule(self, rule: Any, is_conditional: bool) -> None:
        given, undone = _effects_of(rule.content)
        for selector in _selectors(rule.prelude):
            if not is_conditional and SIMPLE_SELECTOR.fullmatch(selector):
                self.given.setdefault(selector, set()).update(given)
            names = NAME_IN_SELECTOR.findall(re.split("[ >+~]", selector)[-1])
            for name in [name for name in names if name[0] in ".#"] or names:
                self.undone.setdefault(name, set()).update(undone)


def effects_on(element: Element, sheets: Sequence[Sheet]) -> set[Effect]:
    """An effect counts only if no rule may undo it, so that no visible word is lost."""
    effects: set[Effect] = set()
    names = [f".{name}" for name in element.get("class").split()] + [f"#{element.get('id')}"]
    for sheet, name in product(sheets, names):
        effects.update(sheet.given.get(name, ()), sheet.given.get(element.tag + name, ()))
    if not effects:
        names.append(element.tag)
        effects.update(*(sheet.given.get(element.tag, ()) for sheet in sheets))
    if effects:
        effects.difference_update(*(sheet.undone.get(name, ()) for sheet, name in product(sheets, names)))
    style = element.get("style")
    if style and PROPERTY_NAMES.search(style):
        given, undone = _inline_effects(style[:MAX_SHEET_CHARACTERS])
        effects = (effects - undone) | given
    return effects


@lru_cache(maxsize=64)
def _inline_effects(style: str) -> tuple[frozenset[Effect], frozenset[Effect]]:
    return _effects_of(_without_long_numbers(style))


def _effects_of(declarations: Any) -> tuple[frozenset[Effect], frozenset[Effect]]:
    """The effects that the declarations give, and those that they undo."""
    given, undone = set(), set()
    for declaration in _tinycss2().parse_declaration_list(declarations):
        if declaration.type == "declaration" and declaration.lower_name in PROPERTIES:
            effect, value = PROPERTIES[declaration.lower_name]
            if any(token.type == "ident" and token.lower_value == value for token in declaration.value):
                given.add(effect)
            else:
                undone.add(effect)
    return frozenset(given), frozenset(undone - given)


def _selectors(tokens: Iterable[Any]) -> Iterator[str]:
    """A rule's selectors, with `?` for each part in brackets."""
    pieces = []
    for token in tokens:
        if token.type in ("ident", "literal", "hash"):
            pieces.append("#" * (token.type == "hash") + token.value)
        elif token.type != "comment":
            pieces.append(" " if token.type == "whitespace" else "?")
    return filter(None, map(str.strip, "".join(pieces).split(",")))


def _without_long_numbers(css: str) -> str:
    """tinycss2 turns each number into an integer, which Python refuses to do for thousands of digits."""
    return re.sub(r"\d{100,}", "0", css)


def _tinycss2() -> Any:
    return require_package("tinycss2", "tinycss2", "Reading HTML")
