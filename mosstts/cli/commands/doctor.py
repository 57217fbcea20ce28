"""print what a bug report needs, and which models fit this machine"""

from argparse import ArgumentParser, Namespace

from .status import StatusLine, show


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda:N")


def run(flags: Namespace, status: StatusLine) -> None:
    from ...runtime.device import find_device
    from ..diagnostics.machine import describe

    for line in describe(find_device(flags.device)):
        show(status.spell(line))
