"""The voice library: a folder of voice files that are found by name."""

import re
import shutil
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.messages import Message
from ..core.storage import acquire_lock, default_folder, remove_abandoned, replacing, writing
from ..core.types import Voice
from ..text.names import name_key
from .files import checksum, read_voice, require_storable, write_voice

SUFFIX = ".mossvoice"
LOCK_NAME = ".lock"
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
        require_storable(voice)
        # A library that cannot be written to may hold this voice already.
        if _holds(self._path_for(name), voice):
            return []
        # Without the lock, two writers would both keep the same earlier voice, and one new voice would be lost.
        with writing(self._path_for(name)), acquire_lock(self.folder / LOCK_NAME):
            remove_abandoned(self.folder)
            return self._replace(self._path_for(name), voice)

    def _path_for(self, name: str) -> Path:
        return self.path(name) or self.folder / f"{name}{SUFFIX}"

    def _replace(self, path: Path, voice: Voice) -> list[str]:
        warnings = []
        if path.exists() and not _holds(path, voice):
            earlier_name = self._keep_copy(path)
            warnings.append(f"There was another voice called {path.stem}. It is now {earlier_name}.")
        write_voice(voice, path)
        return warnings

    def _keep_copy(self, path: Path) -> str:
        """Copy the file to the first free name of the form "NAME (earlier 1)", and return that name."""
        taken = set(map(name_key, self.names()))
        number = 1
        while name_key(f"{path.stem} (earlier {number})") in taken:
            number += 1
        name = f"{path.stem} (earlier {number})"
        with path.open("rb") as original, replacing(self.folder / f"{name}{SUFFIX}") as copy:
            shutil.copyfileobj(original, copy)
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
