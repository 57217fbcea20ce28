"""Whether our kernels can serve this processor. Before they do, each must agree here with PyTorch's operators."""

import functools
import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import sampling, wide_sampling
from ..placement import SETTING, Placement, chosen_kernels
from . import instruction_sets, layout, sequence_layout
from .convolution import CpuConvolution
from .full_attention import attend_all
from .library import Library, load
from .linear import CpuLinear
from .matrix import PackedMatrix, padded_vector
from .operations import ActivationKind
from .program import parallel_for
from .sampling import draw, draw_wide
from .transformer import BlockWeights, NormWeights, Pass, Stack

MAX_RELATIVE_ERROR = 0.02
WIDTH = 32

Comparison = tuple[str, Tensor, Tensor]  # a kernel's name, its result, and the plain result


def library_for(placement: Placement) -> Library | None:
    """Our kernels, if a module in this placement runs on them.

    A `large_batch` module stays with oneDNN, which uses the processor's bfloat16 instructions for it. So does one
    that computes in bfloat16 on a processor with AMX, whose matrix instructions read prompts far faster than ours.
    """
    if placement.device.type != "cpu" or placement.large_batch:
        return None
    if placement.dtype == torch.bfloat16 and has_amx():
        return None
    return library() if placement.dtype in layout.CACHE_DTYPES else None


def has_amx() -> bool:
    return getattr(torch.cpu, "_is_amx_tile_supported", bool)()


def library() -> Library | None:
    """Our kernels, unless there is an `obstacle`."""
    outcome = _outcome()
    return outcome if isinstance(outcome, Library) else None


def obstacle() -> str | None:
    """Why our kernels cannot run, or None."""
    outcome = _outcome()
    return outcome if isinstance(outcome, str) else None


def _outcome() -> Library | str:
    if chosen_kernels() == "torch":
        return f"{SETTING} is torch"
    return _probe()


@functools.cache
def _probe() -> Library | str:
    try:
        parallel_for()
    except (AttributeError, OSError):
        return "they need torch 2.10 or newer"
    try:
        supported = instruction_sets.supported()
        if not supported:
            return "they need a processor with AVX2, or with NEON's dot product"
        return _checked(load(supported[0]))
    except ImportError:
        return "llvmlite is not installed"
    except MemoryError:
        raise
    except Exception as error:  # another release of llvmlite, or a system that forbids a JIT, fails in its own way
        first_line = str(error).partition("\n")[0]
        return f"they could not be compiled ({first_line})"


def _checked(loaded: Library) -> Library | str:
    for name, actual, expected in comparisons(loaded):
        if not (actual - expected).norm() <= MAX_RELATIVE_ERROR * expected.norm():
            return f"{name} gives wrong results here"
    return loaded


def comparisons(loaded: Library) -> Iterator[Comparison]:
    generator = torch.Generator().manual_seed(0)
    numbers = torch.randn(4 * WIDTH, WIDTH, generator=generator, dtype=torch.float32, device="cpu")
    weight = numbers[: 3 * WIDTH] / math.sqrt(WIDTH)
    x = numbers[-3:]
    yield from _products(loaded, weight, x)
    yield _block(loaded, weight, x)
    yield from _sequence_layers(loaded, numbers)

    uniforms = torch.linspace(0.03, 0.93, 8, dtype=torch.float32, device="cpu")[None]
    arguments = (numbers[None, :8], uniforms, None, sampling.Settings.of(1.0, 0.9, 20, 1.0))
    yield "sampling", draw(loaded, *arguments).float(), sampling.draw(*arguments).float()
    wide = wide_sampling.example()
    yield "wide sampling", draw_wide(loaded, *wide).float(), wide_sampling.draw(*wide).float()


def _products(loaded: Library, weight: Tensor, x: Tensor) -> Iterator[Comparison]:
    # Every format holds the whole numbers from -8 to 7 almost exactly, if each block has both ends.
    levels = (weight * 16).round().clamp(-8, 7)
    levels[:, 0] = -8
    levels[:, 1] = 7
    for form in layout.FORMATS:
        yield f"the {form.name} product", CpuLinear(_packed(loaded, form, levels))(x), x @ levels.T


def _block(loaded: Library, weight: Tensor, x: Tensor) -> Comparison:
    """One block with one head, on a sequence of a few positions."""
    square = weight[:WIDTH]
    qkv = _packed(loaded, layout.FLOAT32, weight)
    other = _packed(loaded, layout.FLOAT32, square)
    ones = padded_vector(None, WIDTH, default=1)
    norm = NormWeights.of(ones, None)
    block = BlockWeights(norm, qkv, None, other, ones, norm, other, other, ones)
    stack = Stack([block], None, WIDTH, 1, 1, WIDTH, 1e-6, False, ActivationKind.SILU, False)
    run = Pass(stack, 1, len(x))
    run.begin(x[None], [0], None)
    run.run_all([x.new_empty(2, 1, 1, len(x), WIDTH).unbind()])

    queries, keys, values = F.linear(F.rms_norm(x, (WIDTH,), eps=1e-6), weight).chunk(3, -1)
    unseen = x.new_full((len(x), len(x)), -math.inf).triu(1)
    x = x + F.linear((queries @ keys.T / math.sqrt(WIDTH) + unseen).softmax(-1) @ values, square)
    x = x + F.linear(F.silu(F.linear(F.rms_norm(x, (WIDTH,), eps=1e-6), square)), square)
    return "the transformer block", run.result()[0], x


def _sequence_layers(loaded: Library, numbers: Tensor) -> Iterator[Comparison]:
    x = numbers.view(1, -1, sequence_layout.HEAD_SIZE)
    weight = x[0, :WIDTH]
    for kind in sequence_layout.NUMBERS:
        layer = CpuConvolution(loaded, kind, weight[..., None], None, (0, 0), 1)
        yield f"the {kind.name} convolution", layer(x), x @ weight.T
    queries = x.flip(1)
    attended = attend_all(loaded, torch.cat([queries, x, x], 2), 1, lambda: None)
    yield "attention without a mask", attended, (queries @ x.mT / math.sqrt(x.shape[2])).softmax(-1) @ x


def _packed(loaded: Library, form: layout.Format, weight: Tensor) -> PackedMatrix:
    return PackedMatrix.pack(loaded, form, (len(weight), WIDTH), lambda start, stop: weight[start:stop])
