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
from ...engine.model_info import ModelInfo
from ...text.dialogue import speakers, tidy_tags
from .flags import (
    GUIDANCE_HELP,
    STANDARD_OUTPUT,
    VOICE_HELP,
    add_delivery,
    add_exaggeration,
    add_output,
    add_quote_voice,
    add_reading,
    add_speaking,
    add_speed,
    name_output,
)
from .status import StatusLine

PIPE_FORMATS = ("wav", "pcm", "mp3", "opus", "aac", "flac")


def add_flags(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", help="words, a dialogue with [S1] tags, or a sound's description")
    source.add_argument(
        "--file", type=Path, help="instead of the text: TXT, Markdown, EPUB, DOCX, PDF, HTML or subtitles"
    )
    add_reading(parser, chapters=True)
    add_output(parser, "speech.wav")
    parser.add_argument("--format", choices=PIPE_FORMATS, help="of -o -, which streams to standard output (wav)")
    group = parser.add_argument_group("the voice")
    group.add_argument("--voice", action="append", default=[], help=f"{VOICE_HELP}; one for each speaker")
    group.add_argument(
        "--transcript", action="append", default=[], help="what each --voice says, in a dialogue or for CosyVoice3"
    )
    group.add_argument("--instruction", default="", help="a voice to design, or for CosyVoice3 how to speak")
    add_exaggeration(group)
    group.add_argument("--prefix", help="a recording to continue")
    group.add_argument("--prefix-text", default="", help="what --prefix says")
    group = parser.add_argument_group("the take")
    group.add_argument("--task", choices=("speech", "design", "sound", "dialogue"), help="default: from model and text")
    group.add_argument("--seconds", type=float, help="the length to aim for")
    group.add_argument("--codebooks", type=int, help="fewer is faster and rougher, on the local model")
    group.add_argument("--steps", type=int, default=Request.steps, help="this and the next two are for sound-effect-v2")
    group.add_argument("--guidance", type=float, help=f"from 1 to 20 (4). Also {GUIDANCE_HELP}")
    group.add_argument("--negative-prompt", default="")
    group.add_argument("--loop", action="store_true", help="make a sound repeat without a click")
    group.add_argument("--single-take", action="store_true", help="one generation, as the official code makes it")
    add_quote_voice(parser)
    add_speed(parser)
    add_delivery(parser)
    add_speaking(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...rendering.speech import render
    from ...rendering.streaming.stream import stream
    from . import opening, output, piping

    name_output(flags, "speech")
    is_piped = flags.output == STANDARD_OUTPUT
    if is_piped:
        piping.check_pipe(flags)
    elif flags.format:
        raise InputError("--format is for -o -. A file's suffix chooses its format.")
    else:
        output.check_outputs(flags)
    document = opening.open_document(flags, status) if flags.file else None
    left_out = document.left_out_lines() if document else []
    request = _request(flags, document.text if document else _typed_text(flags.text))
    options = opening.render_options(flags, status)
    options.update(single_take=flags.single_take, loop=flags.loop)
    engine = opening.open_engine(flags, status, _model_for_job(flags))
    request = opening.with_settings(request, flags, engine)
    request = _with_task(request, flags.task, engine.info)
    if request.task != "dialogue":
        opening.check_transcript(flags, status, engine)
    if is_piped and not flags.plan:
        piping.deliver(flags, status, stream(engine, request, **{**options, "resume": None}))
    else:
        output.deliver(
            flags, status, lambda write: render(engine, request, write=write, **options).with_left_out(left_out)
        )


def _model_for_job(flags: Namespace) -> ModelInfo | None:
    """The default model for a sound or a designed voice. For speech it depends on the machine."""
    if flags.task == "sound":
        return catalog.SOUND_EFFECT_V2
    if flags.instruction:
        return catalog.VOICE_GENERATOR
    return None


def _request(flags: Namespace, text: str) -> Request:
    """The request, without what depends on the model: its task and its sampling."""
    from .opening import open_voice

    if len(flags.transcript) > len(flags.voice) or (flags.prefix_text and not flags.prefix):
        raise InputError("A transcript has no recording. Give --transcript a --voice, and --prefix-text a --prefix.")
    recordings = zip_longest(flags.voice, flags.transcript, fillvalue="")
    return Request(
        text=text,
        voices=tuple(open_voice(voice, transcript) for voice, transcript in recordings),
        prefix=open_voice(flags.prefix, flags.prefix_text) if flags.prefix else None,
        seconds=flags.seconds,
        codebooks=flags.codebooks,
        steps=flags.steps,
        negative_prompt=flags.negative_prompt,
    )


def _typed_text(text: str) -> str:
    from ...documents.files import SUFFIXES

    # `Path.is_file` would raise for a text that is too long to be a file's name.
    if text.lower().endswith(SUFFIXES) and os.path.isfile(text):  # noqa: PTH113
        raise InputError(f"{text} is a file, and only its name would be spoken. Write --file {text}.")
    return text


def _with_task(request: Request, chosen: Task | None, model: ModelInfo) -> Request:
    """The request with the task that was chosen or inferred, and with as many speakers as it has tags or voices."""
    tagged_speakers = speakers(tidy_tags(request.text))
    task = chosen or _infer_task(request, bool(tagged_speakers), model)
    if task != "dialogue" and len(request.voices) > 1:
        raise InputError("There are several --voice, but the text has no [S1] and [S2] tags. Add them, or give one.")
    speaker_count = max(1, len(request.voices), *tagged_speakers)
    return replace(request, task=task, speaker_count=min(speaker_count, MAX_SPEAKERS))


def _infer_task(request: Request, has_tags: bool, model: ModelInfo) -> Task:
    if has_tags:
        return "dialogue"
    if request.instruction and not model.needs_reference and not model.has_own_voice:
        return "design"
    if model.tasks[0] == "sound":
        return "sound"
    return "speech"
