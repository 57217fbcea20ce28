"""speak a text, a dialogue or a sound's description into a file"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from ...core.errors import InputError
from ...core.types import MAX_SPEAKERS, Request, Task
from ...engine import catalog
from ...text.dialogue import speakers, tidy_tags
from . import flags as shared
from .status import StatusLine


def add_flags(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", help="words, a dialogue with [S1] tags, or a sound's description")
    source.add_argument("--file", type=Path, help="instead of the text: TXT, Markdown, EPUB or subtitles")
    shared.add_reading(parser, chapters=True)
    shared.add_output(parser, "speech.wav")
    group = parser.add_argument_group("the voice")
    group.add_argument("--voice", action="append", default=[], help=f"{shared.VOICE_HELP}; one for each speaker")
    group.add_argument("--transcript", action="append", default=[], help="in a dialogue, what each --voice says")
    group.add_argument("--instruction", default="", help="a description of the voice to design")
    group.add_argument("--prefix", help="a recording to continue")
    group.add_argument("--prefix-text", default="", help="what --prefix says")
    group = parser.add_argument_group("the take")
    group.add_argument("--task", choices=("speech", "design", "sound", "dialogue"), help="default: from model and text")
    group.add_argument("--seconds", type=float, help="the length to aim for")
    group.add_argument("--codebooks", type=int, help="fewer is faster and rougher, on the local model")
    group.add_argument("--steps", type=int, default=Request.steps, help="this and the next two are for sound-effect-v2")
    group.add_argument("--guidance", type=float, default=Request.guidance)
    group.add_argument("--negative-prompt", default="")
    group.add_argument("--loop", action="store_true", help="make a sound repeat without a click")
    group.add_argument("--single-take", action="store_true", help="one generation, as the official code makes it")
    shared.add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...engine.validation import validate_request
    from ...rendering.speech import render
    from . import opening, output

    output.check_outputs(flags, [flags.file, flags.prefix, *flags.voice])
    request = _request(flags)
    validate_request(replace(request, prefix=None, seed=flags.seed, max_new_tokens=flags.max_new_tokens))
    options = opening.render_options(flags, status) | {"single_take": flags.single_take, "loop": flags.loop}
    usual = catalog.SOUND_EFFECT_V2 if flags.task == "sound" else catalog.VOICE_GENERATOR if flags.instruction else None
    engine = opening.open_engine(flags, status, usual)
    request = _with_task(opening.with_settings(request, flags, engine), flags.task, engine.info)
    if flags.transcript and request.task != "dialogue":
        status.say("Warning: --transcript was ignored: only a dialogue uses it.")
    output.deliver(flags, status, lambda write: render(engine, request, write=write, **options))


def _request(flags: Namespace) -> Request:
    from ...documents.files import SUFFIXES, read_text
    from .opening import open_voice

    if flags.text and flags.text.lower().endswith(SUFFIXES) and os.path.isfile(flags.text):  # noqa: PTH113
        raise InputError(f"{flags.text} is a file, and only its name would be spoken. Write --file {flags.text}.")
    if len(flags.transcript) > len(flags.voice) or (flags.prefix_text and not flags.prefix):
        raise InputError("A transcript has no recording. Give --transcript a --voice, and --prefix-text a --prefix.")
    return Request(
        text=read_text(flags.file, flags.chapters, flags.encoding) if flags.file else flags.text,
        voices=tuple(open_voice(*pair) for pair in zip_longest(flags.voice, flags.transcript, fillvalue="")),
        prefix=open_voice(flags.prefix, flags.prefix_text) if flags.prefix else None,
        **{name: getattr(flags, name) for name in ("instruction", "seconds", "codebooks", "steps", "guidance")},
        negative_prompt=flags.negative_prompt,
    )


def _with_task(request: Request, chosen: Task | None, model: catalog.ModelInfo) -> Request:
    tagged = speakers(tidy_tags(request.text))
    plain: Task = "sound" if model.tasks[0] == "sound" else "speech"
    task: Task = chosen or ("dialogue" if tagged else "design" if request.instruction else plain)
    if task != "dialogue" and len(request.voices) > 1:
        raise InputError("There are several --voice, but the text has no [S1] and [S2] tags. Add them, or give one.")
    return replace(request, task=task, speaker_count=min(max(1, len(request.voices), *tagged), MAX_SPEAKERS))
