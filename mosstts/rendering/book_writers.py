"""Take a book's audio chapter by chapter, and write it as a folder of files or as one M4B."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from ..audio.delivery import CD_RATE, Delivery, Tags
from ..audio.files import AudioWriter
from ..audio.mastering import Master
from ..audio.metering import measure
from ..audio.saving import Saved, Saver, outcome
from ..audio.spool import Spool
from ..core.cues import Cue, clock, delayed, to_srt
from ..core.messages import Message
from ..core.storage import replacing, write_text, writing
from ..core.types import Audio, OnProgress
from ..documents.chapter import Chapter
from .receipts import Receipt
from .report import Rendering

COVER_NAME = "cover.jpg"


class ChapterFolder(ExitStack):
    """A file for each chapter. Each is completed at once, so that it survives a later failure."""

    def __init__(
        self,
        path_of: Callable[[Chapter], Path],
        delivery: Delivery,
        tags: Tags,
        on_progress: OnProgress,
        resume: Path | None,
    ) -> None:
        """With a `resume` folder, a file that would come out as it is stays untouched."""
        super().__init__()
        self.seconds = 0.0
        self._path_of = path_of
        self._delivery = delivery
        self._tags = tags
        self._on_progress = on_progress
        self._resume = resume
        self._spool: Spool | None = None
        self._digest = hashlib.sha256()  # of the chapter's samples

    def write(self, chapter: Chapter, audio: Audio) -> None:
        path = self._path_of(chapter)
        with writing(path):
            if self._spool is None:
                self._spool = self.enter_context(closing(Spool(path.parent)))
                self._digest = hashlib.sha256(f"{audio.rate} {len(audio.samples)}".encode())
            self._spool.write(audio)
        self._digest.update(audio.samples.numpy().tobytes())

    def finish(self, chapter: Chapter, result: Rendering) -> Rendering:
        assert self._spool is not None
        path = self._path_of(chapter)
        saved = self._save(self._spool, path, replace(self._tags, title=chapter.title, track=str(chapter.number)))
        self.close()
        self._spool = None
        write_text(subtitles_path(path), result.delayed(saved.delay).subtitles)
        if not self.seconds:
            self._write_cover(path.with_name(COVER_NAME))
        self.seconds += saved.seconds
        return _chapter_result(result, saved, path.name)

    def _save(self, spool: Spool, path: Path, tags: Tags) -> Saved:
        saver = Saver(path, self._delivery, tags, self._on_progress)
        if self._resume is None:
            return saver.save_spooled(spool)
        self._digest.update(ascii((self._delivery, tags)).encode() + (tags.cover or b""))
        source = self._digest.hexdigest()
        receipt = Receipt(Path(self._resume), path)
        saved = receipt.find(source)
        if saved is None:
            saved = saver.save_spooled(spool)
            receipt.store(source, saved)
        return saved

    def _write_cover(self, path: Path) -> None:
        """Shops take the cover as a file of its own. One that is there may be the user's original, and stays."""
        if self._tags.cover is not None and not path.exists():
            with writing(path), replacing(path) as file:
                file.write(self._tags.cover)


class OneFile(ExitStack):
    """An M4B. A preset's levels are measured before the encoder, since a chapter cannot be encoded again."""

    def __init__(self, path: Path, delivery: Delivery, tags: Tags, on_progress: OnProgress) -> None:
        super().__init__()
        self._delivery = delivery
        self._on_progress = on_progress
        self._marks: list[Cue] = []
        self._cues: list[Cue] = []
        self._spool: Spool | None = None
        self.push(self._write_subtitles)  # last of all, so that they never stand beside an earlier book
        self._writer = self.enter_context(AudioWriter(path, delivery.encoding(path.suffix), tags))
        self.push(self._mark_chapters)
        self.callback(self._close_spool)

    @property
    def seconds(self) -> float:
        return self._writer.seconds

    def write(self, chapter: Chapter, audio: Audio) -> None:
        if self._delivery.mastering is None:
            self._writer.write(audio)
            return
        with writing(self._writer.path):
            self._spool = self._spool or Spool(self._writer.path.parent)
            self._spool.write(audio)

    def finish(self, chapter: Chapter, result: Rendering) -> Rendering:
        start = self._marks[-1].end if self._marks else 0.0
        name = f"{chapter.number}. {chapter.title}"
        saved = self._master(name)
        self._marks.append(Cue(start, self.seconds, chapter.title))
        self._cues += delayed(result.cues, start + saved.delay)
        return _chapter_result(result, replace(saved, seconds=self.seconds - start), name)

    def _master(self, name: str) -> Saved:
        preset = self._delivery.mastering
        if preset is None or self._spool is None:
            return Saved()
        with writing(self._writer.path):
            master = Master(self._spool, preset, self._delivery.sample_rate or CD_RATE, name, self._on_progress)
            levels = master.settle(measure)
            for piece in master.pieces():
                self._writer.write(piece)
        self._close_spool()
        return outcome(master, preset, levels, name)

    def _close_spool(self) -> None:
        if self._spool is not None:
            self._spool.close()
            self._spool = None

    def _mark_chapters(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._writer.set_chapters(self._marks)

    def _write_subtitles(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            write_text(subtitles_path(self._writer.path), to_srt(self._cues))


def _chapter_result(result: Rendering, saved: Saved, name: str) -> Rendering:
    """A chapter's result once it is saved. A doubt gives a time within the chapter, so it gets the chapter's name."""
    doubts = {segment.doubt for segment in result.segments if segment.doubt}

    def named(warning: str) -> str:
        is_doubt = any(doubt in warning for doubt in doubts)
        return Message("{name}: {warning}", name=name, warning=warning) if is_doubt else warning

    return replace(
        result.delayed(saved.delay),
        cues=(),
        summary=", ".join(filter(None, [f"{name}: {clock(saved.seconds)}", saved.levels])),
        warnings=(*map(named, result.warnings), *saved.warnings),
    )


def subtitles_path(audio: Path) -> Path:
    return audio.with_suffix(".srt")
