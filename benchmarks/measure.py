"""One row of the benchmark, in a process of its own so that its peak memory is its own."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import mosstts
from mosstts import Audio, Request, Voice
from mosstts.core.types import ignore_progress
from mosstts.kernels.linear import Linear
from mosstts.models.moss.engine import MossEngine
from mosstts.rendering.report import Stopwatch

TEXT = "The ferry left at a quarter past six, and nobody on the pier waved as it slid out into the fog."


def open_engine(order: dict[str, Any], precision: str) -> MossEngine:
    options = {name: order[name] for name in ("variant", "codec", "device")}
    engine = mosstts.load(order["model"], precision=precision, **options)
    assert isinstance(engine, MossEngine)
    return engine


def request(engine: MossEngine, order: dict[str, Any], number: int = 0) -> Request:
    task = engine.info.tasks[0]
    text = f"[S1] {number} {TEXT}" if task == "dialogue" else f"{number} {TEXT}"
    wanted = Request(text, task, instruction="A calm male voice." * (task == "design"), max_new_tokens=order["steps"])
    if not order["clone"]:
        return replace(wanted, seed=number)
    noise = torch.randn(1, 240000, generator=torch.Generator().manual_seed(0)) / 10
    return replace(wanted, seed=number, voices=(Voice(Audio(noise, 24000)),))


def measure(order: dict[str, Any]) -> dict[str, float]:
    started = time.perf_counter()
    engine = open_engine(order, order["precision"])
    requests = [request(engine, order, number) for number in range(order["batch"])]
    opening, first = time.perf_counter() - started, Stopwatch(ignore_progress)
    engine.generate([replace(requests[0], max_new_tokens=engine.family.extra_steps + 2)], first)
    runs = []
    for _ in range(order["repeats"]):
        stopwatch = Stopwatch(ignore_progress)
        takes = engine.generate(requests, stopwatch)
        runs.append({"total": sum(stopwatch.seconds.values()), **stopwatch.seconds})
    return {
        **min(runs, key=lambda run: run["total"]),
        "load": opening + first.seconds["loading"],
        "encoding": first.seconds.get("encoding", 0.0),
        "steps": sum(take.steps for take in takes),
        "audio": sum(take.audio.seconds for take in takes),
        "step_bytes": _bytes_of_a_step(engine),
        "gpu_peak": torch.cuda.max_memory_allocated(engine.device) if engine.device.type == "cuda" else 0,
    }


def _bytes_of_a_step(engine: MossEngine) -> int:
    """The weights that a step multiplies by, counted again each time that a depth model reads them."""
    network = engine.main_module.meta_module()
    sizes = []
    for layer in network.modules():
        if isinstance(layer, Linear):
            layer.register_forward_pre_hook(lambda used, _: sizes.append(sum(t.nbytes for t in used.buffers())))
    with torch.inference_mode():
        network.step(network.idle_state(1, 16, 1 + engine.family.codebooks), 16)
    return sum(sizes)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(json.loads(sys.argv[1]))))
