"""The files that a command writes."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from ...audio.covers import read_cover
from ...audio.delivery import Delivery
from ...audio.files import check_destination
from ...audio.saving import Saved, Saver, TrackPath
from ...audio.video import VideoWriter
from ...core.errors import InputError
from ...core.filenames import leftover_warnings
from ...core.storage import require_unprotected, write_text
from ...rendering.options import WriteAudio
from ...rendering.report import Rendering
from .status import StatusLine, show

TEXT_OUTPUT_FLAGS = ("subtitles", "takes")


def check_outputs(flags: Namespace) -> None:
    """Refuses, before any work, outputs that cannot be written or that would replace an input or each other."""
    check_destination(flags.output)
    check_text_outputs(flags, flags.output)


def check_text_outputs(flags: Namespace, *other_outputs: Path) -> None:
    taken = set(map(_identity, other_outputs))
    for name in TEXT_OUTPUT_FLAGS:
        path = getattr(flags, name, None)
        if path is None:
            continue
        check_text_destination(path)
        if _identity(path) in taken:
            raise InputError(f"{path} is also another output, and would be lost. Choose another name.")
        taken.add(_identity(path))


def check_text_destination(path: Path) -> None:
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written. Name a file in a folder that may be written to.")
    require_unprotected(path)


def delivery_of(flags: Namespace) -> Delivery:
    """What the flags ask of the file. A command without them writes a plain one."""
    if "preset" not in flags:
        return Delivery()
    cover = read_cover(flags.cover) if flags.cover else None
    return Delivery(flags.preset, flags.title, flags.author, cover, flags.bitrate, flags.sample_rate)


def deliver(
    flags: Namespace,
    status: StatusLine,
    render: Callable[[WriteAudio], Rendering],
    video_writer: VideoWriter | None = None,
) -> None:
    """Runs `render` with a function that writes to the output file, then writes the subtitles and prints the report."""
    if video_writer is None:
        deliver_with_tracks(flags, status, lambda saver: render(saver.write))
        return
    with video_writer:
        result = render(video_writer.write)
    _conclude(flags, status, result, Saved())


def deliver_with_tracks(
    flags: Namespace, status: StatusLine, render: Callable[[Saver], Rendering], track_path: TrackPath | None = None
) -> None:
    delivery = delivery_of(flags)
    status.warn(*delivery.check(flags.output.suffix, getattr(flags, "loudness", None)))
    with Saver(flags.output, delivery, on_progress=status, track_path=track_path) as saver:
        result = render(saver)
    _conclude(flags, status, result, saver.saved)


def _conclude(flags: Namespace, status: StatusLine, result: Rendering, saved: Saved) -> None:
    if result.is_plan:
        show_plan(flags, status, result)
        return
    # The mix may be numbered too, and stand among its tracks.
    leftovers = leftover_warnings([*saved.tracks, flags.output]) if saved.tracks else []
    report(flags, status, result.delayed(saved.delay).with_warnings([*saved.warnings, *leftovers]))
    status.say(": ".join(filter(None, [f"Wrote {flags.output}", saved.levels])))
    for track in saved.tracks:
        status.say(f"Wrote {track}")


def report(flags: Namespace, status: StatusLine, result: Rendering) -> None:
    """Writes the text files that go with the audio, and prints the warnings and the summary."""
    if getattr(flags, "subtitles", None):
        write_text(flags.subtitles, result.subtitles)
    if getattr(flags, "takes", None):
        write_text(flags.takes, result.takes)
    status.warn(*result.warnings)
    status.say(result.summary)


def show_plan(flags: Namespace, status: StatusLine, plan: Rendering) -> None:
    """Prints the result of --plan. Of the files, only --takes is written."""
    show(plan.plan)
    if flags.takes:
        write_text(flags.takes, plan.takes)
    status.warn(*plan.warnings)
    status.say(plan.summary)


def _identity(path: Path) -> str:
    """What the names of a file that may not exist yet have in common. Windows and macOS ignore case."""
    return os.path.realpath(path).casefold()
