"""Names the quantised formats of other programs, which the engine does not read."""

from collections.abc import Mapping
from pathlib import Path

from ..core.errors import CheckpointError

REMEDY = (
    "Use the original model: with the precision int8 or int4 it is quantised while it loads, and `mosstts quantize` "
    "writes a small copy of a MOSS model."
)
# The end of a tensor's name that only one format has.
TELLING_NAMES = {
    ".bitsandbytes__nf4": "NF4 (bitsandbytes)",
    ".bitsandbytes__fp4": "FP4 (bitsandbytes)",
    ".SCB": "8-bit (bitsandbytes)",
    ".qweight": "GPTQ or AWQ",
    ".weight_packed": "compressed-tensors",
    ".biases": "MLX",
}
READABLE_SUFFIXES = (".safetensors", ".bin", ".pt")


def refusal(path: Path, format_name: str) -> CheckpointError:
    return CheckpointError(f"{path} holds {format_name} weights, which are not read. {REMEDY}")


def refuse_gguf(path: Path, lacks_weights: bool = False) -> None:
    """`path` is a file that was named as a model, or a folder. GGUF files beside readable weights do no harm.

    `lacks_weights` says that the readable ones are not a whole model.
    """
    files = [file for file in path.glob("*") if file.is_file()] if path.is_dir() else [path]
    ggufs = sorted(file for file in files if file.suffix.lower() == ".gguf")
    if ggufs and (lacks_weights or not any(file.suffix in READABLE_SUFFIXES for file in files)):
        raise refusal(ggufs[0], "GGUF")


def refuse_quantized(path: Path, dtypes: Mapping[str, str]) -> None:
    """`dtypes` has each tensor's type, as safetensors or torch spells it."""
    for name, dtype in dtypes.items():
        if dtype.startswith(("F8_", "torch.float8")):
            raise refusal(path, "fp8")
        if format_name := TELLING_NAMES.get(f".{name.rpartition('.')[2]}"):
            raise refusal(path, format_name)
