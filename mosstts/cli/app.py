"""Parses the command line, runs a subcommand, and turns its failure into one line and an exit status."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from ..core.errors import GenerationError, InputError, MossError
from ..core.messages import Message
from ..core.storage import protecting
from .commands import book, convert, doctor, dub, quantize, say, script, serve, transcribe, verify, voices
from .commands.field_names import field_names
from .commands.inputs import named_inputs
from .commands.status import StatusLine
from .interrupts import interruptible

COMMANDS = (say, script, dub, book, convert, transcribe, serve, voices, quantize, doctor, verify)
# Exit statuses.
FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    """Raises for a bad command line, where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parser() -> Parser:
    main_parser = Parser(prog="mosstts", description="Speech, voices and sound effects with the MOSS-TTS models.")
    subparsers = main_parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        subparser.set_defaults(run=module.run)
        module.add_flags(subparser)
    return main_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    status = StatusLine()
    try:
        flags = parser().parse_args(arguments)
        status.field_names = field_names(flags)
        with interruptible(), protecting(named_inputs(flags)):
            flags.run(flags, status)
    except MossError as error:
        status.say(Message("mosstts: {error}", error=error.message))
        return FAILED if isinstance(error, GenerationError) else BAD_INPUT
    except KeyboardInterrupt:
        status.say("mosstts: cancelled")
        return INTERRUPTED
    finally:
        status.clear()
    return 0
