"""list the voice library, or add a recording to it"""

from argparse import ArgumentParser, Namespace

from ...core.errors import InputError
from .status import StatusLine, show


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--add", nargs=2, metavar=("NAME", "FILE"), help="a recording or a voice file")
    parser.add_argument("--transcript", default="", help="what the recording says")


def run(flags: Namespace, status: StatusLine) -> None:
    from ...engine.validation import validate_voice
    from ...voices.inspection import inspect
    from ...voices.library import VoiceLibrary
    from .opening import open_voice

    library = VoiceLibrary.default()
    if flags.add:
        validate_voice(voice := open_voice(flags.add[1], flags.transcript))
        voice, notes = inspect(voice)
        for warning in (*notes, *library.save(voice, flags.add[0])):
            status.say(f"Warning: {warning}")
    elif flags.transcript:
        raise InputError("--transcript has no recording. Give --add NAME FILE too.")
    status.say(f"{'Saved. ' * bool(flags.add)}The library in {library.folder} has {len(library.names())}:")
    for name in library.names():
        show(name)
