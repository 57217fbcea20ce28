"""MOSS-TTS Load Text."""

from typing import Any

from ..mosstts.documents.decoding import ENCODINGS
from ..mosstts.documents.files import SUFFIXES, read_chapters
from ..utils import backend, folders
from ..utils.constants import AUTO, CATEGORY
from . import widgets

NO_FILES = "(upload a file)"


class MossTTSLoadText:
    DESCRIPTION = "Reads TXT, Markdown, EPUB or subtitles from ComfyUI's input folder."
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = ("STRING",)
    RETURN_NAMES = ("text",)
    OUTPUT_TOOLTIPS = ("The text without markup. Subtitles keep their times, for Dub.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "file": widgets.choice(folders.input_files(SUFFIXES) or [NO_FILES], "Upload it with the button.")
            },
            "optional": {
                "chapters": widgets.line("Empty for all, or as in 1-3, 7. After a run the node lists them."),
                **widgets.advanced(
                    {"encoding": widgets.choice([AUTO, *ENCODINGS], "For a file whose encoding cannot be told.")}
                ),
            },
        }

    @classmethod
    def VALIDATE_INPUTS(cls, file: str) -> bool:
        """A file in a subfolder, or one just uploaded, is not in the menu. `load` checks the name."""
        return True

    @classmethod
    def IS_CHANGED(cls, file: str = "", **_: Any) -> str:
        return folders.file_state([folders.input_file(file, SUFFIXES)]) if file else ""

    def load(self, file: str, chapters: str = "", encoding: str = AUTO) -> dict[str, Any]:
        found = read_chapters(folders.input_file(file, SUFFIXES), chapters, encoding)
        return backend.node_result(("\n\n".join(chapter.text for chapter in found),), (), "\n".join(map(str, found)))
