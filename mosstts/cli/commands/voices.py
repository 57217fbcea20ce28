"""list the voice library, or add a recording to it"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ...core.errors import InputError
from .status import StatusLine, show

if TYPE_CHECKING:
    from ...voices.library import VoiceLibrary


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--add", nargs=2, metavar=("NAME", "FILE"), help="a recording or a voice file")
    parser.add_argument("--transcript", default="", help="what the recording says")


def run(flags: Namespace, status: StatusLine) -> None:
    from ...voices.library import VoiceLibrary

    library = VoiceLibrary.default()
    if flags.add:
        name, recording = flags.add
        status.warn(*_add_voice(library, name, recording, flags.transcript))
        status.say("Saved.")
    elif flags.transcript:
        raise InputError("--transcript has no recording. Give --add NAME FILE too.")
    names = library.names()
    status.say(f"The library in {library.folder} has {len(names)}:")
    for name in names:
        show(name)


def _add_voice(library: VoiceLibrary, name: str, recording: str, transcript: str) -> list[str]:
    """Checks, mends and saves a recording. Returns the warnings."""
    from ...engine.validation import validate_voice
    from ...voices.inspection import inspect
    from .opening import open_voice

    voice = open_voice(recording, transcript)
    validate_voice(voice)
    voice, warnings = inspect(voice)
    return [*warnings, *library.save(voice, name)]
