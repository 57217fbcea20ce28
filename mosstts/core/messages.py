"""The text of errors and warnings, which knows the inputs that it names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any


@dataclass(frozen=True)
class Field:
    """An input that a message names. Its id is the node's input, which is also how `str` spells it."""

    id: str


class Message(str):
    """A string whose inputs each front end can spell in its own way.

        Message("{max_new_tokens} is {count}. Raise it.", count=3)

    A placeholder without a value is a field. The template is always a literal of ours, and users' text goes in as a
    value, so it is never taken for a field. A value may be a `Field` or another `Message`.
    """

    parts: tuple[str | Field, ...]

    def __new__(cls, template: str, /, **values: Any) -> Message:
        parts: list[str | Field] = []
        for literal, name, format_spec, conversion in Formatter().parse(template):
            parts.append(literal)
            if name is not None:
                parts += _parts_of(values.get(name, Field(name)), format_spec or "", conversion)
        return cls.from_parts(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        """`copy` and `pickle` would otherwise read the finished text as a template."""
        return Message.from_parts, (self.parts,)

    @classmethod
    def from_parts(cls, parts: Iterable[str | Field]) -> Message:
        parts = tuple(parts)
        message = super().__new__(cls, _spell(parts, {}))
        message.parts = parts
        return message

    @classmethod
    def of(cls, text: str) -> Message:
        """`text` as a message. A plain string has no fields."""
        if isinstance(text, Message):
            return text
        return cls.from_parts([text])

    @property
    def field(self) -> str | None:
        """The first input that the message names, which is the one that it is about."""
        for part in self.parts:
            if isinstance(part, Field):
                return part.id
        return None

    def spelled(self, names: Mapping[str, str]) -> str:
        """The text with a front end's names for its fields."""
        return _spell(self.parts, names)


def _parts_of(value: Any, format_spec: str, conversion: str | None) -> tuple[str | Field, ...]:
    """What a placeholder's value adds to a message."""
    if isinstance(value, Field):
        return (value,)
    if isinstance(value, Message) and conversion is None:
        return value.parts
    return (format(Formatter().convert_field(value, conversion), format_spec),)


def _spell(parts: Iterable[str | Field], names: Mapping[str, str]) -> str:
    return "".join(names.get(part.id, part.id) if isinstance(part, Field) else part for part in parts)
