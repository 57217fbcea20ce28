"""Writes a book as it is read: a tagged file with subtitles for each chapter, or one M4B with chapter marks."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..audio.chapters import require_chapter_support
from ..audio.covers import decode_cover, read_cover
from ..audio.delivery import CD_RATE, FILE_FORMATS, NO_PRESET, Delivery, Tags, require_among
from ..audio.files import FORMATS, AudioWriter, check_destination
from ..audio.mastering import Master
from ..audio.metering import measure
from ..audio.saving import Saved, Saver, outcome
from ..audio.spool import Spool
from ..core.cues import Cue, clock, delayed, to_srt
from ..core.errors import InputError, WriteError
from ..core.filenames import numbered_file
from ..core.messages import Message
from ..core.storage import make_folder, replacing, require_unprotected, write_text, writing
from ..core.types import Audio, OnProgress, Progress, Request, ignore_progress
from ..documents.blocks import list_left_out
from ..documents.chapter import Chapter
from ..documents.document import Document
from ..documents.files import read_document
from ..engine.base import Engine
from .book import Results, render_book, whole_plan
from .report import Rendering

ONE_FILE_SUFFIX = ".m4b"
COVER_NAME = "cover.jpg"
GENRE = "Audiobook"

# Called with each chapter's result once it is saved. Its summary is one line.
OnChapter = Callable[[Rendering], None]


def write_book(
    engine: Engine,
    request: Request,
    file: str | Path,
    target: str | Path,
    *,
    chapters: str = "",
    encoding: str = "auto",
    format: str = "mp3",
    preset: str = NO_PRESET,
    title: str = "",
    author: str = "",
    cover: str | Path | None = None,
    bitrate: int | None = None,
    sample_rate: int | None = None,
    **options: Any,
) -> Rendering:
    """Reads a book's file into `target`, which is a folder or ends in .m4b. `options` are those of `render`.

    `request.text` is not used, and the result has no audio.
    """
    delivery = Delivery(preset, title, author, read_cover(cover) if cover else None, bitrate, sample_rate)
    book = BookFiles(read_document(file, chapters, encoding), Path(target), format, delivery)
    return book.write(engine, request, **options)


class BookFiles:
    """The files of one book. Its own title, author and cover stand in for those that the delivery lacks."""

    def __init__(self, document: Document, target: Path, file_format: str, delivery: Delivery) -> None:
        """`file_format` is that of the files in a folder. What no such file could hold is refused."""
        require_among("format", file_format, FILE_FORMATS)
        self.target = target
        self._is_one_file = target.suffix.lower() == ONE_FILE_SUFFIX
        if self._is_one_file:
            require_chapter_support()
        elif target.suffix.lower() in FORMATS:
            raise InputError(f"{target} cannot hold chapters. Name a folder or an .m4b file, or use `mosstts say`.")
        self._suffix = ONE_FILE_SUFFIX if self._is_one_file else f".{file_format}"
        self._document = document
        self._delivery = delivery
        self._warnings = list(document.warnings)
        self._title = delivery.title.strip() or document.title
        self._author = delivery.author.strip() or document.author
        self._cover = delivery.cover or self._own_cover()
        delivery.encoding(self._suffix)

    @property
    def paths(self) -> list[Path]:
        """The audio files, and then their subtitles."""
        audio = [self.target] if self._is_one_file else list(map(self._chapter_path, self._document.chapters))
        return [*audio, *map(_subtitles_path, audio)]

    def write(self, engine: Engine, request: Request, on_chapter: OnChapter | None = None, **options: Any) -> Rendering:
        """Reads the book into its files, or with `plan_only` gives the plan. The result lists every segment."""
        on_progress = options.get("on_progress", ignore_progress)
        warnings = [*self._warnings, *self._delivery.check(self._suffix, options.get("loudness"))]
        if options.get("plan_only"):
            return self._plan(engine, request, options).with_warnings(warnings)
        self._check_destinations()
        on_progress(Progress("checking", 0, 1, warnings=tuple(warnings)))

        chapters = self._document.chapters
        results = []
        with _reassuring(), self._shelf(on_progress) as shelf:

            def write(index: int, audio: Audio) -> None:
                shelf.write(chapters[index], audio)

            with closing(self._render(engine, request, write, options)) as rendered:
                for index, last in rendered:
                    results.append(shelf.finish(chapters[index], last))
                    if on_chapter is not None:
                        on_chapter(results[-1])
        return self._whole(results, last, shelf.seconds).with_warnings(warnings)

    def _render(
        self, engine: Engine, request: Request, write: Callable[[int, Audio], None], options: dict[str, Any]
    ) -> Results:
        return render_book(engine, request, self._document.chapters, write, self._document.all_chapters, **options)

    def _plan(self, engine: Engine, request: Request, options: dict[str, Any]) -> Rendering:
        plans = [plan for _, plan in self._render(engine, request, _discard, options)]
        return whole_plan(plans).with_left_out(list_left_out(self._document.outside_chapters))

    def _whole(self, results: list[Rendering], last: Rendering, seconds: float) -> Rendering:
        """The last chapter's report counts the whole book, except for its length."""
        facts = [line for line in last.summary.splitlines() if not line.startswith("Length:")]
        count = f"{len(results)} chapter" + ("" if len(results) == 1 else "s")
        lines = [f"Wrote {self.target}: {count}, {clock(seconds)}", self._document.left_out_summary(), *facts]
        return replace(
            last,
            cues=(),
            summary="\n".join(filter(None, [*lines, *(result.summary for result in results)])),
            warnings=tuple(warning for result in results for warning in result.warnings),
            segments=tuple(segment for result in results for segment in result.segments),
        )

    def _own_cover(self) -> bytes | None:
        if self._document.cover is None:
            return None
        try:
            return decode_cover(io.BytesIO(self._document.cover.data), "the book's own cover")
        except InputError:
            self._warnings.append(Message("The book's own cover cannot be read, so it is left out. Give a {cover}."))
            return None

    def _check_destinations(self) -> None:
        if not self._is_one_file:
            make_folder(self.target)
        for path in self.paths:
            if path.suffix.lower() in FORMATS:
                check_destination(path)
            require_unprotected(path)

    def _chapter_path(self, chapter: Chapter) -> Path:
        return numbered_file(self.target, chapter.number, chapter.title, self._suffix)

    def _shelf(self, on_progress: OnProgress) -> _Folder | _OneFile:
        tags = Tags(self._title, self._author, self._title, genre=GENRE, cover=self._cover)
        if self._is_one_file:
            return _OneFile(self.target, self._delivery, tags, on_progress)
        return _Folder(self._chapter_path, self._delivery, tags, on_progress)


class _Folder(ExitStack):
    """A file for each chapter. Each is completed at once, so that it survives a later failure."""

    def __init__(
        self, path_of: Callable[[Chapter], Path], delivery: Delivery, tags: Tags, on_progress: OnProgress
    ) -> None:
        super().__init__()
        self.seconds = 0.0
        self._path_of = path_of
        self._delivery = delivery
        self._tags = tags
        self._on_progress = on_progress
        self._saver: Saver | None = None

    def write(self, chapter: Chapter, audio: Audio) -> None:
        if self._saver is None:
            tags = replace(self._tags, title=chapter.title, track=str(chapter.number))
            self._saver = self.enter_context(Saver(self._path_of(chapter), self._delivery, tags, self._on_progress))
        self._saver.write(audio)

    def finish(self, chapter: Chapter, result: Rendering) -> Rendering:
        assert self._saver is not None
        self.close()
        saved, self._saver = self._saver.saved, None
        path = self._path_of(chapter)
        write_text(_subtitles_path(path), result.delayed(saved.delay).subtitles)
        if not self.seconds:
            self._write_cover(path.with_name(COVER_NAME))
        self.seconds += saved.seconds
        return _chapter_result(result, saved, path.name)

    def _write_cover(self, path: Path) -> None:
        """Shops take the cover as a file of its own. One that is there may be the user's original, and stays."""
        if self._tags.cover is not None and not path.exists():
            with writing(path), replacing(path) as file:
                file.write(self._tags.cover)


class _OneFile(ExitStack):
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
            write_text(_subtitles_path(self._writer.path), to_srt(self._cues))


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


@contextmanager
def _reassuring() -> Iterator[None]:
    """Tells someone whose disk filled after hours of work what is left of it."""
    try:
        yield
    except WriteError as error:
        template = "{error} Finished chapters and stored takes are kept: make room, and run it again to go on."
        raise WriteError(Message(template, error=error.message)) from None


def _subtitles_path(audio: Path) -> Path:
    return audio.with_suffix(".srt")


def _discard(*_: object) -> None:
    """Receives the audio of a plan, which has none."""
