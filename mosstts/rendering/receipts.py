"""Remembers what each chapter's file was made from, so that a retake does not have the whole book encoded again."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from ..audio.saving import Saved
from ..core.storage import replacing

VERSION = 1  # raise it when the same audio and settings should give another file
BLOCK_BYTES = 1 << 20


class Receipt:
    """A small file in the resume folder. One that is lost or damaged costs only the time to encode again."""

    def __init__(self, resume: Path, audio_file: Path) -> None:
        self.path = resume / f"{hashlib.sha256(os.fsencode(audio_file.resolve())).hexdigest()}.receipt"
        self._audio_file = audio_file

    def find(self, source: str) -> Saved | None:
        """What is known of the audio file, if it is still as it was made from the samples and settings in `source`."""
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            facts = json.loads(self.path.read_bytes())
            if (facts["version"], facts["source"]) == (VERSION, source) and facts["file"] == self._file_digest():
                return Saved(float(facts["seconds"]), float(facts["delay"]), str(facts["levels"]))
        return None

    def store(self, source: str, saved: Saved) -> None:
        if saved.warnings:  # they have to be given again
            return
        with suppress(OSError), replacing(self.path) as file:
            facts = {"version": VERSION, "source": source, "file": self._file_digest()}
            facts |= {"seconds": saved.seconds, "delay": saved.delay, "levels": saved.levels}
            file.write(json.dumps(facts).encode())

    def _file_digest(self) -> str:
        digest = hashlib.sha256()
        with self._audio_file.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                digest.update(block)
        return digest.hexdigest()
