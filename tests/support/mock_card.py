"""Calls a test's function in a new process that has a mock CUDA card. `null_cuda/README.md` says what that proves.

    def speak(precision):                       # at the top level of a test file
        engine = mosstts.load("local-v1.5", precision=precision)
        with bookkeeping():
            mosstts.render(engine, mosstts.Request("Hello.", max_new_tokens=16), single_take=True)
        return null_cuda.counts()._asdict()     # anything that JSON can hold

    def test_it(on_card, real_size_models):
        counts = on_card(speak, "int8", card=Card(sm=75), models=real_size_models)

With `comfy=True` the process also has ComfyUI's real memory management, and `import pack` gives the node pack as
ComfyUI loads it. Use `pack.mosstts` there, because the plain `mosstts` is a second copy.
"""

import inspect
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 900


@dataclass(frozen=True)
class Card:
    sm: int = 86  # the compute capability: 75 is Turing, 86 Ampere
    vram: int = 12288  # MiB
    taken: int = 1024  # the MiB that the desktop and the CUDA context take
    allocator: str = "cudaMallocAsync"  # ComfyUI's default; torch's is "native"


def on_mock(comfyui, card, command):
    """The command that runs `command` on the card."""
    if sys.platform != "linux":
        pytest.skip("the mock card runs only on Linux")
    if not (shutil.which("g++") and shutil.which("nm")):
        pytest.skip("building the mock card needs g++ and nm")
    flags = [f"--{name}={value}" for name, value in vars(card).items()]
    return [comfyui.python, HERE / "null_cuda" / "run.py", *flags, "--", *command]


def call(comfyui, scratch, function, *arguments, card=None, comfy=False, dynamic_vram=False, models=None):
    """What `function(*arguments)` returns there. The test fails if it raises or the process dies."""
    result = scratch / "mock-card-result.json"
    order = {
        "file": inspect.getfile(inspect.unwrap(function)),
        "function": function.__name__,
        "arguments": arguments,
        "result": result,
        "comfy_folder": comfyui.folder if comfy or dynamic_vram else None,
        "comfy_base": scratch,
        "dynamic_vram": dynamic_vram,
        "models": models,
        "test_packages": sysconfig.get_path("purelib"),
    }
    inside = [comfyui.python, HERE / "mock_card_process.py", json.dumps(order, default=os.fspath)]
    command = on_mock(comfyui, card or Card(), inside)
    finished = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    print(finished.stdout)
    assert finished.returncode == 0, f"exit status {finished.returncode}\n{finished.stderr[-6000:]}"
    return json.loads(result.read_text())
