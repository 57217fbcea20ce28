"""Reads a script of named lines, as plays, screenplays and podcasts are written."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from ..core.errors import InputError
from ..core.messages import Message
from .delivery import is_mark, without_marks
from .names import DIRECTION, name_key
from .omissions import Omission
from .screenplay import FORCING_MARKS, TITLE_PAGE_KEY, unspoken_kind
from .script_layout import CLOCK, Layout, Row
from .script_rows import script_rows
from .slips import find_slip
from .split import CJK, ends_sentence
from .spoken import has_words
from .tags import NO_TAGS, Tags

NARRATOR = "Narrator"
SQUARE_DIRECTION = re.compile(r"\[[^\[\]]*\]|【[^【】]*】|［[^［］]*］")
TIME_MARK = re.compile(rf"[\[(]{CLOCK}[\])]")
# The labels under which radio plays and podcasts give their sounds, as name keys.
SOUND_LABEL = re.compile(
    r"(?:(?:intro|outro|theme|background) )?music(?: cue| in| out| up)?|s?fx|f/x|sound(?: effects?| cue| fx)?|bgm"
    r"|ambi[ae]nce|atmos|grams|foley|jingle|sting|音效|音乐|背景音乐|効果音"
)
MAX_CHARACTERS = 5000  # who speak
WRAPPED_COLUMNS = range(40, 121)  # the widths at which texts are wrapped
MIN_WRAPPED_SHARE = 0.8  # of the width, that a line and the next word fill if the line was wrapped


@dataclass(frozen=True)
class Line:
    """What one speaker says without a break."""

    number: int  # of the file's line on which it starts
    name: str  # as it was first spelt
    words: str  # without stage directions; it may be nothing but a pause mark or a speed mark


@dataclass
class Script:
    lines: list[Line] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    unnamed_lines: list[int] = field(default_factory=list)  # the numbers of those that fell to the narrator


@dataclass
class _Speech:
    """A row and the rows on which it goes on."""

    name: str | None
    last_row: Row
    number: int
    texts: list[str]


def read_script(script: str, cast: Collection[str] = (), library: Collection[str] = ()) -> list[Line]:
    """The lines that are spoken."""
    return parse_script(script, cast, library).lines


def parse_script(
    script: str, cast: Collection[str] = (), library: Collection[str] = (), tags: Tags = NO_TAGS
) -> Script:
    """What is spoken and what is left out. `cast` and `library` are the names that have a voice.

    The model's `tags` stay in the lines, where other words in brackets are stage directions.
    """
    result = Script()
    spellings = {name_key(name): name for name in (NARRATOR, *library, *cast)}
    has_voice = set(spellings)
    rows = script_rows(script, result.left_out)
    for speech in _SpeechReader(rows, has_voice, result.left_out, tags).speeches():
        key = name_key(speech.name or NARRATOR)
        text = re.sub(f"(?<=[{CJK}])\n(?=[{CJK}])", "", "\n".join(speech.texts)).replace("\n", " ")
        if SOUND_LABEL.fullmatch(key) and key not in has_voice:
            result.left_out.append(Omission("sound cue", speech.number, f"{speech.name}: {text}"))
            continue
        # Round brackets in the narrator's prose are asides, unless they fill the line.
        is_prose = not speech.name and not DIRECTION.fullmatch(text.strip("*_"))
        # A tag that nobody says, such as [music] on a line of its own, is a direction.
        kept = tags if speech.name or _is_speech(text) else NO_TAGS
        direction = SQUARE_DIRECTION if is_prose else DIRECTION
        words = _without_directions(text, direction, kept, speech.number, result.left_out)
        if has_words(words):
            result.lines.append(Line(speech.number, spellings.setdefault(key, speech.name or NARRATOR), words))
        if not speech.name and has_words(without_marks(words)):
            result.unnamed_lines.append(speech.number)
    result.left_out.sort(key=lambda omission: omission.line)
    _check_names(result.lines, set(map(name_key, cast)), set(map(name_key, library)), spellings)
    return result


class _SpeechReader:
    """Gives each row to its speaker, and joins the rows that were wrapped."""

    def __init__(self, rows: list[Row], known: Collection[str], left_out: list[Omission], tags: Tags) -> None:
        self._rows = rows
        self._known = known
        self._left_out = left_out
        self._layout = Layout(rows, known, tags)
        self._width = _wrapping_width(rows)
        self._speeches: list[_Speech] = []
        self._open: _Speech | None = None  # the speech that the next row may go on with
        self._announced: str | None = None  # a name on a line of its own speaks to the end of the next paragraph
        self._has_spoken = False  # since that name
        self._last_speaker: str | None = None

    def speeches(self) -> list[_Speech]:
        for index in range(self._skip_title_page(), len(self._rows)):
            row = self._rows[index]
            turn = self._layout.turn(index)
            if not row.text:
                self._end_paragraph()
            elif turn and not self._is_mid_sentence(turn[0]):
                self._start_turn(row, *turn)
            elif kind := self._unspoken_kind(row):
                self._leave_out(kind, row)
            else:
                self._add_unnamed(row)
        return self._speeches

    def _skip_title_page(self) -> int:
        """The index of the first row after a screenplay's title page."""
        first = next((index for index, row in enumerate(self._rows) if row.text), 0)
        if not self._layout.is_screenplay or not TITLE_PAGE_KEY.match(self._rows[first].text):
            return first
        end = first
        while end < len(self._rows) and self._rows[end].text and not self._layout.turn(end):
            end += 1
        text = " ".join(row.text for row in self._rows[first:end])
        self._left_out.append(Omission("title page", self._rows[first].number, text))
        return end

    def _end_paragraph(self) -> None:
        self._open = None
        if self._has_spoken:
            self._announced = None

    def _start_turn(self, row: Row, name: str, words: str) -> None:
        self._has_spoken = _is_speech(words)
        self._announced = None if self._has_spoken else name
        self._start_speech(name, row, words)

    def _start_speech(self, name: str | None, row: Row, words: str) -> None:
        speech = _Speech(name, row, row.number, [words])
        if words:
            self._speeches.append(speech)
        self._open = speech if _is_speech(words) else None
        if self._open is not None:
            self._last_speaker = name

    def _unspoken_kind(self, row: Row) -> str | None:
        if self._layout.is_screenplay:
            return unspoken_kind(row.text, is_in_speech=self._announced is not None)
        kind = unspoken_kind(row.text, is_in_speech=True) if self._layout.has_scenes else None
        return kind if row.text.isupper() else None

    def _leave_out(self, kind: str, row: Row) -> None:
        if has_words(row.text):
            self._left_out.append(Omission(kind, row.number, row.text))
        if kind != "page mark":
            self._open = None
            self._announced = None

    def _add_unnamed(self, row: Row) -> None:
        text = FORCING_MARKS.sub("", row.text) if self._layout.is_screenplay else row.text
        if self._open is not None and self._goes_on(self._open, row):
            self._open.texts.append(text)
            self._open.last_row = row
            return
        if self._announced and self._has_spoken and self._is_action(row):
            self._announced = None
        self._has_spoken = self._has_spoken or _is_speech(text)
        self._start_speech(self._announced or self._interrupted_speaker(text), row, text)

    def _interrupted_speaker(self, text: str) -> str | None:
        """A play goes on with a speech after an entrance, as in "[Enter Tom.] There he is!", and repeats no name."""
        goes_on = self._layout.is_play and SQUARE_DIRECTION.match(text) and _is_speech(text)
        return self._last_speaker if goes_on else None

    def _is_action(self, row: Row) -> bool:
        """A printed screenplay indents its speech, and goes back to the margin for what happens."""
        is_indented = self._open is not None and self._open.last_row.indent > row.indent + 2
        return self._layout.is_screenplay and is_indented

    def _is_mid_sentence(self, name: str) -> bool:
        """Whether a word before a colon merely opens a wrapped line, as in "Ann: I know one / thing: it rains"."""
        if self._open is None or name_key(name) in self._known or ends_sentence(self._open.last_row.text):
            return False
        return name[0].islower() and not (self._open.name or NARRATOR)[0].islower()

    def _goes_on(self, speech: _Speech, row: Row) -> bool:
        """Whether a row without a name belongs to the speech right above it."""
        above = speech.last_row
        if not _is_speech(row.text) or self._is_action(row):
            return bool(speech.name) and self._layout.is_play
        if speech.name and not self._announced and (self._layout.is_play or row.indent > above.indent):
            return True
        is_hanging = speech.name and row.indent == above.indent > 0 and len(speech.texts) > 1
        filled = above.indent + len(above.text) + 1 + len(row.text.split(maxsplit=1)[0])
        is_full = self._width is not None and filled > MIN_WRAPPED_SHARE * self._width
        if is_hanging or (is_full and self._layout.has_turns_apart):
            return True
        ending = DIRECTION.sub("", speech.texts[-1]).rstrip("*_ ")
        if ends_sentence(ending):
            return False
        is_in_screenplay_speech = self._layout.is_screenplay and bool(self._announced)
        return is_full or is_in_screenplay_speech or row.text[0].islower() or ending.endswith((",", ";", "，", "、"))


def _wrapping_width(rows: list[Row]) -> int | None:
    """The column at which the script may have been wrapped. A few rows are longer, such as a joined direction."""
    lengths = sorted(row.indent + len(row.text) for row in rows if row.text)
    width = lengths[len(lengths) * 9 // 10] if lengths else 0
    return width if width in WRAPPED_COLUMNS else None


def _is_speech(text: str) -> bool:
    return has_words(DIRECTION.sub("", text))


def _without_directions(
    words: str, direction: re.Pattern[str], tags: Tags, number: int, left_out: list[Omission]
) -> str:
    def space_unless_mark(match: re.Match[str]) -> str:
        if is_mark(match[0]) or match[0] in tags:
            return match[0]
        if has_words(match[0]) and not TIME_MARK.fullmatch(match[0]):
            left_out.append(Omission(_kind_of_direction(match[0]), number, match[0]))
        return " "

    words = " ".join(direction.sub(space_unless_mark, words).split())
    words = re.sub(r"(?<=\w[.!?]) \.(?= \w|$)", "", words)  # a direction's own stop, as in "Go! [He goes]."
    return re.sub(r" (?=[,.](?: |$))", "", words)  # the space that a direction left before a comma or a full stop


def _kind_of_direction(bracketed: str) -> str:
    label = re.split("[:：]", bracketed[1:-1], maxsplit=1)[0]
    return "sound cue" if SOUND_LABEL.fullmatch(name_key(label)) else "direction"


def _check_names(lines: list[Line], cast: set[str], library: set[str], spellings: dict[str, str]) -> None:
    counts = Counter(name_key(line.name) for line in lines)
    if len(counts) > MAX_CHARACTERS:
        template = "{script} has {count:,} characters who speak, and the limit is {limit:,}. Render it in parts."
        raise InputError(Message(template, count=len(counts), limit=MAX_CHARACTERS))
    slip = find_slip(counts, cast, library)
    if slip is None:
        return
    typed, meant = slip
    raise InputError(
        Message(
            "{script}, line {number}: {typed} looks like a slip for {meant}. Correct it, or give {typed} a "
            "voice in the cast or the library.",
            number=next(line.number for line in lines if name_key(line.name) == typed),
            typed=spellings[typed],
            meant=spellings[meant],
        )
    )
