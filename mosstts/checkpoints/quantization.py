"""The file that marks a folder as the work of `mosstts quantize`."""

import json
from pathlib import Path

from ..core.errors import CheckpointError
from .config import Config

FILE_NAME = "quantization.json"
FORMAT, VERSION = "mosstts-int4", 1


def read(folder: Path) -> str | None:
    """The short name of the model that was quantised. None for any other folder."""
    if not (folder / FILE_NAME).is_file():
        return None
    config = Config.read(folder / FILE_NAME)
    if config.text("format", "") != FORMAT:
        return None
    if (version := config.integer("version")) > VERSION:
        raise CheckpointError(
            f"{folder} has format version {version}, and this release reads up to {VERSION}. Update it."
        )
    return config.text("model")


def write(folder: Path, model: str, calibration_rows: int) -> None:
    facts = {"format": FORMAT, "version": VERSION, "model": model, "calibration_rows": calibration_rows}
    (folder / FILE_NAME).write_text(json.dumps(facts, indent=1), "utf-8")
