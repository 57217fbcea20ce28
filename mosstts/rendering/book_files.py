"""Writes a book as it is read: a tagged file with subtitles for each chapter, or one M4B with chapter marks."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..audio.chapters import require_chapter_support
from ..audio.covers import decode_cover, read_cover
from ..audio.delivery import FILE_FORMATS, NO_PRESET, Delivery, Tags, require_among
from ..audio.files import FORMATS, check_destination
from ..core.cues import clock
from ..core.errors import InputError, WriteError
from ..core.filenames import leftover_warnings, numbered_file
from ..core.messages import Message
from ..core.storage import make_folder, require_unprotected
from ..core.types import Audio, OnProgress, Progress, Request, ignore_progress
from ..documents.blocks import list_left_out
from ..documents.chapter import Chapter
from ..documents.document import Document
from ..documents.files import read_document
from ..engine.base import Engine
from .book import Results, render_book, whole_plan
from .book_writers import ChapterFolder, OneFile, subtitles_path
from .report import Rendering

ONE_FILE_SUFFIX = ".m4b"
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
        return [*audio, *map(subtitles_path, audio)]

    def write(self, engine: Engine, request: Request, on_chapter: OnChapter | None = None, **options: Any) -> Rendering:
        """Reads the book into its files, or with `plan_only` gives the plan. The result lists every segment."""
        on_progress = options.get("on_progress", ignore_progress)
        warnings = [*self._warnings, *self._delivery.check(self._suffix, options.get("loudness"))]
        if options.get("plan_only"):
            return self._plan(engine, request, options).with_warnings(warnings)
        self._check_destinations()
        if not self._is_one_file:
            whole = self._document.all_chapters or self._document.chapters
            warnings += leftover_warnings(list(map(self._chapter_path, whole)))
        on_progress(Progress("checking", 0, 1, warnings=tuple(warnings)))

        chapters = self._document.chapters
        results = []
        with _reassuring(), self._writer(on_progress, options.get("resume")) as writer:

            def write(index: int, audio: Audio) -> None:
                writer.write(chapters[index], audio)

            with closing(self._render(engine, request, write, options)) as rendered:
                for index, last in rendered:
                    results.append(writer.finish(chapters[index], last))
                    if on_chapter is not None:
                        on_chapter(results[-1])
        return self._whole(results, last, writer.seconds).with_warnings(warnings)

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

    def _writer(self, on_progress: OnProgress, resume: Path | None) -> ChapterFolder | OneFile:
        tags = Tags(self._title, self._author, self._title, genre=GENRE, cover=self._cover)
        if self._is_one_file:
            return OneFile(self.target, self._delivery, tags, on_progress)
        return ChapterFolder(self._chapter_path, self._delivery, tags, on_progress, resume)


@contextmanager
def _reassuring() -> Iterator[None]:
    """Tells someone whose disk filled after hours of work what is left of it."""
    try:
        yield
    except WriteError as error:
        template = "{error} Finished chapters and stored takes are kept: make room, and run it again to go on."
        raise WriteError(Message(template, error=error.message)) from None


def _discard(*_: object) -> None:
    """Receives the audio of a plan, which has none."""
