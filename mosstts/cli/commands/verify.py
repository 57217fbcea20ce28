"""speak and clone with a model, and have Whisper score the words"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.errors import GenerationError
from ...core.storage import make_folder
from .flags import MODEL_HELP, VOICE_HELP, add_loading
from .status import StatusLine, show


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("--listener", default="base", help="Whisper's size or folder (%(default)s)")
    parser.add_argument("--voice", help=f"{VOICE_HELP}. Without, CosyVoice3 gets a voice of Demo")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the takes there, to listen to")
    parser.add_argument(
        "--run-checkpoint-code",
        nargs="?",
        const=sys.executable,
        metavar="PYTHON",
        help="consent to RUN THE .py FILES in the model's and the codec's folders, and compare logits and audio with "
        "them. They need a Python with transformers 5.0.0",
    )
    add_loading(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...audio.files import write_audio
    from ..diagnostics import verification
    from . import opening

    voice = opening.open_voice(flags.voice) if flags.voice else None
    engine = opening.open_model(flags.model, flags, status)
    if flags.run_checkpoint_code:
        verification.require_code(engine)
    listener = None if engine.info.tasks[0] == "sound" else opening.open_listener(flags, status)
    if flags.keep:
        make_folder(flags.keep)
    status.clear()
    show(engine.description)
    for warning in engine.warnings:
        show(f"Warning: {status.spell(warning)}")
    failed = 0
    findings = verification.findings(engine, listener, flags.run_checkpoint_code, status, voice)
    for number, finding in enumerate(findings, 1):
        status.clear()
        if finding.passed:
            show(f"ok     {status.spell(finding.text)}")
        else:
            show(f"FAILED {status.spell(finding.text)}")
            failed += 1
        if flags.keep and finding.audio is not None and finding.audio.seconds:
            write_audio(finding.audio, flags.keep / f"take-{number}.wav")
    if failed:
        raise GenerationError(f"{failed} of the checks failed. Send this output with that of `mosstts doctor`.")
