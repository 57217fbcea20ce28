"""Runs a checkpoint's own code in another process, so that we can compare with it. The user must have asked for it."""

import subprocess
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import psutil
import torch
from torch import Tensor

from ...core.errors import InputError
from ...decode.job import Job
from ...engine.base import Engine
from ...models.moss.engine import MossEngine

SCRIPT = Path(__file__).with_name("checkpoint_code.py")
COMPARABLE_FAMILIES = ("delay", "local", "local15")
POLL_SECONDS = 0.1


def require_code(engine: Engine) -> MossEngine:
    """Refuse a model that we cannot compare, or whose folders lack the makers' code."""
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
    """Have the checkpoint's code generate `job` and decode `codes`, `repeats` times, in the interpreter `python`.

    The answer holds:
        logits    of the audio heads in the job's first step, [codebooks, codes]
        audio     the decoded `codes`, [channels, samples]
        load      the seconds until those logits, loading included
        runs      for each repeat, the seconds of generating, and of generating and decoding together
        peak      the most bytes of RAM that the process held
        gpu_peak  the same for the GPU's memory
    """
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
        order_path = Path(scratch, "order")
        answer_path = Path(scratch, "answer")
        torch.save(order, order_path)
        peak_bytes = run_watched([python, str(SCRIPT), str(order_path), str(answer_path)])
        return {**torch.load(answer_path, weights_only=True), "peak": peak_bytes}


def run_watched(command: list[str]) -> int:
    """Run a Python script to its end, and return the most bytes of RAM that it held."""
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        except OSError as error:
            raise InputError(f"{command[0]} cannot be started ({error.strerror}). Name a Python program.") from None
        try:
            peak_bytes = _wait_and_measure(process)
        finally:
            process.kill()  # for Ctrl+C; it does nothing to a process that has ended
        if process.returncode:
            cause = _last_line(log) or f"status {process.returncode}"
            raise InputError(
                f"{Path(command[1]).name} failed ({cause}). The makers' code needs transformers 5.0.0 and torchaudio."
            )
    return peak_bytes


def _wait_and_measure(process: subprocess.Popen[bytes]) -> int:
    peak_bytes = 0
    while process.returncode is None:
        with suppress(psutil.NoSuchProcess):
            peak_bytes = max(peak_bytes, _resident_bytes(psutil.Process(process.pid)))
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_SECONDS)
    return peak_bytes


def _resident_bytes(process: psutil.Process) -> int:
    """The RAM of a process and its children. On Windows a virtual environment's python only starts the real one."""
    return sum(member.memory_info().rss for member in (process, *process.children()))


def _last_line(log: IO[bytes]) -> str:
    log.seek(0)
    lines = log.read().decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else ""
