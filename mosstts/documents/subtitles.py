"""Reads SRT, WebVTT and ASS as words to be spoken. A broken file is refused with its line, never half read."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from ..core.cues import Cue
from ..core.errors import InputError
from ..text.names import DIRECTION, name_key, split_name
from ..text.split import CJK, ends_sentence
from ..text.spoken import PAUSE, has_words

TIME = r"(?:(\d{1,3}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,6}))?"
TIMING = re.compile(rf"\s*{TIME}\s*-{{1,3}}\s*>\s*{TIME}(?:\s.*)?")
LIKE_TIMING = re.compile(r"\s*[\d:,.]{4,}.{0,12}-->|\s*\d+:\d+:\d+[,.:]\d+\s*(?:$|[-–—=>])|\s*-->\s*\d")
ASS_EVENTS = re.compile(r"^\s*\[events\]\s*$", re.IGNORECASE | re.MULTILINE)
ASS_FIELDS = ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"]
VOICE_TAG = re.compile(r"<v(?:\.[\w.-]+)?\s+([^<>]+)>")
MARKUP = re.compile(r"<rt>.*?</rt>|</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{[^{}]*\}")
SONG = re.compile("[♪♫♬](?:(?!\n[-–—\0])[^♪♫♬])*[♪♫♬]?|^\\*[^*]+\\*$", re.MULTILINE)
DASH = re.compile(r"[-–—](?![\d-])\s*|>>\s*")
LATEST_SECONDS = 24 * 3600
LONGEST_JOINED, WIDEST_GAP = 12.0, 0.6  # seconds

Raw = tuple[int, Cue]  # with its line


def read_subtitles(text: str, known_names: Collection[str] = ()) -> list[Cue]:
    """In the order of their times, without markup and sound captions."""
    lines = text.lstrip("\ufeff").splitlines()
    spellings, cues = {name_key(name): name for name in known_names}, []
    raws = list(_ass_cues(lines) if ASS_EVENTS.search(text) else _timed_blocks(lines))
    names = {*spellings, *_speakers([raw for _, raw in raws])}
    for number, raw in raws:
        if not raw.start <= raw.end <= LATEST_SECONDS:
            raise _broken(number, lines, "ends before it starts" if raw.end < raw.start else "is later than 24 hours")
        for cue in _turns(raw, names):
            cues.append(replace(cue, speaker=cue.speaker and spellings.setdefault(name_key(cue.speaker), cue.speaker)))
    if not cues:
        raise InputError("subtitles has no cue with words. Give the text of an SRT, VTT or ASS file.")
    return sorted(dict.fromkeys(cues), key=lambda cue: cue.start)


def spoken_text(text: str) -> str:
    """Of subtitles their words alone; any other text as it is."""
    opening = [line for line in text[:2000].lstrip("\ufeff").splitlines() if line.strip()][:2]
    has_header = opening and opening[0].strip().upper().startswith(("WEBVTT", "[SCRIPT INFO]"))
    if has_header or (len(opening) == 2 and opening[0].strip().isdigit() and TIMING.fullmatch(opening[1])):
        return "\n".join(cue.text for cue in whole_sentences(read_subtitles(text)))
    return text


def whole_sentences(cues: list[Cue]) -> list[Cue]:
    """Joins cues that are one sentence. Subtitles that seldom have full stops give no sign of that."""
    if sum(ends_sentence(cue.text) for cue in cues) < len(cues) / 5:
        return cues
    joined, first = [], 0
    while first < len(cues):
        last = first
        while last + 1 < len(cues) and _runs_on(cues[first], cues[last], cues[last + 1]):
            last += 1
        if not ends_sentence(cues[last].text):
            last = first
        pieces = [cue.text for cue in cues[first : last + 1]]
        text = re.sub(r"(?:\.\.\.|…)?\n(?:\.\.\.|…)?", "\n", "\n".join(pieces))
        joined.append(replace(cues[first], end=cues[last].end, text=_one_line(text)))
        first = last + 1
    return joined


def _runs_on(first: Cue, cue: Cue, following: Cue) -> bool:
    trails_off = cue.text.endswith(("...", "…")) and (following.text[0] in ".…" or following.text[0].islower())
    is_near = -0.05 <= following.start - cue.end <= WIDEST_GAP and following.end - first.start <= LONGEST_JOINED
    return is_near and following.speaker in ("", first.speaker) and (trails_off or not ends_sentence(cue.text))


def _timed_blocks(lines: list[str]) -> Iterator[Raw]:
    starts = [n for n, line in enumerate(lines) if TIMING.fullmatch(line)]
    is_vtt = next(filter(str.strip, lines), "").strip().upper().startswith("WEBVTT")
    for n, line in enumerate(lines):
        is_cue_number = line.strip().isdigit() and not (n and lines[n - 1].strip())
        if LIKE_TIMING.match(line) and not TIMING.fullmatch(line):
            raise _broken(n + 1, lines, "is not a timing such as 00:01:02,500 --> 00:01:04,000")
        following = next((m for m in range(n + 1, min(n + 3, len(lines))) if lines[m].strip()), None)
        if (
            is_cue_number
            and following
            and not (TIMING.fullmatch(lines[following]) or LIKE_TIMING.match(lines[following]))
        ):
            raise _broken(following + 1, lines, f"should be the timing of cue {line.strip()}")
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        body = "\n".join(line.strip() for line in lines[start + 1 : end])
        if is_vtt:  # what follows an empty line is a note, a style or the next cue's name
            body = f"\n{body}".partition("\n\n")[0]
        elif end < len(lines):
            body = re.sub(r"(?:^|\n)\d+\n*$" if body[-1:].isdigit() else r"\n\n\d+\n*$", "", body)
        times = TIMING.fullmatch(lines[start]).groups()  # type: ignore[union-attr]
        yield start + 1, Cue(_seconds(*times[:4]), _seconds(*times[4:]), body)


def _ass_cues(lines: list[str]) -> Iterator[Raw]:
    names, in_events = ASS_FIELDS, False
    for number, line in enumerate(lines, 1):
        kind, _, rest = line.strip().partition(":")
        if kind.startswith("["):
            in_events = bool(ASS_EVENTS.match(line))
        elif in_events and kind.lower().strip() == "format":
            names = [name.strip().lower().replace("actor", "name") for name in rest.split(",")]
        elif in_events and kind.lower().strip() == "dialogue":
            values = dict(zip(names, map(str.strip, rest.split(",", len(names) - 1)), strict=False))
            start, end = (re.fullmatch(TIME, values.get(name, "")) for name in ("start", "end"))
            if not start or not end or "text" not in values:
                raise _broken(number, lines, f"does not have the fields {', '.join(names)}")
            without_drawings = re.sub(r"\{[^{}]*\\p[1-9].*?(?:\\p0[^{}]*\}|$)", "", values["text"])
            text = re.sub(r"\\[Nn]", "\n", without_drawings).replace("\\h", " ")
            yield number, Cue(_seconds(*start.groups()), _seconds(*end.groups()), text, values.get("name", ""))


def _speakers(cues: list[Cue]) -> set[str]:
    """A word before a colon is spoken, unless it is in capitals, comes again, or most cues start so."""
    lines = (DASH.sub("", line.strip(), count=1) for cue in cues for line in MARKUP.sub("", cue.text).splitlines())
    found = [name for line in lines if (name := split_name(line, ())[0]) and not name[0].islower()]
    counts, is_usual = Counter(map(name_key, found)), len(found) > max(1, len(cues) / 2)
    return {name_key(name) for name in found if name.isupper() or counts[name_key(name)] > 1 or is_usual}


def _turns(cue: Cue, known: Collection[str]) -> list[Cue]:
    """A cue with two speakers gives two, which share its time."""
    text = MARKUP.sub("", VOICE_TAG.sub(lambda tag: f"\n\0{tag[1].strip()}\0", cue.text))
    turns: list[tuple[str, str]] = []
    for line in filter(None, map(str.strip, SONG.sub("", html.unescape(text)).splitlines())):
        dash, tagged = DASH.match(line), re.match("\0([^\0]*)\0(.*)", line)
        line = line[dash.end() :] if dash else line
        bracketed = DIRECTION.match(line)
        if tagged:
            turns.append((tagged[1], tagged[2]))
        elif bracketed and name_key(bracketed[0][1:-1]) in known:
            turns.append((bracketed[0][1:-1].strip(), line[bracketed.end() :].lstrip(":： ")))
        elif (named := split_name(line, known))[0] and name_key(named[0]) in known:
            turns.append((named[0], named[1]))
        elif dash or not turns:
            turns.append((cue.speaker, line))
        else:
            turns[-1] = turns[-1][0], f"{turns[-1][1]}\n{line}"
    spoken = [
        (name, _one_line(DIRECTION.sub(lambda m: m[0] * bool(PAUSE.match(m[0])), words))) for name, words in turns
    ]
    spoken = [(name, words) for name, words in spoken if has_words(PAUSE.sub("", words))]
    cues, start, left = [], cue.start, sum(len(words) for _, words in spoken)
    for name, words in spoken:
        end = cue.end - (cue.end - start) * (1 - len(words) / left)
        cues.append(Cue(start, end, words, name))
        start, left = end, left - len(words)
    return cues


def _one_line(text: str) -> str:
    return " ".join(re.sub(f"(?<=[{CJK}])\n(?=[{CJK}])", "", text).split())


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return round(int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}"), 3)


def _broken(number: int, lines: list[str], problem: str) -> InputError:
    return InputError(f"subtitles, line {number}: {lines[number - 1].strip()[:70]!r} {problem}. Correct that line.")
