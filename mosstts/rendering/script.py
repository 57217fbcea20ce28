"""Scripts with named characters: the mix, and a track for each."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..core.errors import InputError
from ..core.messages import Message
from ..core.types import Audio, Request, Voice
from ..documents import gutenberg
from ..engine.base import Engine
from ..engine.validation import validate_length
from ..text.delivery import SPEED, without_marks
from ..text.omissions import Omission, report_lines
from ..text.script import Script, parse_script
from ..text.spoken import has_words
from ..text.tags import Tags
from ..voices.library import VoiceLibrary
from .cast import FoundVoices, find_voices, library_names, require_cloning
from .narration import Narration
from .options import Options
from .report import Rendering
from .takes.segments import Speaker
from .timeline import Timeline

MAX_LISTED_LINES = 8

WriteTrack = Callable[[str, Audio], None]


def render_script(
    engine: Engine,
    request: Request,
    cast: Mapping[str, Voice] | None = None,
    library: VoiceLibrary | None = None,
    write_track: WriteTrack | None = None,
    **options: Any,
) -> Rendering:
    """Speaks the script in `request.text`. `options` are those of `render`.

    With the `write` option no track is kept. `write_track` then receives each character's name and audio.
    """
    cast = cast or {}
    render_options = Options(**options)
    require_cloning(engine.info, "script")
    validate_length("script", request.text)
    script = _read(request.text, cast, library, engine.info.tags)
    lines = script.lines
    spoken_lines = [line for line in lines if has_words(without_marks(line.words))]
    names = list(dict.fromkeys(line.name for line in spoken_lines))
    if not names:
        raise InputError(Message("{script} has no words. Type lines such as: Alice: Hello."))

    found = find_voices(names, cast, library, engine.info)
    all_words = "\n".join(line.words for line in lines)
    narration = Narration(engine, replace(request, text=all_words), render_options, found.voices)
    narration.stats.warn(*found.warnings)
    narration.stats.speakers_line = _tracks_line(names, found, engine.info.has_own_voice)
    narration.stats.notes += [*_narrator_lines(script, names), *report_lines(script.left_out)]
    plan = narration.new_plan()
    for above, line in zip([None, *lines], lines, strict=False):
        # A speed mark on a line of its own is meant for the line below it.
        mark = above.words if above and SPEED.fullmatch(above.words) else ""
        plan.add(mark + line.words, line.name)

    is_streamed = render_options.write is not None
    tracks = {name: _new_track(narration, name, is_streamed, write_track) for name in names}
    mix = narration.new_timeline(render_options.write)
    result = narration.speak(plan, mix, partial(_add_to_track, tracks), copies=1 + len(tracks))
    if result.is_plan:
        return result.with_left_out(map(str, script.left_out))
    for track in tracks.values():
        track.pad_to(mix.seconds)
    return replace(result, tracks={name: track.audio() for name, track in tracks.items()})


def _read(text: str, cast: Mapping[str, Voice], library: VoiceLibrary | None, tags: Tags) -> Script:
    """A play from Project Gutenberg loses its licence, and its lines keep their numbers."""
    book = gutenberg.take_apart(text)
    header_lines = text.count("\n", 0, text.find(book.text))
    script = parse_script("\n" * header_lines + book.text, cast, library_names(library), tags)
    if book.licence:
        script.left_out.insert(0, Omission("licence", 1, "Project Gutenberg's header and licence"))
    return script


def _narrator_lines(script: Script, names: list[str]) -> list[str]:
    """The report's line on what fell to the narrator, which is where a name that was not recognised shows."""
    numbers = script.unnamed_lines
    if not numbers or len(names) == 1:
        return []
    listed = ", ".join(map(str, numbers[:MAX_LISTED_LINES]))
    more = f" and {len(numbers) - MAX_LISTED_LINES:,} more" if len(numbers) > MAX_LISTED_LINES else ""
    return [f"The narrator reads what has no name: line {listed}{more}"]


def _tracks_line(names: list[str], found: FoundVoices, has_own_voice: bool) -> str:
    fallback = "built-in voice" if has_own_voice else "new voice"
    labels = [name if name in found.voices else f"{name} ({fallback})" for name in names]
    return f"Tracks: {', '.join(labels)}"


def _new_track(narration: Narration, name: str, is_streamed: bool, write_track: WriteTrack | None) -> Timeline:
    if not is_streamed:
        return narration.new_timeline()
    if write_track is None:
        return narration.new_timeline(_discard)
    return narration.new_timeline(partial(write_track, name))


def _discard(audio: Audio) -> None:
    """Receives a track that nobody asked for."""


def _add_to_track(tracks: Mapping[str, Timeline], speaker: Speaker, start_seconds: float, audio: Audio) -> None:
    track = tracks[str(speaker)]
    track.pad_to(start_seconds)
    track.add(audio)
