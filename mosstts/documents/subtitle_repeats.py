"""Finds the words that subtitles show several times although they are said once."""

from dataclasses import dataclass, replace
from itertools import pairwise

from .subtitle_formats import Event

TOUCHING_SECONDS = 0.06
# Nobody says a text in less time than these allow, so such a cue is a frame of an effect.
MIN_SAID_SECONDS = 0.25
MAX_CHARACTERS_A_SECOND = 40
MIN_ROLLING_SHARE = 0.25  # of the cues restate the one before in a file of rolling captions
MAX_ROLLING_LINES = 4
MIN_STAGGERED_CUES = 4
MIN_STAGGERED_SHARE = 0.75


@dataclass(frozen=True)
class Caption:
    """An event and its lines without markup."""

    event: Event
    lines: tuple[str, ...]

    @property
    def is_too_short_to_say(self) -> bool:
        needed = max(MIN_SAID_SECONDS, sum(map(len, self.lines)) / MAX_CHARACTERS_A_SECOND)
        return self.event.end - self.event.start < needed

    def until(self, end: float) -> "Caption":
        return replace(self, event=replace(self.event, end=end))


def said_once(captions: list[Caption]) -> list[Caption]:
    """The captions, which are in the order of their starts, with only the words that are new in each."""
    return _unstaggered(_merged(_unrolled(captions)))


def _unrolled(captions: list[Caption]) -> list[Caption]:
    """Rolling captions restate the lines above the new one, and live ones grow word by word."""
    pairs = [pair for pair in pairwise(captions) if _touches(*pair)]
    rolled = sum(_restated_count(*pair) > 0 for pair in pairs)
    grown = sum(_has_grown(before.lines[-1], caption.lines[-1]) for before, caption in pairs)
    if rolled + max(0, grown - 1) < max(1, MIN_ROLLING_SHARE * len(captions)):  # "No", "No way" proves nothing
        return captions
    kept = captions[:1]
    for before, caption in pairwise(captions):
        if not _touches(before, caption):
            kept.append(caption)
        elif _has_grown(before.lines[-1], caption.lines[-1]) and caption.lines[-2:-1] != before.lines[-1:]:
            kept[-1] = replace(kept[-1].until(caption.event.end), lines=(*kept[-1].lines[:-1], caption.lines[-1]))
        elif not _only_restates(before, caption):
            kept.append(replace(caption, lines=caption.lines[_restated_count(before, caption) :]))
    return kept


def _touches(before: Caption, caption: Caption) -> bool:
    return caption.event.start - before.event.end <= TOUCHING_SECONDS


def _restated_count(before: Caption, caption: Caption) -> int:
    """How many lines have moved up from the caption before. The last line is always new."""
    for count in range(min(len(caption.lines) - 1, MAX_ROLLING_LINES), 0, -1):
        if caption.lines[:count] == before.lines[-count:]:
            return count
    return 0


def _only_restates(before: Caption, caption: Caption) -> bool:
    """Whether the caption only holds old lines on the screen while the top one scrolls away."""
    if caption.lines != before.lines[-len(caption.lines) :]:
        return False
    return len(caption.lines) < len(before.lines) or caption.is_too_short_to_say


def _has_grown(old_line: str, line: str) -> bool:
    return line.startswith(f"{old_line} ")


def _merged(captions: list[Caption]) -> list[Caption]:
    """Makes one caption of a text's layers, and of the frames in which it moves or lights up."""
    kept: list[Caption] = []
    latest: dict[tuple[str, tuple[str, ...]], tuple[int, Caption]] = {}  # a text's index in `kept`, and its last frame
    for caption in captions:
        key = (caption.event.speaker, caption.lines)
        index, frame = latest.get(key, (0, None))
        if frame is not None and _is_same_showing(kept[index], frame, caption):
            kept[index] = kept[index].until(max(kept[index].event.end, caption.event.end))
        else:
            index = len(kept)
            kept.append(caption)
        latest[key] = (index, caption)
    return kept


def _is_same_showing(so_far: Caption, frame: Caption, caption: Caption) -> bool:
    gap = caption.event.start - so_far.event.end
    if abs(gap) > TOUCHING_SECONDS:
        return gap < 0
    texts = {frame.event.text, caption.event.text}
    has_moved_highlight = len(texts) > 1 and all("<" in text for text in texts)
    return has_moved_highlight or frame.is_too_short_to_say or caption.is_too_short_to_say


def _unstaggered(captions: list[Caption]) -> list[Caption]:
    """Automatic captions may keep each line up while the next is said. Its speech ends where that one starts."""
    overlaps = [_is_staggered(*pair) for pair in pairwise(captions)]
    if len(captions) < MIN_STAGGERED_CUES or sum(overlaps) < MIN_STAGGERED_SHARE * len(overlaps):
        return captions
    cut = [
        caption.until(following.event.start) if overlap else caption
        for (caption, following), overlap in zip(pairwise(captions), overlaps, strict=True)
    ]
    return [*cut, captions[-1]]


def _is_staggered(caption: Caption, following: Caption) -> bool:
    is_same_speaker = caption.event.speaker == following.event.speaker
    return is_same_speaker and caption.event.start < following.event.start < caption.event.end
