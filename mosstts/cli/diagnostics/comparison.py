"""Our side of a comparison with a checkpoint's own code. Only a user's explicit wish leads here."""

import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor

from ...core.errors import InputError
from ...decode.state import Job
from ...engine.base import Engine
from ...models.moss.engine import MossEngine

SCRIPT = Path(__file__).with_name("checkpoint_code.py")
COMPARABLE_FAMILIES = ("delay", "local", "local15")


def require_code(engine: Engine) -> MossEngine:
    if not isinstance(engine, MossEngine) or engine.info.family not in COMPARABLE_FAMILIES:
        raise InputError(f"{engine.info.label} cannot be compared: only the Delay and Local models can.")
    for folder in (engine.folder, engine.codec.tensors.folder):
        if not any(folder.glob("modeling_*.py")):
            raise InputError(
                f"{folder} has no code, since our download leaves it out. Add the .py files from the model's page."
            )
    return engine


def run_checkpoint_code(
    engine: MossEngine, python: str, job: Job, codes: Tensor, dtype: str, repeats: int = 1, **decoding: float
) -> dict[str, Any]:
    """Its `logits` for the job's first step and its `audio` for `codes`, with `load`, `runs` and `peak`."""
    require_code(engine)
    order = {
        "model": str(engine.folder),
        "codec": str(engine.codec.tensors.folder),
        "device": str(engine.device),
        "dtype": dtype,
        "prompt": job.prompt,
        "steps": job.max_steps,
        "sampling": {f"audio_{name}": value for name, value in asdict(job.audio_sampling).items()},
        "codes": codes,
        "decoding": decoding,
        "repeats": repeats,
    }
    with tempfile.TemporaryDirectory() as scratch:
        order_path, answer_path = Path(scratch, "order"), Path(scratch, "answer")
        torch.save(order, order_path)
        peak = run_watched([python, str(SCRIPT), str(order_path), str(answer_path)])
        return {**torch.load(answer_path, weights_only=True), "peak": peak}


def run_watched(command: list[str]) -> int:
    """The most RAM that the process held."""
    with tempfile.TemporaryFile() as log:
        try:
            process, peak = psutil.Popen(command, stdout=log, stderr=log), 0
        except OSError as error:
            raise InputError(f"{command[0]} cannot be started ({error.strerror}). Name a Python program.") from None
        try:
            while True:
                try:
                    # On Windows a virtual environment's python is only a launcher.
                    peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
                    status = process.wait(0.1)
                    break
                except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
                    continue
                except psutil.NoSuchProcess:
                    status = process.wait()
                    break
        finally:
            if process.poll() is None:
                process.kill()
        if status:
            log.seek(0)
            last_line = (log.read().decode(errors="replace").strip().splitlines() or [f"status {status}"])[-1]
            raise InputError(
                f"{Path(command[1]).name} failed ({last_line}). "
                "The makers' code needs transformers 5.0.0 and torchaudio."
            )
    return peak
