"""Gathers all kernels in one LLVM module."""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from ..instruction_sets import InstructionSet
from ..layout import FORMATS
from . import attention, norm, packing, products, sampling, workers
from .code import KERNEL, Code


def write_module(instruction_set: InstructionSet) -> str:
    module = ir.Module()

    def add(name: str, write: Callable[[Code], None], signature: ir.FunctionType = KERNEL) -> None:
        code = Code(module, instruction_set, f"mosstts_{name}", signature)
        write(code)
        code.builder.ret_void()

    add("work", workers.write_work, workers.WORKER)
    add("normalize", norm.write_normalize)
    add("rotate", attention.write_rotate)
    add("attend", attention.write_attend)
    add("draw", sampling.write_draw)
    for form in FORMATS:
        add(f"pack_{form.name}", partial(packing.write_pack, form=form))
        add(f"prepare_{form.name}", partial(products.write_prepare, form=form))
        add(f"multiply_{form.name}", partial(products.write_multiply, form=form))
    return str(module)
