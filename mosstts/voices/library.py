"""Voice files, and a folder of them. A file holds the recording itself, so it serves every model."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import safetensors.torch
import torch

from ..core.errors import InputError
from ..core.storage import default_folder, replacing, safetensors_metadata, writing
from ..core.types import Audio, Voice
from ..text.names import name_key

SUFFIX = ".mossvoice"
FORMAT, VERSION = "mosstts-voice", 1
LONGEST_NAME = 60
# What some file system refuses or reads as a path.
UNUSABLE = re.compile(
    r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]|^\.|\.$|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)', re.IGNORECASE
)


def read_voice(path: str | Path) -> Voice:
    path = Path(path)
    try:
        data = path.read_bytes()
        facts = safetensors_metadata(data)
        if facts["format"] == FORMAT and int(facts["version"]) > VERSION:
            raise InputError(
                f"{path} has format version {facts['version']}, which is newer than this release. Update it."
            )
        voice = Voice(
            Audio(safetensors.torch.load(data)["samples"], int(facts["rate"])),
            facts["transcript"],
            f"The voice {path.stem}",
        )
        if facts["format"] == FORMAT and facts["sha256"] == _checksum(voice):
            return voice
    except InputError:
        raise
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError):
        pass
    raise InputError(f"{path} is damaged or is not a voice file. Copy it again, or save the voice anew.")


def write_voice(voice: Voice, path: str | Path) -> None:
    facts = {"format": FORMAT, "version": VERSION, "rate": voice.audio.rate, "transcript": voice.transcript}
    metadata = {name: str(value) for name, value in facts.items()} | {"sha256": _checksum(voice)}
    with writing(Path(path)), replacing(Path(path)) as file:
        file.write(safetensors.torch.save({"samples": _stored_samples(voice)}, metadata))


@dataclass(frozen=True)
class VoiceLibrary:
    """Names match in any case and spacing, as they would on Windows."""

    folder: Path

    @classmethod
    def default(cls) -> "VoiceLibrary":
        return cls(default_folder("voices"))

    def names(self) -> list[str]:
        return [path.stem for path in self._paths()]

    def named_in(self, text: str) -> list[str]:
        squeezed = "".join(name_key(text).split())
        return [name for name in self.names() if "".join(name_key(name).split()) in squeezed]

    def path(self, name: str) -> Path | None:
        return next((path for path in self._paths() if name_key(path.stem) == name_key(name)), None)

    def load(self, name: str) -> Voice:
        if (path := self.path(name)) is None:
            known = f"It has: {', '.join(self.names()[:30])}" if self.names() else "It is empty"
            raise InputError(
                f"The voice library has no {name!r}. {known}. Save the voice, or put its file in {self.folder}."
            )
        return read_voice(path)

    def save(self, voice: Voice, name: str) -> list[str]:
        """Another voice of that name is kept under a new one, which the returned warning gives."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        if not name or len(name) > LONGEST_NAME or UNUSABLE.search(name):
            raise InputError(f"name: {name!r} cannot name a file. Use 1 to {LONGEST_NAME} letters, digits and spaces.")
        warnings, path = [], self.path(name) or self.folder / f"{name}{SUFFIX}"
        with writing(path):
            self.folder.mkdir(parents=True, exist_ok=True)
            if path.exists():
                if _holds(path, voice):
                    return []
                kept = next(n for n in (f"{path.stem} (earlier {n})" for n in count(1)) if self.path(n) is None)
                with replacing(self.folder / f"{kept}{SUFFIX}") as copy:
                    copy.write(path.read_bytes())
                warnings.append(f"There was another voice called {path.stem}. It is now {kept}.")
        write_voice(voice, path)
        return warnings

    def _paths(self) -> list[Path]:
        found = (path for path in self.folder.glob("[!.]*") if path.suffix.lower() == SUFFIX)
        return sorted(found, key=lambda path: name_key(path.stem))


def _holds(path: Path, voice: Voice) -> bool:
    try:
        return _checksum(read_voice(path)) == _checksum(voice)
    except InputError:
        return False


def _stored_samples(voice: Voice) -> torch.Tensor:
    return voice.audio.samples.to("cpu", torch.float32).contiguous()


def _checksum(voice: Voice) -> str:
    described = f"{len(voice.audio.samples)} {voice.audio.rate} {voice.transcript}".encode()
    return hashlib.sha256(described + _stored_samples(voice).numpy().tobytes()).hexdigest()
