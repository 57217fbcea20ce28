"""The recordings of Chatterbox's and CosyVoice3's official code. They are too large for the repository."""

import json
import os
from pathlib import Path

import pytest
from safetensors.torch import load_file

VARIABLE = "MOSSTTS_OTHER_CONFORMANCE_DIR"
FOLDER = Path(os.environ.get(VARIABLE) or "missing")
needs_cases = pytest.mark.skipif(not os.environ.get(VARIABLE), reason=f"{VARIABLE} is not set")


def case(name):
    return json.loads((FOLDER / "cases" / f"{name}.json").read_bytes())


def recorded(name):
    return load_file(FOLDER / "cases" / f"{name}.safetensors")


def model_folder(name):
    return FOLDER / "models" / name


def node_cases(prefix=""):
    """The names of the cases that are one call of a node."""
    names = sorted(path.stem for path in FOLDER.glob(f"cases/{prefix}*.json"))
    return [name for name in names if case(name).get("model")]
