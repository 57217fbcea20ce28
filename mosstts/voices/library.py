"""The voice library: a folder of voice files that are found by name."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.messages import Message
from ..core.storage import default_folder, replacing, writing
from ..core.types import Voice
from ..text.names import name_key
from .files import checksum, read_voice, write_voice

SUFFIX = ".mossvoice"
MAX_NAME_CHARACTERS = 60
MAX_LISTED_NAMES = 30
# What some file system refuses or reads as a path: certain characters, a dot at either end, and Windows' device names.
UNUSABLE_NAME = re.compile(
    r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]|^\.|\.$|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)', re.IGNORECASE
)


@dataclass(frozen=True)
class VoiceLibrary:
    """A folder of voice files. Names match in any case and spacing, so a library works alike on every system."""

    folder: Path

    @classmethod
    def default(cls) -> "VoiceLibrary":
        """The library that the command uses."""
        return cls(default_folder("voices"))

    def names(self) -> list[str]:
        """The voices' names in alphabetical order."""
        return [path.stem for path in self._paths()]

    def named_in(self, text: str) -> list[str]:
        """The names that occur anywhere in the text, also inside a word."""
        searched = _key_without_spaces(text)
        return [name for name in self.names() if _key_without_spaces(name) in searched]

    def path(self, name: str) -> Path | None:
        """The file of the voice with that name, if there is one."""
        key = name_key(name)
        for path in self._paths():
            if name_key(path.stem) == key:
                return path
        return None

    def load(self, name: str) -> Voice:
        """Open the voice with that name."""
        path = self.path(name)
        if path is not None:
            return read_voice(path)
        names = ", ".join(self.names()[:MAX_LISTED_NAMES])
        contents = f"It has: {names}" if names else "It is empty"
        raise InputError(
            f"The voice library has no {name!r}. {contents}. Save the voice, or put its file in {self.folder}."
        )

    def save(self, voice: Voice, name: str) -> list[str]:
        """Store the voice, and return any warning. Another voice of that name is kept under a new one."""
        name = _checked_name(name)
        path = self.path(name) or self.folder / f"{name}{SUFFIX}"
        warnings = []
        with writing(path):
            self.folder.mkdir(parents=True, exist_ok=True)
            if _holds(path, voice):
                return []
            if path.exists():
                earlier_name = self._keep_copy(path)
                warnings.append(f"There was another voice called {path.stem}. It is now {earlier_name}.")
        write_voice(voice, path)
        return warnings

    def _keep_copy(self, path: Path) -> str:
        """Copy the file to the first free name of the form "NAME (earlier 1)", and return that name."""
        number = 1
        while self.path(f"{path.stem} (earlier {number})"):
            number += 1
        name = f"{path.stem} (earlier {number})"
        with replacing(self.folder / f"{name}{SUFFIX}") as copy:
            copy.write(path.read_bytes())
        return name

    def _paths(self) -> list[Path]:
        visible = self.folder.glob("[!.]*")  # macOS leaves a hidden "._NAME" beside each file on a foreign disk
        voice_files = [path for path in visible if path.suffix.lower() == SUFFIX]
        return sorted(voice_files, key=lambda path: name_key(path.stem))


def _checked_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not 1 <= len(name) <= MAX_NAME_CHARACTERS or UNUSABLE_NAME.search(name):
        raise InputError(
            Message(
                "{name}: {typed!r} cannot name a file. Use 1 to {limit} letters, digits and spaces.",
                typed=name,
                limit=MAX_NAME_CHARACTERS,
            )
        )
    return name


def _key_without_spaces(text: str) -> str:
    return name_key(text).replace(" ", "")


def _holds(path: Path, voice: Voice) -> bool:
    try:
        return checksum(read_voice(path)) == checksum(voice)
    except InputError:
        return False
