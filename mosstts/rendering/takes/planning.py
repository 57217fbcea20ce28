"""Cuts a text into segments that suit the model, and chooses the pauses between them.

Lengths are in seconds. Cuts and the shares of a duration are computed in frames, because seconds would round
differently and so change the keys of stored takes.
"""

import re
from dataclasses import replace

from ...core.types import SPEED_RANGE, Request, to_request_frames
from ...documents.chapter import Chapter
from ...engine.base import Engine
from ...text import delivery, dialogue, split
from ...text.headings import MAX_HEADING_CHARACTERS, read_heading
from ...text.numbers.speller import NumberSpeller
from ...text.spoken import Pronunciations, around_pauses, has_words, spoken
from . import merging
from .duration import frames_at_pace, stepped_paces
from .segments import NARRATOR, QUOTES, Passage, Segment, Speaker

# Seconds of silence after a segment, by where the text was cut.
WORD_PAUSE = 0.06
CLAUSE_PAUSE = 0.2
SENTENCE_PAUSE = 0.35
LINE_PAUSE = 0.45
PARAGRAPH_PAUSE = 0.7
SCENE_PAUSE = 1.5
CLOSING_PAUSE = 0.1

PACE_RANGE = (0.5, 1.5)  # the durations that the makers allow, as multiples of the text's own
MIN_SEGMENT_FRAMES = 10  # a low max_new_tokens cuts a text no finer than this
STEP_HEADROOM = 1.6  # a segment fits into max_new_tokens even if its take runs this much longer than expected
CLOSING_QUOTES = "\"'”’“»«」』"
SCENE_BREAK_MARKS = "*#-_~=·• \t\r\n"
BLANK_LINE_AT_END = re.compile(r"\n\s*\n\s*$")


class Plan:
    """The segments of a text, in order."""

    def __init__(
        self,
        engine: Engine,
        request: Request,
        pronunciations: Pronunciations,
        speed: float = 1.0,
        with_quotes: bool = False,
        numbers: NumberSpeller | None = None,
    ) -> None:
        """`with_quotes` gives the narrator's quoted speech to the speaker `QUOTES`."""
        self.segments: list[Segment] = []
        self.released_segments: list[Segment] = []  # of a dialogue, if version 0.1.0 joined its turns otherwise
        self.opening_pause = 0.0  # seconds of silence before the first segment
        self.left_out: list[str] = []  # the pieces of the text that have no words
        self._speed = speed
        self._with_quotes = with_quotes
        self._model = engine.info
        self._pronunciations = pronunciations
        self._numbers = numbers
        self._as_dialogue = request.task == "dialogue" and request.normalize
        self._max_frames = max_segment_frames(engine, request)

    @property
    def seconds(self) -> float:
        """How long the text should take, with its pauses."""
        return self.opening_pause + sum(
            segment.seconds / segment.speed + _paced_pause(segment) for segment in self.segments
        )

    def expected_seconds(self, words: str) -> float:
        """How long some of the user's words should take."""
        return self._expected_frames(words) / self._model.frame_rate

    def pause_after(self, segment: Segment) -> float:
        """The seconds of silence to put after a segment. The last gets little, unless the user asked for more."""
        if segment is self.segments[-1] and not segment.has_marked_pause:
            return CLOSING_PAUSE / segment.speed
        return _paced_pause(segment)

    def free_pause_after(self, segment: Segment) -> float:
        """The pause after a segment if its length is ours to change, or else 0."""
        if segment.has_marked_pause or segment is self.segments[-1]:
            return 0.0
        return segment.pause

    def add(self, text: str, speaker: Speaker = NARRATOR, chapter: Chapter | None = None) -> None:
        """Adds a text. No segment spans two paragraphs, so editing one leaves the others' segments as they were."""
        for paragraph in delivery.paragraphs(text, self._with_quotes and speaker == NARRATOR):
            count_before = len(self.segments)
            for run in paragraph.runs:
                self._add_run(run, QUOTES if run.is_quote else speaker, chapter)
            self._lengthen_pause(_pause_after_paragraph(paragraph.text))
            if speaker == NARRATOR and len(self.segments) == count_before + 1 and _is_title(paragraph.text):
                self.segments[-1] = replace(self.segments[-1], is_title=True)

    def add_dialogue(self, script: str, merge_turns: bool) -> None:
        """Adds a script with [S1] tags. With `merge_turns`, neighbouring turns share a take, so that they flow."""
        for speaker, words in dialogue.numbered_turns(script):
            self.add(words, speaker)
        if merge_turns:
            self._merge_turns()

    def aim_at_total(self, request_frames: int) -> None:
        """Gives each segment a duration target, so that the whole lasts as long as `Request.frames` says."""
        self.released_segments = []  # they would lack their targets
        self.segments = [replace(segment, speed=1.0) for segment in self.segments]
        spoken_frames = request_frames - to_request_frames(self.opening_pause)
        if len(self.segments) == 1:
            self._share_duration(spoken_frames)
            return
        pace = self._pace_for(spoken_frames)
        paces = stepped_paces(pace)
        for index, segment in enumerate(self.segments):
            target, *others = (frames_at_pace(segment, step) for step in paces)
            share = frames_at_pace(segment, pace)
            self.segments[index] = replace(
                segment, target_frames=target, other_targets=tuple(others), share_frames=share
            )

    @property
    def speech_seconds(self) -> float:
        """How long the text should take without the pause after it."""
        return self.seconds - self.segments[-1].pause

    def aim_at_cue(self, seconds: float) -> None:
        """Gives each segment a duration target, so that the speech fills a cue as far as `PACE_RANGE` allows."""
        natural_frames = to_request_frames(self.speech_seconds)
        min_frames = PACE_RANGE[0] * natural_frames
        max_frames = PACE_RANGE[1] * natural_frames
        self._share_duration(max(min_frames, min(to_request_frames(seconds), max_frames)))

    def _share_duration(self, request_frames: float) -> None:
        """Shares what the pauses leave of the duration among the segments, in proportion to their texts."""
        pace = self._pace_for(request_frames)
        self.segments = [replace(segment, target_frames=frames_at_pace(segment, pace)) for segment in self.segments]

    def _pace_for(self, request_frames: float) -> float:
        """How many times its own length the speech must last to fill what the pauses leave of the duration."""
        pauses = [segment.pause for segment in self.segments]
        if not self.segments[-1].has_marked_pause:
            pauses.pop()
        speech_frames = request_frames - to_request_frames(sum(pauses))
        return speech_frames / sum(segment.frames for segment in self.segments)

    def _spoken(self, words: str) -> str:
        return spoken(words, self._pronunciations, self._as_dialogue, self._numbers, self._model.tags)

    def _unspelled(self, words: str, text: str) -> str:
        if self._numbers is None or self._numbers.mode != "auto" or text == words.strip():
            return ""
        unspelled = spoken(words, self._pronunciations, self._as_dialogue, tags=self._model.tags)
        return "" if unspelled == text else unspelled

    def _expected_frames(self, words: str) -> float:
        return self._model.expected_frames(self._spoken(words))

    def _add_run(self, run: delivery.Run, speaker: Speaker, chapter: Chapter | None) -> None:
        slowest, fastest = SPEED_RANGE
        speed = max(slowest, min(self._speed * run.speed, fastest))
        for stretch, marked_seconds in around_pauses(run.text):
            self._add_stretch(stretch, speaker, chapter, speed)
            if marked_seconds is not None:
                self._add_marked_pause(marked_seconds)

    def _add_stretch(self, stretch: str, speaker: Speaker, chapter: Chapter | None, speed: float) -> None:
        for words in self._model.tags.recut(split.split(stretch, self._expected_frames, self._max_frames)):
            text = self._spoken(words)
            frames = self._model.expected_frames(text)
            if has_words(text) and frames:
                passage = Passage(speaker, words, text, frames, self._unspelled(words, text))
                pause = _pause_after_words(words)
                self.segments.append(Segment((passage,), self._model.frame_rate, pause, chapter=chapter, speed=speed))
            elif words.strip(SCENE_BREAK_MARKS):
                self.left_out.append(f"no words: {words}")

    def _lengthen_pause(self, seconds: float) -> None:
        """Makes the last pause at least this long, unless the user chose its length."""
        if not self.segments or self.segments[-1].has_marked_pause:
            return
        last = self.segments[-1]
        self.segments[-1] = replace(last, pause=max(seconds, last.pause))

    def _add_marked_pause(self, seconds: float) -> None:
        """A marked pause replaces the one that the punctuation gave, and adds to a marked one before it."""
        if not self.segments:
            self.opening_pause += seconds
            return
        last = self.segments[-1]
        if last.has_marked_pause:
            seconds += last.pause
        self.segments[-1] = replace(last, pause=seconds, has_marked_pause=True)

    def _merge_turns(self) -> None:
        turns = self.segments
        joints = [index for index in range(1, len(turns)) if _may_flow_on(turns[index - 1], turns[index])]
        self.segments = merging.merged(turns, merging.in_order_of_words(turns, joints), self._max_frames)
        # In reading order, one longer turn would move every later cut.
        released = merging.merged(turns, joints, self._max_frames)
        if [each.passages for each in released] != [each.passages for each in self.segments]:
            self.released_segments = released


def max_segment_frames(engine: Engine, request: Request) -> float:
    """The length that suits the model, or less if `max_new_tokens` would cut that off."""
    affordable_frames = (request.max_new_tokens - engine.extra_steps) / STEP_HEADROOM
    return max(MIN_SEGMENT_FRAMES, min(engine.info.segment_frames, affordable_frames))


def _is_title(paragraph: str) -> bool:
    line = paragraph.strip()
    if len(line) > MAX_HEADING_CHARACTERS or not BLANK_LINE_AT_END.search(paragraph):
        return False
    return line[-1].isalnum() or read_heading(line) is not None


def _may_flow_on(first: Segment, second: Segment) -> bool:
    return not first.has_marked_pause and first.pause < SCENE_PAUSE and first.speed == second.speed


def _paced_pause(segment: Segment) -> float:
    """The pause after a segment follows its speed, unless the user chose its length."""
    return segment.pause if segment.has_marked_pause else segment.pause / segment.speed


def _pause_after_words(words: str) -> float:
    if split.ends_sentence(words):
        return SENTENCE_PAUSE
    # The pattern of a clause's end needs a word after the mark.
    if split.CLAUSE_END.match(words.rstrip().rstrip(CLOSING_QUOTES)[-1:] + " x"):
        return CLAUSE_PAUSE
    return WORD_PAUSE


def _pause_after_paragraph(paragraph: str) -> float:
    if not BLANK_LINE_AT_END.search(paragraph):
        return LINE_PAUSE
    is_scene_break = paragraph.strip() and not has_words(paragraph)  # such as * * *
    return SCENE_PAUSE if is_scene_break else PARAGRAPH_PAUSE
