"""The speed and memory of one whole take, beside the peers in one run. Prints a Markdown table.

python benchmarks/speed.py                    VoiceGenerator at full size, with random weights
python benchmarks/speed.py --llama BIN_DIR --earlier CHECKOUT
python benchmarks/speed.py --model local-v1.5 --folder DIR --codec DIR --official-python PYTHON
"""

import argparse
import json
import platform
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import llama_peer
import measure
import random_weights
import torch

from mosstts.cli.diagnostics.comparison import run_checkpoint_code, run_watched
from mosstts.engine import catalog
from mosstts.kernels.linear import Linear
from mosstts.runtime.device import find_device

HEADINGS = "Run | First take, s | Steps/s | Limit | Prompt + steps + decoding, s | Real time | Speed-up | Peak, GB"
LLAMA_TYPES = {"bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}

Order = dict[str, Any]  # what `measure.py` is told
Result = dict[str, float]


@dataclass
class Row:
    name: str
    run: Callable[[], Result]
    limit: float | None = None  # the steps a second at which the memory could deliver the weights
    best: Result | None = None

    def measure_again(self) -> None:
        result = self.run()
        if self.best is None or result["total"] < self.best["total"]:
            self.best = result


def main() -> None:
    options = _parser().parse_args()
    device = find_device(options.device)
    bandwidth = read_bandwidth(device)
    torch.cuda.empty_cache()
    rows = plan_rows(options, device, bandwidth)
    measure_rows(rows, options.rounds)
    print(f"{options.model} on {machine(device)}, reading {bandwidth / 1e9:.0f} GB/s\n")
    print(f"| {HEADINGS} |\n{'|---' * 8}|")
    baseline = rows[0].best if options.official_python else None
    for row in rows:
        print(f"| {' | '.join(cells(row, baseline))} |")


def measure_rows(rows: list[Row], rounds: int) -> None:
    """Each round runs every row once, so that a slow spell of the machine does not fall on one peer alone."""
    for _ in range(rounds):
        for row in rows:
            row.measure_again()
            print(row.name, row.best, file=sys.stderr, flush=True)


def machine(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    processor = f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    return f"{name}, {processor}, torch {torch.__version__}"


def plan_rows(options: argparse.Namespace, device: torch.device, bandwidth: float) -> list[Row]:
    """The official code first, then each precision with its peers beside it."""
    folder = options.folder
    codec = options.codec
    if folder is None:
        folder, codec = map(str, random_weights.folders(options.model, options.scratch))
    common = {"model": folder, "codec": codec, "variant": options.model, "device": str(device)}
    common |= {name: getattr(options, name) for name in ("steps", "repeats", "clone")}

    rows = []
    for dtype in options.official_dtypes if options.official_python else ():
        rows.append(Row(f"official, {dtype}", partial(official, common, options.official_python, dtype)))
    for batch, precisions in ((1, options.precisions), (options.batch, options.batched)):
        for precision in precisions:
            order = {**common, "precision": precision, "batch": batch}
            name = precision if batch == 1 else f"{precision}, {batch} takes"
            rows.append(Row(name, partial(ours, order), batch * bandwidth / bytes_of_a_step(order)))
            if options.earlier:
                rows.append(Row(f"earlier release, {name}", partial(ours, {**order, "checkout": options.earlier})))
            if options.llama and precision in LLAMA_TYPES:
                rows.append(Row(f"llama.cpp, {name}", partial(llama, order, options.llama, options.scratch)))
    return rows


def ours(order: Order) -> Result:
    return run_script(sys.executable, measure.__file__, order)


def run_script(python: str, script: str, order: Order) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer")
        peak = run_watched([python, script, json.dumps(order), str(answer)])
        return {**json.loads(answer.read_text()), "peak": peak}


def official(order: Order, python: str, dtype: str) -> Result:
    engine = measure.open_engine(order, "int4")  # only for its prompt, so no weights load
    family = engine.family
    request, _ = engine.prepare(measure.request(engine, {**order, "clone": False}))
    job = family.job(request, engine.encode)
    codes = torch.randint(family.codebook_size, (job.max_steps - family.extra_steps, family.codebooks))
    answer = run_checkpoint_code(engine, python, job, codes, dtype, order["repeats"], chunk_duration=8)
    generating, total = min(answer["runs"], key=lambda run: run[1])
    return {
        "first_take": answer["load"],
        "generating": generating,
        "decoding": total - generating,
        "total": total,
        "steps": job.max_steps,
        "audio": answer["audio"].shape[-1] / engine.sample_rate,
        "peak": answer["peak"],
        "gpu_peak": answer["gpu_peak"],
    }


def llama(order: Order, programs: Path, scratch: Path) -> Result:
    """llama.cpp runs a backbone of the same shape, without sampling or a codec."""
    path = llama_peer.model_file(programs, scratch, LLAMA_TYPES[order["precision"]])
    reading, generating = llama_peer.measure(programs, path, order["batch"], order["steps"], torch.get_num_threads())
    return {"reading": reading, "generating": generating, "total": generating, "steps": order["batch"] * order["steps"]}


def bytes_of_a_step(order: Order) -> int:
    """The weights that a step multiplies by, counted again each time that a depth model reads them."""
    engine = measure.open_engine(order, order["precision"])
    network = engine.main_module.meta_module()
    sizes = []
    for layer in network.modules():
        if isinstance(layer, Linear):
            layer.register_forward_pre_hook(lambda used, _: sizes.append(sum(t.nbytes for t in used.buffers())))
    with torch.inference_mode():
        network.step(network.idle_state(1, 16, 1 + engine.family.codebooks), 16)
    return sum(sizes)


def read_bandwidth(device: torch.device) -> float:
    """Bytes a second, from the fastest way to read a matrix that no cache can hold."""
    matrix = torch.ones(250_000 if device.type == "cuda" else 60_000, 4096, device=device)
    readers = [lambda: matrix.sum().item()]
    if device.type == "cpu":
        # NumPy's product reads several rows at once and lives in huge pages, so it often outruns the sum.
        array = matrix.numpy().copy()
        readers.append(lambda: array @ array[0])
    seconds = min(min(timeit.repeat(reader, number=1, repeat=15)) for reader in readers)
    return matrix.nbytes / seconds


def cells(row: Row, baseline: Result | None) -> list[str]:
    result = row.best
    assert result is not None
    speed = [
        f"{result['steps'] / result['generating']:.1f}",
        f"{row.limit:.1f}" if row.limit else "",
        " + ".join(f"{result[stage]:.2f}" for stage in ("reading", "generating", "decoding") if stage in result),
    ]
    if "audio" not in result:
        return [row.name, "", *speed, "", "", ""]
    real_time = result["audio"] / result["total"]
    speed_up = f"{real_time * baseline['total'] / baseline['audio']:.1f}×" if baseline else ""
    peak = (result["gpu_peak"] or result["peak"]) / 1e9
    return [row.name, f"{result['first_take']:.0f}", *speed, f"{real_time:.2f}×", speed_up, f"{peak:.1f}"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=catalog.VOICE_GENERATOR.name, help="a short name")
    parser.add_argument("--folder", help=f"its real files. Without, one of: {', '.join(random_weights.MODELS)}")
    parser.add_argument("--codec", help="the codec's folder")
    parser.add_argument("--official-python", help="also RUN THE FOLDERS' OWN CODE, in this Python")
    parser.add_argument("--official-dtypes", nargs="+", default=["float32"], help="the first is the baseline")
    parser.add_argument("--llama", type=Path, help="a folder with llama.cpp's programs, for VoiceGenerator on a CPU")
    parser.add_argument("--earlier", help="a checkout of an earlier release, to measure beside this one")
    parser.add_argument("--precisions", nargs="*", default=["float32", "bfloat16", "int8", "int4"])
    parser.add_argument("--batched", nargs="*", default=["int8"], help="precisions for several takes at once")
    parser.add_argument("--batch", type=int, default=8, help="how many takes that is")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, default=76)
    parser.add_argument("--rounds", type=int, default=1, help="how often to go through all rows; the fastest counts")
    parser.add_argument("--repeats", type=int, default=2, help="takes in each row's process; the fastest counts")
    parser.add_argument("--clone", action="store_true", help="with a reference of 10 s")
    parser.add_argument("--scratch", type=Path, default=Path.home() / ".cache/mosstts/benchmark")
    return parser


if __name__ == "__main__":
    main()
