"""Whether our kernels can serve a card. Before they do, each must agree there with PyTorch's operators."""

import functools
import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import sampling, wide_sampling
from ..placement import SETTING, Placement, chosen_kernels
from ..quantized import Int4, Int8
from . import operators

TURING = (7, 5)
AMPERE = (8, 0)
MAX_RELATIVE_ERROR = 0.02


def serves(placement: Placement) -> bool:
    """Whether a module in this placement runs on our kernels. They round their inputs to 16 bits."""
    if placement.device.type != "cuda" or placement.storage == "float32" or placement.large_batch:
        return False
    return placement.dtype in operators.DTYPES and obstacle(placement.device, placement.dtype) is None


def obstacle(device: torch.device, dtype: torch.dtype) -> str | None:
    """Why our kernels cannot run with activations of `dtype`, or None."""
    if chosen_kernels() == "torch":
        return f"{SETTING} is torch"
    if torch.version.hip:
        return "they need an NVIDIA card"
    if torch.cuda.get_device_capability(device) < (TURING if dtype == torch.float32 else AMPERE):
        return "they need an RTX 20 or newer card"
    return _failure(device, dtype)


@functools.cache
def _failure(device: torch.device, dtype: torch.dtype) -> str | None:
    try:
        for name, actual, expected in comparisons(device, dtype):
            error = (actual.float().cpu() - expected).norm()
            if not error < MAX_RELATIVE_ERROR * expected.norm():
                return f"{name} gives wrong results here"
    except (OSError, RuntimeError, AttributeError) as error:  # NVRTC is missing, or it or the driver is too old
        if isinstance(error, torch.OutOfMemoryError):
            raise
        return str(error).partition("\n")[0]
    return None


def comparisons(device: torch.device, dtype: torch.dtype) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Each kernel's name, its result on the card, and the plain result on the CPU."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")

    def on_card(tensor: Tensor) -> Tensor:
        return tensor.to(device, dtype)

    x = normal(3, 256)
    weight = normal(40, 256)
    half_weight = weight.to(device, operators.half_dtype(dtype))
    yield "the 16-bit product", operators.linear(on_card(x), half_weight), x @ weight.T
    for form in (Int8, Int4):
        matrix = form.rounded(weight)
        product = operators.linear(on_card(x), form(*(tensor.to(device) for tensor in matrix)))
        yield f"the {form.__name__.lower()} product", product, x @ matrix.dense(torch.float32).T

    gain = normal(256)
    yield "the norm", operators.norm(on_card(x), on_card(gain), None, 1e-6), F.rms_norm(x, (256,), gain, 1e-6)

    qkv = normal(1, 1, 3 * 64)
    keys, values = normal(2, 1, 1, 80, 64)
    stores = [on_card(keys), on_card(values)]
    query, keys[0, 0, -1], values[0, 0, -1] = qkv.view(3, 64)
    position = torch.tensor([79], device=device)
    splits = operators.Splits.make(1, 1, 64, device)
    attended = operators.attend(on_card(qkv), position, stores, None, 0.0, None, False, splits)
    yield "attention", attended, (keys[0] @ query / math.sqrt(64)).softmax(-1) @ values[0]

    logits = normal(1, 8, 64).to(dtype)
    uniforms = torch.linspace(0.03, 0.93, 8, dtype=torch.float32, device="cpu")[None]
    settings = sampling.Settings.of(1.0, 0.9, 20, 1.0)
    card_settings = sampling.Settings(*(setting.to(device) for setting in settings))
    drawn = operators.sample(logits.to(device), uniforms.to(device), None, card_settings)
    yield "sampling", drawn, sampling.draw(logits, uniforms, None, settings).float()

    logits, uniforms, repeated, settings, rules = wide_sampling.example()
    card_settings = sampling.Settings(*(setting.to(device) for setting in settings))
    drawn = operators.sample_wide(logits.to(device), uniforms.to(device), repeated.to(device), card_settings, rules)
    yield "wide sampling", drawn, wide_sampling.draw(logits, uniforms, repeated, settings, rules).float()
