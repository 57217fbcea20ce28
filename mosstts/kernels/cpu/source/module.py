"""Gathers all kernels in one LLVM module."""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from ..instruction_sets import InstructionSet
from ..layout import FORMATS, STORE_DTYPES
from ..sequence_layout import NUMBERS
from . import (
    attention,
    convolution,
    full_attention,
    lone_attention,
    norm,
    packing,
    planes,
    products,
    sampling,
    wide_sampling,
    workers,
)
from .code import KERNEL, Code
from .stores import STORES


def write_module(instruction_set: InstructionSet) -> str:
    module = ir.Module()

    def add(name: str, write: Callable[[Code], None], signature: ir.FunctionType = KERNEL) -> None:
        code = Code(module, instruction_set, f"mosstts_{name}", signature)
        write(code)
        code.builder.ret_void()

    add("work", workers.write_work, workers.WORKER)
    add("normalize", norm.write_normalize)
    for dtype, name in STORE_DTYPES.items():
        add(f"rotate_{name}", partial(attention.write_rotate, kind=STORES[dtype]))
        add(f"attend_{name}", partial(attention.write_attend, kind=STORES[dtype]))
        add(f"attend_alone_{name}", partial(lone_attention.write_attend, kind=STORES[dtype]))
    add("draw", sampling.write_draw)
    add("draw_wide", wide_sampling.write_draw)
    for form in FORMATS:
        add(f"pack_{form.name}", partial(packing.write_pack, form=form))
        add(f"prepare_{form.name}", partial(products.write_prepare, form=form))
        add(f"multiply_{form.name}", partial(products.write_multiply, form=form))
    for numbers in NUMBERS:
        add(f"planes_{numbers.name}", partial(planes.write_planes, numbers=numbers))
        add(f"convolve_{numbers.name}", partial(convolution.write_convolve, numbers=numbers))
    add("write_keys", full_attention.write_keys)
    add("attend_all", full_attention.write_attend_all)
    return str(module)
