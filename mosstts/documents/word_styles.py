"""What a Word file's styles and numbering say about a paragraph. python-docx does not follow their inheritance."""

import re
from typing import Any, NamedTuple

from .numbering import numeral, whole_number

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
MAX_INHERITANCE = 12
LIST_LEVELS = 9
MAX_LABEL_CHARACTERS = 100
NUMERAL_STYLES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
# The properties that matter for speech, by their path inside a paragraph's or a run's properties.
PROPERTIES = ("outlineLvl", "numPr/numId", "numPr/ilvl", "vanish", "vertAlign", "pStyle", "rStyle")


def value(element: Any, path: str) -> str | None:
    """The value of the child at a path such as `numPr/numId`. A switch without a value is on."""
    for tag in path.split("/"):
        element = None if element is None else next(element.iterchildren(W + tag), None)
    return None if element is None else element.get(f"{W}val", "on")


def stated_properties(properties: Any) -> dict[str, str]:
    if properties is None:
        return {}
    stated = {path: value(properties, path) for path in PROPERTIES}
    return {path: each for path, each in stated.items() if each is not None}


class Style(NamedTuple):
    name: str  # in lower case. Word stores its own styles' names in English, whatever it shows
    based_on: str | None
    properties: dict[str, str]


class Styles:
    def __init__(self, root: Any) -> None:
        self._styles: dict[str | None, Style] = {}
        for style in root.iterchildren(f"{W}style"):
            properties = stated_properties(style.find(f"{W}rPr")) | stated_properties(style.find(f"{W}pPr"))
            name = (value(style, "name") or "").lower()[:MAX_LABEL_CHARACTERS]
            self._styles[style.get(f"{W}styleId", "")] = Style(name, value(style, "basedOn"), properties)

    def resolve(self, properties: Any) -> tuple[list[str], dict[str, str]]:
        """The names of a paragraph's or a run's style and of those that it is based on, and its properties."""
        resolved = stated_properties(properties)
        style = self._styles.get(resolved.get("pStyle") or resolved.get("rStyle"))
        names: list[str] = []
        while style and len(names) < MAX_INHERITANCE:
            names.append(style.name)
            resolved = style.properties | resolved
            style = self._styles.get(style.based_on)
        return names, resolved


class Level(NamedTuple):
    start: int
    format: str
    pattern: str  # such as "Chapter %1"


class Numbering:
    """Counts the numbered paragraphs, whose numbers are not in their text."""

    def __init__(self, root: Any) -> None:
        self._lists: dict[str, tuple[str | None, dict[int, Level]]] = {}
        self._restarts: dict[tuple[str, int], int] = {}
        self._counts: dict[str | None, dict[int, int]] = {}  # lists of one definition count on together
        if root is None:
            return
        definitions = {each.get(f"{W}abstractNumId"): _levels(each) for each in root.iterchildren(f"{W}abstractNum")}
        for each in root.iterchildren(f"{W}num"):
            list_id, definition = each.get(f"{W}numId"), value(each, "abstractNumId")
            self._lists[list_id] = definition, definitions.get(definition, {}) | _levels(each)
            for override in each.iterchildren(f"{W}lvlOverride"):
                if start := value(override, "startOverride"):
                    self._restarts[list_id, whole_number(override.get(f"{W}ilvl"), 0)] = whole_number(start, 1)

    def next_label(self, list_id: str, depth: int) -> str | None:
        """What stands before the next paragraph of that list: nothing for a bullet, and None outside any list."""
        definition, levels = self._lists.get(list_id, (None, {}))
        if depth not in levels:
            return None
        counts = self._counts.setdefault(definition, {})
        following = counts.get(depth, levels[depth].start - 1) + 1
        counts[depth] = self._restarts.pop((list_id, depth), following)
        for deeper in range(depth + 1, LIST_LEVELS):
            counts.pop(deeper, None)

        def number_at(placeholder: re.Match[str]) -> str:
            at = int(placeholder[1]) - 1
            level = levels.get(at, levels[depth])
            return (
                ""
                if level.format == "none"
                else numeral(counts.get(at, level.start), NUMERAL_STYLES.get(level.format, ""))
            )

        return "" if levels[depth].format == "bullet" else re.sub("%([1-9])", number_at, levels[depth].pattern)


def _levels(definition: Any) -> dict[int, Level]:
    levels = {}
    for level in definition.iter(f"{W}lvl"):
        depth = whole_number(level.get(f"{W}ilvl"), 0)
        pattern = (value(level, "lvlText") or "")[:MAX_LABEL_CHARACTERS]
        if 0 <= depth < LIST_LEVELS:
            levels[depth] = Level(whole_number(value(level, "start"), 1), value(level, "numFmt") or "", pattern)
    return levels
