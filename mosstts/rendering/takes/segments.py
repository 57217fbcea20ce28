"""A segment is the piece of a text that one take speaks."""

from dataclasses import dataclass

from ...core.types import from_request_frames
from ...documents.chapter import Chapter
from ...text import script

# Who speaks: a character's name, or a speaker's number in a dialogue. Each speaker keeps one voice.
Speaker = str | int
NARRATOR = ""  # the speaker of a text that names none
QUOTES = "“”"  # the speaker of the narrator's quoted speech. No character can have this name


@dataclass(frozen=True)
class Passage:
    """Words that one speaker says without a break."""

    speaker: Speaker
    words: str  # as the user wrote them
    text: str  # as the model reads them
    frames: float  # how many of the model's frames they should take
    unspelled_text: str = ""  # as version 0.1.0 read them, if `numbers` at auto has changed the text


@dataclass(frozen=True, eq=False)
class Segment:
    """What one take speaks. It has several passages only on a model that speaks dialogue.

    Segments compare by identity, because a text may hold the same words twice.
    """

    passages: tuple[Passage, ...]
    frame_rate: float  # the model's
    pause: float = 0.0  # seconds of silence after it
    has_marked_pause: bool = False  # the user asked for that pause, as in [pause 2s]
    target_frames: int | None = None  # the duration to ask for, as `Request.frames`
    other_targets: tuple[int, ...] = ()  # a stored take that was asked for one of these durations serves as well
    share_frames: int | None = None  # its exact share of the whole text's duration, which the target only comes near
    chapter: Chapter | None = None
    speed: float = 1.0  # at which its take is played. The model is never told, so a take serves every speed
    is_only_anchor: bool = False  # its take sets a made-up voice, and is no part of the result
    is_title: bool = False  # a short paragraph of the narrator's that has no punctuation at its end

    @property
    def speaker(self) -> Speaker:
        """Who speaks first."""
        return self.passages[0].speaker

    @property
    def speaker_label(self) -> str:
        """Who speaks, as lists show it."""
        speakers = dict.fromkeys(passage.speaker for passage in self.passages)
        return ", ".join(map(_label, speakers))

    @property
    def words(self) -> str:
        """The user's words, on one line."""
        joined = " ".join(passage.words for passage in self.passages)
        return " ".join(joined.split())

    @property
    def text(self) -> str:
        """What the model reads, without a dialogue's tags."""
        return " ".join(passage.text for passage in self.passages)

    @property
    def frames(self) -> float:
        """How many of the model's frames its text should take."""
        return sum(passage.frames for passage in self.passages)

    @property
    def seconds(self) -> float:
        """How long its text should take."""
        return self.frames / self.frame_rate

    @property
    def aimed_seconds(self) -> float:
        """The duration that the model is asked for, or else the text's own."""
        if self.target_frames is None:
            return self.seconds
        return from_request_frames(self.target_frames)


def _label(speaker: Speaker) -> str:
    if isinstance(speaker, int):
        return f"S{speaker}"
    if speaker == QUOTES:
        return "Quotes"
    return speaker or script.NARRATOR
