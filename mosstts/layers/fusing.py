"""Fuses a step's small operators into single CUDA kernels, where Triton is installed. Nothing depends on it."""

import functools
import importlib.util
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Tensor])
Compile = Callable[[Callable[..., Tensor]], Callable[..., Tensor]]
AGREEMENT = 0.02

_compile: ContextVar[Compile | None] = ContextVar("compile", default=None)


def compiler(device: torch.device) -> Compile | None:
    wanted = device.type == "cuda" and os.environ.get("MOSSTTS_FUSE") != "0"
    return inductor if wanted and importlib.util.find_spec("triton") else None


def inductor(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(function, dynamic=True, fullgraph=True, options={"compile_threads": 1})


@contextmanager
def fusing(compile_: Compile | None) -> Iterator[None]:
    token = _compile.set(compile_)
    try:
        yield
    finally:
        _compile.reset(token)


def fusible(function: Function) -> Function:
    """Inside `fusing`, run a pure function compiled. If that fails or first gives another result, run it as it is."""
    forms: dict[Compile, Callable[..., Tensor]] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Tensor:
        if (compile_ := _compile.get()) is None:
            return function(*arguments)
        try:
            if compile_ not in forms:
                forms[compile_] = compile_(function)
                expected, result = (f(*arguments).float().nan_to_num(0, 0, 0) for f in (function, forms[compile_]))
                if (result - expected).norm() > AGREEMENT * expected.norm():
                    raise ArithmeticError("it gave another result")
            return forms[compile_](*arguments)
        except Exception as error:  # compilers fail in many ways
            logging.getLogger(__name__).info("MOSS-TTS: %s runs unfused (%s)", function.__name__, error)
            forms[compile_] = function
            return function(*arguments)

    return cast(Function, call)
