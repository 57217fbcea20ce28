"""Turns a text into segments that suit the model, and the pauses between them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...core.types import FRAMES_PER_SECOND, MAX_TOKENS, Request
from ...engine.base import Engine
from ...text import dialogue, split
from ...text.spoken import Pronunciations, around_pauses, has_words, spoken

# Seconds of silence after a segment, by where the text was cut.
WORD_PAUSE, CLAUSE_PAUSE, SENTENCE_PAUSE, LINE_PAUSE, PARAGRAPH_PAUSE, SCENE_PAUSE = 0.06, 0.2, 0.35, 0.45, 0.7, 1.5
SHORTEST_LIMIT = 10  # frames
HEADROOM = 1.6  # under a low max_new_tokens, for a take that runs longer than expected


@dataclass(frozen=True)
class Turn:
    role: str | int  # a character's name, or a dialogue's speaker. Each role keeps one voice
    words: str  # the user's own
    text: str  # what the model reads
    frames: float  # expected


@dataclass(frozen=True)
class Segment:
    """One take. It has several turns only for a model that speaks dialogue."""

    turns: tuple[Turn, ...]
    pause: float = 0.0  # after it
    marked: bool = False  # the user asked for that pause
    target: int | None = None  # the frames to ask the model for

    @property
    def frames(self) -> float:
        return sum(turn.frames for turn in self.turns)

    @property
    def words(self) -> str:
        return " ".join(" ".join(turn.words for turn in self.turns).split())


class Plan:
    def __init__(self, engine: Engine, request: Request, pronunciations: Pronunciations) -> None:
        self.segments: list[Segment] = []
        self.opening_pause = 0.0
        self._model, self._pronunciations = engine.info, pronunciations
        self._as_dialogue = request.task == "dialogue" and request.normalize
        room = (request.max_new_tokens - engine.extra_steps) / HEADROOM
        self._limit = max(SHORTEST_LIMIT, min(engine.info.segment_frames, room))

    @property
    def seconds(self) -> float:
        return self.opening_pause + sum(s.frames / FRAMES_PER_SECOND + s.pause for s in self.segments)

    def spoken(self, words: str) -> str:
        return spoken(words, self._pronunciations, self._as_dialogue)

    def expected_frames(self, words: str) -> float:
        return self._model.expected_frames(self.spoken(words))

    def add(self, text: str, role: str | int = "") -> None:
        """No segment spans two paragraphs, so editing one leaves the others' segments as they were."""
        for stretch, seconds in around_pauses(text):
            for paragraph in split.paragraphs(stretch):
                for piece in split.split(paragraph, self.expected_frames, self._limit):
                    self._add_piece(piece, role)
                if re.search(r"\n\s*\n\s*$", paragraph):
                    self._pause(PARAGRAPH_PAUSE if has_words(paragraph) or not paragraph.strip() else SCENE_PAUSE)
                else:
                    self._pause(LINE_PAUSE)
            if seconds is not None:
                self._mark_pause(seconds)

    def add_dialogue(self, script: str, together: bool) -> None:
        """With `together`, neighbouring turns share a take, which is what makes a conversation flow."""
        for speaker, words in dialogue.numbered_turns(script):
            self.add(words, speaker)
        if together:
            self.segments = list(self._merged())

    def _add_piece(self, words: str, role: str | int) -> None:
        text = self.spoken(words)
        if has_words(text) and (frames := self._model.expected_frames(text)):
            is_clause = split.CLAUSE_END.match(words.rstrip()[-1:] + " x")
            pause = SENTENCE_PAUSE if split.ends_sentence(words) else CLAUSE_PAUSE if is_clause else WORD_PAUSE
            self.segments.append(Segment((Turn(role, words, text, frames),), pause))

    def _pause(self, seconds: float) -> None:
        if self.segments and not self.segments[-1].marked:
            self.segments[-1] = replace(self.segments[-1], pause=max(seconds, self.segments[-1].pause))

    def _mark_pause(self, seconds: float) -> None:
        if not self.segments:
            self.opening_pause += seconds
            return
        last = self.segments[-1]
        self.segments[-1] = replace(last, pause=seconds + last.pause * last.marked, marked=True)

    def _merged(self) -> Iterator[Segment]:
        current = None
        for segment in self.segments:
            if current is None:
                current = segment
            elif current.marked or current.pause >= SCENE_PAUSE or current.frames + segment.frames > self._limit:
                yield current
                current = segment
            else:
                current = replace(segment, turns=current.turns + segment.turns)
        if current is not None:
            yield current


def share_duration(segments: Sequence[Segment], frames: float) -> list[Segment]:
    """What the pauses leave of `frames` goes to the segments, in proportion to their texts."""
    pauses = sum(s.pause for s in segments if s.marked or s is not segments[-1]) * FRAMES_PER_SECOND
    pace = (frames - pauses) / sum(segment.frames for segment in segments)
    return [replace(s, target=min(MAX_TOKENS, max(1, round(s.frames * pace)))) for s in segments]
