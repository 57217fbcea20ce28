"""One row of the benchmark, in a process of its own so that its peak memory is its own.

It uses only what `mosstts` exports, so it can measure an earlier release too.
"""

import json
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

TEXT = "The ferry left at a quarter past six, and nobody on the pier waved as it slid out into the fog."
REFERENCE_SECONDS = 10


class StageClock:
    """A progress callback that counts the time before each report towards that report's stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._last = time.perf_counter()

    def __call__(self, progress: Any) -> None:
        now = time.perf_counter()
        self.seconds[progress.stage] += now - self._last
        self._last = now


def open_engine(order: dict[str, Any], precision: str) -> Any:
    import mosstts

    options = {name: order[name] for name in ("variant", "codec", "device")}
    return mosstts.load(order["model"], precision=precision, **options)


def reference() -> Any:
    import torch

    from mosstts import Audio

    return Audio(torch.randn(1, 24000 * REFERENCE_SECONDS, generator=torch.Generator().manual_seed(0)) / 10, 24000)


def request(engine: Any, order: dict[str, Any], number: int = 0) -> Any:
    from mosstts import Request, Voice

    task = engine.info.tasks[0]
    text = f"[S1] {number} {TEXT}" if task == "dialogue" else f"{number} {TEXT}"
    instruction = "A calm male voice." if task == "design" else ""
    voices = (Voice(reference(), order.get("transcript", "")),) if order["clone"] else ()
    return Request(text, task, voices, instruction=instruction, max_new_tokens=order["steps"], seed=number)


def measure(order: dict[str, Any]) -> dict[str, float]:
    started = time.perf_counter()
    import torch

    engine = open_engine(order, order["precision"])
    requests = [request(engine, order, number) for number in range(order["batch"])]
    engine.generate([replace(requests[0], max_new_tokens=engine.extra_steps + 2)])
    first_take = time.perf_counter() - started

    runs = []
    for _ in range(order["repeats"]):
        clock = StageClock()
        takes = engine.generate(requests, clock)
        runs.append({"total": sum(clock.seconds.values()), **clock.seconds})
    return {
        **min(runs, key=lambda run: run["total"]),
        "first_take": first_take,
        "steps": sum(take.steps for take in takes),
        "audio": sum(take.audio.seconds for take in takes),
        "gpu_peak": torch.cuda.max_memory_allocated(engine.device) if engine.device.type == "cuda" else 0,
    }


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    if given.get("checkout"):
        sys.path.insert(0, given["checkout"])
    Path(sys.argv[2]).write_text(json.dumps(measure(given)))
