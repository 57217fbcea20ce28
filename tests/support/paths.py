"""Where the tests' data is."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "mosstts" / "demo"
# The repository holds a part of the conformance set; the variable names the whole one.
CONFORMANCE = Path(os.environ.get("MOSSTTS_CONFORMANCE_DIR") or ROOT / "tests" / "data" / "conformance").resolve()
MODELS = CONFORMANCE / "models"


def real_checkpoints():
    if not (folder := os.environ.get("MOSSTTS_CHECKPOINTS_DIR")):
        pytest.skip("MOSSTTS_CHECKPOINTS_DIR does not name the real repositories' configs and tokenizers")
    return Path(folder).resolve()


def whisper_folder():
    if not (folder := os.environ.get("MOSSTTS_WHISPER_DIR")):
        pytest.skip("MOSSTTS_WHISPER_DIR does not name a folder with openai/whisper-base")
    return Path(folder).resolve()
