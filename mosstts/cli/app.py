"""The `mosstts` command."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from ..core.errors import GenerationError, InputError, MossError
from .commands import book, doctor, dub, quantize, say, script, verify, voices
from .commands.status import StatusLine

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parser() -> Parser:
    whole = Parser(prog="mosstts", description="Speech, voices and sound effects with the MOSS-TTS models.")
    commands = whole.add_subparsers(required=True, metavar="COMMAND")
    for module in (say, script, dub, book, voices, quantize, doctor, verify):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=module.run)
        module.add_flags(command)
    return whole


def main(arguments: Sequence[str] | None = None) -> int:
    status = StatusLine()
    try:
        options = parser().parse_args(arguments)
        options.run(options, status)
    except MossError as error:
        status.say(f"mosstts: {error}")
        return FAILED if isinstance(error, GenerationError) else BAD_INPUT
    except KeyboardInterrupt:
        status.say("mosstts: cancelled")
        return INTERRUPTED
    return 0
