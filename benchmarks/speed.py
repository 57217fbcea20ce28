"""Speed and memory of one whole take, side by side in one run. Prints a Markdown table.

python benchmarks/speed.py                    VoiceGenerator at full size, with random weights
python benchmarks/speed.py --model local-v1.5 --folder DIR --codec DIR --official-python PYTHON
"""

import argparse
import json
import platform
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import measure
import random_weights
import torch

from mosstts.cli.diagnostics.comparison import run_checkpoint_code, run_watched
from mosstts.engine import catalog
from mosstts.runtime.device import find_device

HEADINGS = "Run | Load, s | Steps/s | Limit | Prompt + steps + decoding, s | Real time | Speed-up | Peak, GB"


def main() -> None:
    options = _parser().parse_args()
    device = find_device(options.device)
    folder, codec = options.folder, options.codec
    if folder is None:
        folder, codec = map(str, random_weights.folders(options.model, options.scratch))
    order = {"model": folder, "codec": codec, "variant": options.model, "device": str(device), "batch": 1}
    order |= {name: getattr(options, name) for name in ("steps", "repeats", "clone")}
    bandwidth = read_bandwidth(device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    print(
        f"{options.model} on {name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads, "
        f"torch {torch.__version__}, reading {bandwidth / 1e9:.0f} GB/s\n\n| {HEADINGS} |\n{'|---' * 8}|"
    )
    baseline = None
    for dtype in options.official_dtypes if options.official_python else ():
        result = official(order, options.official_python, dtype)
        baseline = baseline or result["audio"] / result["total"]
        _print_row(f"official, {dtype}", result, baseline, bandwidth)
    runs = [(precision, 1) for precision in options.precisions] + [(p, 8) for p in options.batched]
    for precision, batch in runs:
        result = ours({**order, "precision": precision, "batch": batch})
        _print_row(precision if batch == 1 else f"{precision}, {batch} takes", result, baseline, bandwidth * batch)


def ours(order: dict[str, Any]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer")
        peak = run_watched([sys.executable, measure.__file__, json.dumps(order), str(answer)])
        return {**json.loads(answer.read_text()), "peak": peak}


def official(order: dict[str, Any], python: str, dtype: str) -> dict[str, float]:
    engine = measure.open_engine(order, "int4")  # only for its prompt: no weights load
    request, _ = engine.prepare(measure.request(engine, {**order, "clone": False}))
    job, family = engine.family.job(request, engine.encode), engine.family
    codes = torch.randint(family.codebook_size, (job.max_steps - family.extra_steps, family.codebooks))
    answer = run_checkpoint_code(engine, python, job, codes, dtype, order["repeats"], chunk_duration=8)
    generating, total = min(answer["runs"], key=lambda run: run[1])
    times = {"generating": generating, "decoding": total - generating, "total": total}
    return {**answer, **times, "steps": job.max_steps, "audio": answer["audio"].shape[-1] / engine.sample_rate}


def read_bandwidth(device: torch.device) -> float:
    numbers, times = torch.ones(250_000_000, device=device), []
    for _ in range(15):
        started = time.perf_counter()
        numbers.sum().item()
        times.append(time.perf_counter() - started)
    size = numbers.nbytes
    del numbers
    torch.cuda.empty_cache()
    return size / min(times)


def _print_row(name: str, result: dict[str, float], baseline: float | None, bandwidth: float) -> None:
    real_time = result["audio"] / result["total"]
    cells = (
        name,
        f"{result['load']:.0f}",
        f"{result['steps'] / result['generating']:.1f}",
        f"{bandwidth / result['step_bytes']:.1f}" if "step_bytes" in result else "",
        " + ".join(f"{result[stage]:.1f}" for stage in ("reading", "generating", "decoding") if stage in result),
        f"{real_time:.2f}×",
        f"{real_time / baseline:.1f}×" if baseline else "",
        f"{(result['gpu_peak'] or result['peak']) / 1e9:.1f}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=catalog.VOICE_GENERATOR.name, help="a short name")
    parser.add_argument("--folder", help=f"its real files. Without, one of: {', '.join(random_weights.MODELS)}")
    parser.add_argument("--codec", help="the codec's folder")
    parser.add_argument("--official-python", help="also RUN THE FOLDERS' OWN CODE, in this Python")
    parser.add_argument("--official-dtypes", nargs="+", default=["float32"], help="the first is the baseline")
    parser.add_argument("--precisions", nargs="*", default=["float32", "bfloat16", "int8", "int4"])
    parser.add_argument("--batched", nargs="*", default=["int8"], help="precisions for eight takes at once")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, default=76)
    parser.add_argument("--repeats", type=int, default=2, help="the fastest counts")
    parser.add_argument("--clone", action="store_true", help="with a reference of 10 s")
    parser.add_argument("--scratch", type=Path, default=Path.home() / ".cache/mosstts/benchmark")
    return parser


if __name__ == "__main__":
    main()
