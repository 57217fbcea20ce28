"""Reads and writes the file that marks a folder as the output of `mosstts quantize`."""

import json
from pathlib import Path

from ..core.errors import CheckpointError
from .config import Config

FILE_NAME = "quantization.json"
FORMAT = "mosstts-int4"
VERSION = 1


def read(folder: Path) -> str | None:
    """Return the short name of the model that was quantised, or None for any other folder."""
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    config = Config.read(path)
    if config.text("format", "") != FORMAT:
        return None
    version = config.integer("version")
    if version > VERSION:
        raise CheckpointError(
            f"{folder} has format version {version}, and this release reads up to {VERSION}. Update it."
        )
    return config.text("model")


def write(folder: Path, model: str, calibration_rows: int) -> None:
    facts = {"format": FORMAT, "version": VERSION, "model": model, "calibration_rows": calibration_rows}
    (folder / FILE_NAME).write_text(json.dumps(facts, indent=1), "utf-8")
