"""MOSS-TTS Book."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..mosstts import Request, Voice
from ..mosstts.audio.delivery import FILE_FORMATS
from ..mosstts.core.filenames import safe_title
from ..mosstts.documents.decoding import ENCODINGS
from ..mosstts.documents.files import SUFFIXES, read_document
from ..utils import folders, outputs
from ..utils.constants import AUTO, VOICE
from ..utils.file_state import WrittenFiles, file_state
from . import delivery, widgets
from .base import TAKES_TOOLTIP, SpeechNode, manner_fields
from .load_text import NO_FILES

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering

ONE_FILE_FORMAT = "m4b"


class MossTTSBook(SpeechNode):
    DESCRIPTION = "Reads a book of any length, and saves each chapter as it goes, with subtitles, tags and a cover."
    OUTPUT_NODE = True
    RETURN_TYPES = ("STRING", "STRING")
    RETURN_NAMES = ("report", "takes")
    OUTPUT_TOOLTIPS = ("The files that were written, their levels, and any warnings.", TAKES_TOOLTIP)
    OPTION_INPUTS = (*SpeechNode.OPTION_INPUTS, "book")
    _written = WrittenFiles()

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        files = folders.input_files(SUFFIXES) or [NO_FILES]
        formats = "m4b is one file with chapter marks. The others are a file for each chapter."
        prefix = "A folder in ComfyUI's output folder. The book is saved there under its file's name."
        encoding = widgets.choice([AUTO, *ENCODINGS], "For a file whose encoding cannot be told.")
        return {
            "required": {
                **widgets.pipe(),
                "file": widgets.choice(files, "Upload it with the button.", moss_suffixes=SUFFIXES),
                "chapters": widgets.line("Empty for all, or as in 1-3, 7. You can also tick them in the list."),
                "format": widgets.choice([*FILE_FORMATS, ONE_FILE_FORMAT], formats),
                "filename_prefix": widgets.line(prefix, default="audiobooks"),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {
                "voice": widgets.socket(VOICE, "The narrator, from Voice or Load Voice. Without it, one is made up."),
                **widgets.quote_voice(),
                **delivery.inputs("Without it, the book's own is used."),
                **widgets.language(),
                **widgets.long_form(),
                **widgets.directing(),
                **widgets.advanced({"encoding": encoding}),
                **widgets.manner(),
            },
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def VALIDATE_INPUTS(
        cls, language: str | None = None, file: str = "", bitrate: Any = AUTO, sample_rate: Any = AUTO
    ) -> bool | str:
        """Replaces ComfyUI's check of these menus, which lack subfolders and take no numbers. The run checks them."""
        return super().VALIDATE_INPUTS(language)

    @classmethod
    def IS_CHANGED(cls, node_id: str | None = None, **settings: Any) -> str:
        losses = cls._written.losses(node_id, settings)
        file = settings.get("file")  # None if the name comes over a link
        return f"{losses} {file_state(folders.input_file(file, SUFFIXES)) if file else ''}"

    def generate(self, *args: Any, **inputs: Any) -> dict[str, Any]:
        from ..mosstts.rendering.book_files import BookFiles

        warnings: list[str] = []
        file = folders.input_file(inputs.pop("file"), SUFFIXES)
        chapters = inputs.pop("chapters")
        file_format = inputs.pop("format")
        document = read_document(file, chapters, inputs.pop("encoding", AUTO))
        target = outputs.folder(inputs.pop("filename_prefix")) / _book_name(file, chapters, file_format)
        chapter_format = FILE_FORMATS[0] if file_format == ONE_FILE_FORMAT else file_format
        book = BookFiles(document, target, chapter_format, delivery.take_delivery(inputs, warnings))

        result = super().generate(*args, book=book, early_warnings=warnings, **inputs)
        if not inputs.get("plan_only"):
            written = [path for path in book.paths if path.exists()]
            self._written.record(inputs.get("node_id"), written)
            result["ui"] |= outputs.listing(written)
        return result

    def request(
        self, warnings: list[str], early_warnings: list[str], voice: Voice | None = None, **manner: Any
    ) -> Request:
        warnings += early_warnings
        return Request("", voices=(voice,), **manner_fields(**manner))

    def render(self, engine: Engine, request: Request, **options: Any) -> Rendering:
        return options.pop("book").write(engine, request, **options)


def _book_name(file: Path, chapters: str, file_format: str) -> str:
    """The name of the book's folder, or of its M4B. One that holds only some chapters must not replace the whole."""
    name = " ".join(file.stem.replace(".", " ").split()) or "book"  # what follows a dot would pass for a format
    if file_format != ONE_FILE_FORMAT:
        return name
    return f"{name} {safe_title(chapters)}".strip() + f".{ONE_FILE_FORMAT}"
