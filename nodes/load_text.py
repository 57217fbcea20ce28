"""MOSS-TTS Load Text."""

from typing import Any

from ..mosstts.documents.decoding import ENCODINGS
from ..mosstts.documents.files import SUFFIXES, read_document
from ..utils import canvas, folders
from ..utils.constants import AUTO, CATEGORY
from ..utils.file_state import file_state
from . import widgets

NO_FILES = "(upload a file)"


class MossTTSLoadText:
    DESCRIPTION = "Reads TXT, Markdown, EPUB, Word, PDF, HTML or subtitles from ComfyUI's input folder."
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = ("STRING", "STRING")
    RETURN_NAMES = ("text", "left_out")
    OUTPUT_TOOLTIPS = (
        "The text without markup. Subtitles keep their times, for Dub.",
        "A line for each note, page number or other thing that is not in the text.",
    )

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        files = folders.input_files(SUFFIXES) or [NO_FILES]
        encoding = widgets.choice([AUTO, *ENCODINGS], "For a file whose encoding cannot be told.")
        return {
            # web/upload.js reads the suffixes, to refuse other files before they are uploaded.
            "required": {"file": widgets.choice(files, "Upload it with the button.", moss_suffixes=SUFFIXES)},
            "optional": {
                "chapters": widgets.line("Empty for all, or as in 1-3, 7. You can also tick them in the list."),
                **widgets.advanced({"encoding": encoding}),
            },
        }

    @classmethod
    def VALIDATE_INPUTS(cls, file: str) -> bool:
        """Replaces ComfyUI's check of the menu, which lacks the files in subfolders. `load` checks the name."""
        return True

    @classmethod
    def IS_CHANGED(cls, file: str = "", **_: Any) -> str:
        if not file:  # The name comes over a link.
            return ""
        return file_state(folders.input_file(file, SUFFIXES))

    def load(self, file: str, chapters: str = "", encoding: str = AUTO) -> dict[str, Any]:
        document = read_document(folders.input_file(file, SUFFIXES), chapters, encoding)
        summary = "\n".join(filter(None, [document.left_out_summary(), *map(str, document.chapters)]))
        return canvas.node_result((document.text, "\n".join(document.left_out_lines())), document.warnings, summary)
