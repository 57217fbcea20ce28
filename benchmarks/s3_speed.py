"""The speed and memory of one take of Chatterbox or CosyVoice3, beside the makers' package. Prints a Markdown table.

python benchmarks/s3_speed.py --model chatterbox --described DIR --official-python PYTHON
python benchmarks/s3_speed.py --model cosyvoice3 --folder DIR --official-python PYTHON
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import measure
import torch
from safetensors.torch import load_file, save_file
from speed import Order, Result, Row, machine, measure_rows, run_script

import mosstts
from mosstts.runtime.device import find_device

HERE = Path(__file__).resolve().parent
OFFICIAL = str(HERE / "s3_official.py")
HEADINGS = (
    "Run | First take, s | Language model, s | Speed-up | Sound, s | Whole take, s | Speed-up | Real time | Peak, GB"
)
TRANSCRIPT = "We had walked along the harbour all morning, and by noon the wind had turned, so we went inside to eat."


def main() -> None:
    options = _parser().parse_args()
    device = find_device(options.device)
    options.scratch.mkdir(parents=True, exist_ok=True)
    folder = options.folder or random_folder(options.model, options.scratch, options.described)
    order = {"model": str(folder), "variant": options.model, "codec": None, "device": str(device), "batch": 1}
    order |= {"steps": options.steps, "repeats": options.repeats, "text": f"0 {measure.TEXT}"}
    # Chatterbox speaks in its built-in voice, which has the length of a cloned one.
    order |= {"clone": options.model == "cosyvoice3", "transcript": TRANSCRIPT}

    rows = [Row(name, partial(ours, {**order, "precision": name})) for name in options.precisions]
    if options.official_python:
        reference = options.scratch / "reference.wav"
        mosstts.write_audio(measure.reference(), reference)
        official_order = {**order, "reference": str(reference)}
        rows.insert(0, Row("official", partial(run_script, options.official_python, OFFICIAL, official_order)))
    measure_rows(rows, options.rounds)
    print(f"{options.model} on {machine(device)}, {options.steps} tokens\n")
    print(f"| {HEADINGS} |\n{'|---' * 9}|")
    for row in rows:
        print(f"| {' | '.join(cells(row, rows[0].best if options.official_python else None))} |")


def ours(order: Order) -> Result:
    result = run_script(sys.executable, measure.__file__, order)
    return {**result, "language_model": result["total"] - result["decoding"]}


def random_folder(name: str, scratch: Path, described: Path | None) -> Path:
    """A full-size model with random weights, written on first use, with the files that only the makers' code reads."""
    folder = scratch / name
    if (folder / "complete").exists():
        return folder
    if described is None:
        raise SystemExit("Name the real model with --folder, or the real repositories' shapes with --described.")
    sys.path.insert(0, str(HERE.parent / "tests"))
    from support.s3_checkpoints import full_size

    full_size(name, folder, described)
    if name == "chatterbox":
        torch.save(load_file(folder / "ve.safetensors"), folder / "ve.pt")
        torch.save(
            {**load_file(folder / "s3gen.safetensors"), "tokenizer.window": torch.hann_window(400)}, folder / "s3gen.pt"
        )
    elif name == "cosyvoice3":
        tensors = torch.load(folder / "llm.pt", weights_only=True, mmap=True)
        prefix = "llm.model."
        qwen = {
            key.removeprefix(prefix): value.bfloat16()
            for key, value in tensors.items()
            if key.startswith(f"{prefix}model.")
        }
        save_file(qwen, folder / "CosyVoice-BlankEN" / "model.safetensors", {"format": "pt"})
    (folder / "complete").touch()
    return folder


def cells(row: Row, baseline: Result | None) -> list[str]:
    """Both speed-ups are for a token, since random weights may end a take early."""
    result = row.best
    assert result is not None

    def speed_up(part: str) -> str:
        return f"{(baseline[part] / baseline['steps']) / (result[part] / result['steps']):.1f}×" if baseline else ""

    return [
        row.name,
        f"{result['first_take']:.0f}",
        f"{result['language_model']:.2f}",
        speed_up("language_model"),
        f"{result['total'] - result['language_model']:.2f}",
        f"{result['total']:.2f}",
        speed_up("total"),
        f"{result['audio'] / result['total']:.2f}×",
        f"{(result['gpu_peak'] or result['peak']) / 1e9:.1f}",
    ]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", choices=("chatterbox-turbo", "chatterbox", "cosyvoice3"), required=True)
    parser.add_argument("--folder", type=Path, help="its real files")
    parser.add_argument("--described", type=Path, help="for random weights: the folder of MOSSTTS_CHECKPOINTS_DIR")
    parser.add_argument("--official-python", help="a Python that can import the makers' package")
    parser.add_argument("--precisions", nargs="*", default=["float32", "int8", "int4"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, default=150, help="25 make a second")
    parser.add_argument("--rounds", type=int, default=1, help="how often to go through all rows; the fastest counts")
    parser.add_argument("--repeats", type=int, default=1, help="takes in each row's process; the fastest counts")
    parser.add_argument("--scratch", type=Path, default=Path.home() / ".cache/mosstts/benchmark")
    return parser


if __name__ == "__main__":
    main()
