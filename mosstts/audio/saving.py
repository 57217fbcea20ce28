"""Saves a render as a `Delivery` asks: the audio, and beside it the track of each character."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ..core.messages import Message
from ..core.storage import remove_abandoned, replacing, writing
from ..core.types import Audio, OnProgress, Progress, ignore_progress
from .delivery import CD_RATE, Delivery, Preset, Tags
from .files import AudioWriter, Encoder, check_destination
from .mastering import Master
from .metering import PIECE_SECONDS, Levels, decoded_pieces, measure
from .spool import Spool

# Gives the file of a track, from its number and its character's name.
TrackPath = Callable[[int, str], Path]


@dataclass(frozen=True)
class Saved:
    """What there is to tell of a finished file."""

    seconds: float = 0.0
    delay: float = 0.0  # seconds by which a preset's room tone has moved the speech
    levels: str = ""  # as they were measured, under a preset
    warnings: tuple[str, ...] = ()
    tracks: tuple[Path, ...] = ()


class Saver:
    """Takes audio piece by piece. The files appear at the end of the block, and `saved` then tells of them.

    Without a preset the audio is encoded as it comes. With one it waits in a spool, as the gain depends on all of it.
    """

    def __init__(
        self,
        path: Path,
        delivery: Delivery,
        tags: Tags | None = None,
        on_progress: OnProgress = ignore_progress,
        track_path: TrackPath | None = None,
    ) -> None:
        """`tags` take the place of the delivery's. Without `track_path`, tracks are dropped."""
        check_destination(path)
        self.saved = Saved()
        self._path = path
        self._delivery = delivery
        self._tags = tags or delivery.tags
        self._on_progress = on_progress
        self._track_path = track_path
        self._opened = ExitStack()
        self._tracks: dict[str, Path] = {}  # by character
        self._outlets: dict[Path, AudioWriter | Spool] = {}

    def __enter__(self) -> Saver:
        return self

    def write(self, audio: Audio) -> None:
        self._write(self._path, self._tags, audio)

    def write_track(self, name: str, audio: Audio) -> None:
        if self._track_path is None:
            return
        if name not in self._tracks:
            self._tracks[name] = self._track_path(len(self._tracks) + 1, name)
            check_destination(self._tracks[name])
        self._write(self._tracks[name], self._track_tags(name), audio)

    def save_spooled(self, source: Spool) -> Saved:
        """Saves audio that is already whole. It takes the place of the block and of `write`."""
        if self._delivery.mastering:
            return self._master(source, self._delivery.mastering)
        step = PIECE_SECONDS * source.rate
        with self:
            for start in range(0, source.length, step):
                self._on_progress(Progress("saving", start, source.length, self._path.name))
                self.write(Audio(source.read(start, min(start + step, source.length)), source.rate))
        return self.saved

    def __exit__(self, kind: type[BaseException] | None, failure: BaseException | None, trace: Any) -> None:
        if failure is not None:
            self._opened.__exit__(kind, failure, trace)
            return
        with self._opened:
            source = self._outlets.get(self._path)
            if self._delivery.mastering and isinstance(source, Spool):
                self.saved = self._master(source, self._delivery.mastering)
            elif isinstance(source, AudioWriter):
                self.saved = Saved(source.seconds)
        self.saved = replace(self.saved, tracks=tuple(self._tracks.values()))

    def _write(self, path: Path, tags: Tags, audio: Audio) -> None:
        with writing(path):
            if path not in self._outlets:
                self._outlets[path] = self._open(path, tags)
            self._outlets[path].write(audio)

    def _open(self, path: Path, tags: Tags) -> AudioWriter | Spool:
        if self._delivery.mastering:
            return self._opened.enter_context(closing(Spool(path.parent)))
        return self._opened.enter_context(AudioWriter(path, self._delivery.encoding(path.suffix), tags))

    def _track_tags(self, name: str) -> Tags:
        return replace(self._tags, title=name, album=self._tags.title)

    def _master(self, source: Spool, preset: Preset) -> Saved:
        rate = self._delivery.encoding(self._path.suffix).sample_rate or CD_RATE
        remove_abandoned(self._path.parent)
        with writing(self._path), replacing(self._path) as file:
            master = Master(source, preset, rate, self._path.name, self._on_progress)
            levels = master.settle(partial(self._encode_and_measure, file))
        for name, path in self._tracks.items():
            track = self._outlets[path]
            assert isinstance(track, Spool)
            with (
                writing(path),
                AudioWriter(path, self._delivery.encoding(path.suffix), self._track_tags(name)) as writer,
            ):
                for piece in master.pieces(track):
                    writer.write(piece)
        return outcome(master, preset, levels, self._path.name)

    def _encode_and_measure(self, file: BinaryIO, pieces: Iterable[Audio]) -> Levels:
        file.seek(0)
        file.truncate()
        with Encoder(file, self._path.suffix, self._delivery.encoding(self._path.suffix), self._tags) as encoder:
            for piece in pieces:
                encoder.write(piece)
        with closing(decoded_pieces(file)) as decoded:
            return measure(map(self._checked_for_cancel, decoded))

    def _checked_for_cancel(self, piece: Audio) -> Audio:
        self._on_progress(Progress("saving", 1, 1, self._path.name))
        return piece


def outcome(master: Master, preset: Preset, levels: Levels, name: str) -> Saved:
    """What to tell of audio that has been mastered. `name` is what a warning calls it."""
    level = f"RMS {levels.rms:.1f} dB" if preset.level_is_rms else f"{levels.lufs:.1f} LUFS"
    described = f"{level}, peak {levels.true_peak:.1f} dB"
    if master.fits(levels):
        return Saved(master.seconds, master.delay, described)
    template = "{name} misses {preset} ({levels}). It is mostly silence or clicks; shorten its pauses, or add to it."
    return Saved(master.seconds, master.delay, described, (Message(template, name=name, levels=described),))
