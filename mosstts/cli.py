"""The `mosstts` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from . import catalog
from .errors import GenerationError, InputError, MossError
from .loading import load
from .types import MOST_SPEAKERS, Progress, Request, Sampling, Task, Voice

if TYPE_CHECKING:
    from .engine import Engine

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
# The engine's messages use the nodes' names for these.
FLAGS = {
    "local_model_path": "--model",
    "codec_local_path": "--codec",
    "model_variant": "--variant",
    "max_new_tokens": "--max-new-tokens",
    "duration_seconds": "--seconds",
    "n_vq_for_inference": "--codebooks",
    "negative_prompt": "--negative-prompt",
    "prefix_text": "--prefix-text",
    "prefix_audio": "--prefix",
    "dialogue_text": "the text",
    "ambient_sound": "the text",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    status = StatusLine()
    try:
        options = _parser().parse_args(arguments)
        options.run(options, status)
    except MossError as error:
        status.say(f"mosstts: {error}")
        return FAILED if isinstance(error, GenerationError) else BAD_INPUT
    except KeyboardInterrupt:
        status.say("mosstts: cancelled")
        return INTERRUPTED
    return 0


class StatusLine:
    """Progress on one line of a terminal, and messages below it."""

    def __init__(self) -> None:
        self._shown = ""

    def __call__(self, progress: Progress) -> None:
        if sys.stderr.isatty():
            self._show(str(progress))

    def say(self, message: str) -> None:
        self._show("")
        for name, flag in FLAGS.items():
            message = message.replace(name, flag)
        print(message, file=sys.stderr)

    def _show(self, text: str) -> None:
        if text != self._shown:
            print(f"\r{text:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
            self._shown = text


def _parser() -> Parser:
    parser = Parser(prog="mosstts", description="Speech, voices and sound effects with the MOSS-TTS models.")
    say = parser.add_subparsers(required=True, metavar="COMMAND").add_parser("say", help="speak a text into a file")
    say.set_defaults(run=_say)
    say.add_argument("text", help="words, a dialogue with [S1] tags, or a sound's description")
    say.add_argument(
        "-o", "--output", type=Path, default=Path("speech.wav"), help=".wav, .flac, .mp3 or .opus (%(default)s)"
    )
    _add_model_flags(say)
    _add_request_flags(say)
    return parser


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    names = ", ".join(model.name for model in catalog.MODELS)
    group.add_argument(
        "--model", help=f"a repository id, a folder or one of: {names}. Default: nano, or local-v1.5 on a GPU"
    )
    group.add_argument("--variant", help="which model a folder holds, where its files leave that open")
    group.add_argument("--codec", help="a folder to use instead of the model's own codec")
    group.add_argument("--precision", default="auto", help="auto, bfloat16 or float32")
    group.add_argument("--attention", default="auto", help="auto, sdpa or flash_attention_2")
    group.add_argument("--device", default="auto", help="auto, cpu, mps or cuda:N")


def _add_request_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the voice")
    group.add_argument("--voice", action="append", default=[], help="a recording to clone; repeat it for each speaker")
    group.add_argument("--transcript", action="append", default=[], help="in a dialogue, what each --voice says")
    group.add_argument("--instruction", default="", help="a description of the voice to design")
    group.add_argument("--prefix", help="a recording to continue")
    group.add_argument("--prefix-text", default="", help="what --prefix says")
    group = parser.add_argument_group("the take")
    group.add_argument(
        "--task", choices=("speech", "design", "sound", "dialogue"), help="default: from the model and text"
    )
    group.add_argument("--language", help="a name or a code, such as French or fr")
    group.add_argument("--seconds", type=float, help="the length to aim for")
    group.add_argument("--seed", type=int, default=0)
    group.add_argument("--temperature", type=float, help="this and the next three default to the model's")
    group.add_argument("--top-p", type=float)
    group.add_argument("--top-k", type=int)
    group.add_argument("--repetition-penalty", type=float)
    group.add_argument("--max-new-tokens", type=int, default=Request.max_new_tokens)
    group.add_argument("--codebooks", type=int, help="fewer is faster and rougher, on the local model")
    group.add_argument("--steps", type=int, default=Request.steps, help="this and the next two are for sound-effect-v2")
    group.add_argument("--guidance", type=float, default=Request.guidance)
    group.add_argument("--negative-prompt", default="")
    group.add_argument("--loop", action="store_true", help="make a sound repeat without a click")
    group.add_argument("--single-take", action="store_true", help="one generation, as the official code makes it")


def _say(options: argparse.Namespace, status: StatusLine) -> None:
    from .audio.files import check_destination, write_audio
    from .checks import check
    from .rendering import render

    check_destination(options.output)
    request = _request(options)
    check(request)
    engine = load(
        options.model or _default_model(options).name,
        variant=options.variant,
        codec=options.codec,
        precision=options.precision,
        attention=options.attention,
        device=options.device,
        on_progress=status,
    )
    request = _for_model(request, options, engine)
    result = render(engine, request, single_take=options.single_take, loop=options.loop, on_progress=status)
    write_audio(result.audio, options.output)
    status.say(result.report)
    if options.transcript and request.task != "dialogue":
        status.say("Warning: --transcript was ignored: only a dialogue uses it.")
    status.say(f"Wrote {options.output}")


def _default_model(options: argparse.Namespace) -> catalog.ModelInfo:
    from .hardware import find_device

    if options.task == "sound":
        return catalog.SOUND_EFFECT_V2
    if options.instruction:
        return catalog.VOICE_GENERATOR
    return catalog.NANO if find_device(options.device).type == "cpu" else catalog.LOCAL_V15


def _request(options: argparse.Namespace) -> Request:
    from .audio.files import read_audio

    if len(options.transcript) > len(options.voice) or (options.prefix_text and not options.prefix):
        raise InputError("A transcript has no recording. Give --transcript a --voice, and --prefix-text a --prefix.")
    pairs = zip_longest(options.voice, options.transcript, fillvalue="")
    return Request(
        text=options.text,
        voices=tuple(Voice(read_audio(path), transcript, f"--voice {path}") for path, transcript in pairs),
        prefix=Voice(read_audio(options.prefix), options.prefix_text, "--prefix") if options.prefix else None,
        instruction=options.instruction,
        language=options.language,
        seconds=options.seconds,
        speaker_count=MOST_SPEAKERS,
        codebooks=options.codebooks,
        steps=options.steps,
        guidance=options.guidance,
        negative_prompt=options.negative_prompt,
        max_new_tokens=options.max_new_tokens,
        seed=options.seed,
    )


def _for_model(request: Request, options: argparse.Namespace, engine: Engine) -> Request:
    from .text.dialogue import speakers, tidy_tags

    info, tagged = engine.info, speakers(tidy_tags(request.text))
    task: Task = (
        "dialogue" if tagged else "design" if request.instruction else "sound" if info.tasks[0] == "sound" else "speech"
    )
    given = {field.name: getattr(options, field.name) for field in fields(Sampling)}
    return replace(
        request,
        task=options.task or task,
        speaker_count=min(max(1, len(request.voices), *tagged), request.speaker_count),
        sampling=replace(info.sampling, **{name: value for name, value in given.items() if value is not None}),
    )
