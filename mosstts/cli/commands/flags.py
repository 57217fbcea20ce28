"""The flags that several commands share."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from pathlib import Path

from ...audio.delivery import NO_PRESET, PRESET_NAMES
from ...core.types import KV_CACHES, NUMBER_STYLES, PRECISIONS, SERVER_KINDS, Request
from ...engine import catalog
from ...listening.sizes import SIZES

MODEL_HELP = f"a repository id, a folder or one of: {', '.join(model.name for model in catalog.MODELS)}"
GUIDANCE_HELP = "for Chatterbox Multilingual, from 0 to 2 (0.5)"
STANDARD_OUTPUT = Path("-")
VOICE_HELP = "a recording, a voice file or a name in the voice library"


def add_output(parser: ArgumentParser, default: str, kinds: str = ".wav, .flac, .mp3, .opus or .m4a") -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path(default), help=f"{kinds} ({default})")
    parser.add_argument("--subtitles", type=Path, metavar="FILE", help="also write the text with its times, as SRT")


def add_delivery(parser: ArgumentParser) -> None:
    """After these flags, the output's default depends on --preset, and `name_output` supplies it."""
    parser.set_defaults(output=None)
    group = parser.add_argument_group("the finished file")
    group.add_argument("--preset", default=NO_PRESET, help=f"an MP3 as shops and hosts ask: {', '.join(PRESET_NAMES)}")
    group.add_argument("--title", default="", help="this and the next two are tags")
    group.add_argument("--author", default="")
    group.add_argument("--cover", type=Path, metavar="PICTURE")
    group.add_argument("--bitrate", type=kilobits, metavar="KB/S", help="from 32 to 320")
    group.add_argument("--sample-rate", type=int, metavar="HZ", help="from 16000 to 48000")


def kilobits(typed: str) -> int:
    """Takes 192k too, which is how FFmpeg's users write it."""
    return int(typed.lower().removesuffix("k"))


def name_output(flags: Namespace, stem: str) -> None:
    suffix = ".wav" if flags.preset == NO_PRESET else ".mp3"
    flags.output = flags.output or Path(stem + suffix)


def add_reading(parser: ArgumentParser, chapters: bool = False) -> None:
    parser.add_argument("--encoding", default="auto", help="of the file, where it cannot be told")
    if chapters:
        parser.add_argument("--chapters", default="", help="of the file, as in 1-3,7")
        parser.add_argument("--left-out", action="store_true", help="print the notes and all else that is not read")


def add_cast(parser: ArgumentParser) -> None:
    meaning = f"a character's voice: {VOICE_HELP}. Repeat it for each"
    parser.add_argument("--cast", action="append", default=[], metavar="NAME=VOICE", help=meaning)


def add_loading(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("loading")
    group.add_argument("--variant", help="which model a folder holds, where its files leave that open")
    group.add_argument("--codec", help="a folder to use instead of the model's own codec")
    group.add_argument("--precision", default="auto", help=", ".join(PRECISIONS))
    group.add_argument("--kv-cache", default="auto", help=", ".join(KV_CACHES))
    group.add_argument("--attention", default="auto", help="auto, sdpa, flash_attention_2")
    group.add_argument("--device", default="auto", help="auto, cpu, mps, cuda:N")
    group.add_argument("--cuda-graphs", default="auto", help="auto, off")
    group.add_argument("--no-watermark", action="store_true", help="leave out the mark that Chatterbox adds")
    add_lora(parser)


def add_lora(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("LoRA")
    group.add_argument("--lora", action="append", metavar="FOLDER", help="a PEFT adapter; repeatable")
    group.add_argument(
        "--lora-strength", action="append", type=float, default=[], metavar="N", help="once for all, or for each (1)"
    )


def add_voice(parser: ArgumentParser, meaning: str = VOICE_HELP) -> None:
    """For a command that takes one voice."""
    parser.add_argument("--voice", help=meaning)
    parser.add_argument("--transcript", default="", help="what --voice says, for CosyVoice3")


def add_exaggeration(parser: _ActionsContainer) -> None:
    meaning = "how lively Chatterbox Multilingual is, from 0 to 2 (%(default)s)"
    parser.add_argument("--exaggeration", type=float, default=Request.exaggeration, help=meaning)


def add_manner(parser: ArgumentParser) -> None:
    """The command `say` has these too, where the first and the last also serve its other tasks."""
    group = parser.add_argument_group("the manner")
    group.add_argument("--instruction", default="", help="how to speak, for CosyVoice3")
    add_exaggeration(group)
    group.add_argument("--guidance", type=float, help=GUIDANCE_HELP)


def add_quote_voice(parser: ArgumentParser) -> None:
    parser.add_argument("--quote-voice", metavar="VOICE", help=f"for quoted speech: {VOICE_HELP}")


def add_speed(parser: ArgumentParser) -> None:
    parser.add_argument("--speed", type=float, default=1.0, help="of the speech and its pauses, from 0.5 to 2 (1)")


def add_directing(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("directing")
    group.add_argument("--plan", action="store_true", help="only list what would be read, and what is left out")
    group.add_argument("--numbers", default="auto", help=f"whether digits are spelt out: {', '.join(NUMBER_STYLES)}")
    group.add_argument("--takes", type=Path, metavar="FILE", help="also write each segment with its id, as JSON")
    group.add_argument("--retake", action="append", default=[], metavar="ID=N", help="use take N of a segment")
    group.add_argument("--retakes", type=Path, metavar="FILE", help="lines of `ID = N`")


def add_speaking(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help=f"{MODEL_HELP}. Default: nano, or local-v1.5 on a GPU or a 16 GB Mac")
    group = parser.add_argument_group("speaking")
    group.add_argument("--language", help="a name or a code, such as French or fr")
    group.add_argument("--seed", type=int, default=0, help="another seed gives other takes")
    group.add_argument("--loudness", type=float, metavar="LUFS", help="from -40 to -14 (-20)")
    group.add_argument("--pronunciations", type=Path, metavar="FILE", help="lines of `word = how to say it`")
    group.add_argument("--listener", help=f"have Whisper check each take: a folder or one of {', '.join(SIZES)}")
    group.add_argument("--no-resume", action="store_true", help="neither keep nor use finished segments")
    group.add_argument("--temperature", type=float, help="this and the next three default to the model's")
    group.add_argument("--top-p", type=float)
    group.add_argument("--top-k", type=int)
    group.add_argument("--repetition-penalty", type=float)
    group.add_argument("--max-new-tokens", type=int, default=Request.max_new_tokens, help="of each take")
    add_directing(parser)
    add_loading(parser)
    group = parser.add_argument_group("a server instead of this machine")
    group.add_argument(
        "--server", action="append", metavar="URL", help="mosstts serve, SGLang-Omni or vLLM-Omni; repeatable"
    )
    group.add_argument("--server-kind", default="auto", help=", ".join(SERVER_KINDS))
    group.add_argument("--concurrency", type=int, default=8, help="requests at once (%(default)s)")
