"""say a recording again in another voice, with its words and its timing"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...engine import catalog
from ...engine.model_info import Ability
from .flags import VOICE_HELP, add_loading
from .status import StatusLine

CONVERTERS = ", ".join(model.name for model in catalog.MODELS if model.can(Ability.CONVERT))


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="audio or video")
    output_help = ".wav, .flac, .mp3, .opus or .m4a (%(default)s)"
    parser.add_argument("-o", "--output", type=Path, default=Path("converted.wav"), help=output_help)
    parser.add_argument("--voice", help=f"{VOICE_HELP}. Default: Chatterbox's built-in voice")
    model_help = f"a folder or one of: {CONVERTERS} (%(default)s)"
    parser.add_argument("--model", default=catalog.CHATTERBOX.name, help=model_help)
    parser.add_argument("--seed", type=int, default=0, help="on Chatterbox, another seed changes the details")
    add_loading(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.reading import Soundtrack
    from ...rendering.conversion import MAX_HOURS, convert_voice, require_converter
    from . import opening, output

    output.check_outputs(flags)
    track = Soundtrack(flags.file)
    voice = opening.open_voice(flags.voice) if flags.voice else None
    engine = opening.open_model(flags.model, flags, status, defer_download=True)
    require_converter(engine.info)
    audio = track.read(MAX_HOURS * 3600 + 1, status)  # the extra second shows that a recording is too long
    status.warn(*track.warnings)
    output.deliver(
        flags,
        status,
        lambda write: convert_voice(engine, audio, voice, seed=flags.seed, write=write, on_progress=status),
    )
