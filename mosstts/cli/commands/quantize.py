"""write a calibrated int4 copy of a model, which the loader opens as a folder"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...core.storage import default_folder
from .flags import MODEL_HELP, add_lora
from .status import StatusLine

if TYPE_CHECKING:
    from ...engine.base import Engine


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("-o", "--output", type=Path, help="a new folder. Default: NAME-int4 in the models folder")
    parser.add_argument("--takes", type=int, default=64, help="how many to calibrate on (%(default)s)")
    parser.add_argument("--variant", help="which model a folder holds, where its files leave that open")
    parser.add_argument("--codec", help="a folder to use instead of the model's own codec")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda:N")
    add_lora(parser)


def run(flags: Namespace, status: StatusLine) -> None:
    from ...checkpoints.store import Store
    from ...models.locating import locate
    from ...runtime.device import find_device
    from ...tuning.checkpoint import quantize, refusal

    info = locate(flags.model, flags.variant, Store.default(), status).info
    if not info.can_be_calibrated:
        raise refusal(info)
    engine = _open_in_int8(flags, status)
    output = flags.output or _default_output(flags, engine)
    device = find_device(flags.device)
    if device.type != "cuda":
        device = find_device("cpu")  # MPS cannot factorise the matrices
    quantize(engine, output, flags.takes, device, status)
    status.say(f"Wrote {output}. Name that folder as the model.")


def _default_output(flags: Namespace, engine: Engine) -> Path:
    folder = Path(flags.model)
    name = folder.resolve().name if folder.is_dir() else engine.info.id.replace("/", "--")
    name += "".join(f"-{Path(lora).resolve().name}" for lora in flags.lora or ())
    return default_folder("models") / f"{name}-int4"


def _open_in_int8(flags: Namespace, status: StatusLine) -> Engine:
    """The engine that makes the calibration takes. They must not come from int4, so a small card yields to the CPU."""
    from ...models.loading import load

    options = {"variant": flags.variant, "codec": flags.codec, "precision": "int8", "on_progress": status}
    options |= {"lora": flags.lora, "lora_strength": flags.lora_strength}
    try:
        return load(flags.model, device=flags.device, **options)
    except InputError:
        return load(flags.model, device="cpu", **options)
