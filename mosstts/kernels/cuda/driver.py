"""Compiles a kernel with NVRTC and launches it through the CUDA driver. Neither needs a toolkit or a compiler."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..code_cache import cached_code

SOURCES = Path(__file__).parent

# A tensor is passed as its address, None as a null pointer, and numbers as 32-bit values.
Argument = Tensor | int | float | None


@dataclass(frozen=True)
class Kernel:
    """The function `name` in `name`.cu, with values for the macros that specialise it."""

    name: str
    macros: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, name: str, dtype: torch.dtype, **macros: int) -> "Kernel":
        macros["FLOAT32_ACTIVATIONS"] = dtype == torch.float32
        return cls(name, tuple(macros.items()))

    def source(self, primitives: str) -> str:
        definitions = "".join(f"#define {name} {int(value)}\n" for name, value in self.macros)
        return "\n".join([definitions, primitives, _read_source("common.cuh"), _read_source(f"{self.name}.cu")])


def launch(kernel: Kernel, device: torch.device, grid: tuple[int, int, int], threads: int, *given: Argument) -> None:
    """Queue the kernel on torch's current stream."""
    values = [as_c_value(argument) for argument in given]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    with torch.cuda.device(device):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        block = (threads, 1, 1)
        shared_bytes = 0  # the kernels declare theirs statically
        _call_driver("cuLaunchKernel", _load(kernel, device), *grid, *block, shared_bytes, stream, pointers, None)


def as_c_value(argument: Argument) -> ctypes.c_void_p | ctypes.c_int | ctypes.c_float:
    if isinstance(argument, Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    if isinstance(argument, float):
        return ctypes.c_float(argument)
    return ctypes.c_void_p() if argument is None else ctypes.c_int(argument)


def compile_cubin(kernel: Kernel, capability: tuple[int, int]) -> bytes:
    """The kernel's machine code for cards of that compute capability. It is kept on disk for the next process."""
    source = kernel.source(_read_source("primitives.cuh"))
    major, minor = capability
    options = [f"--gpu-architecture=sm_{major}{minor}", "--std=c++17"]
    return cached_code(kernel.name, f"{torch.version.cuda} {options} {source}", lambda: _run_nvrtc(source, options))


@functools.cache
def _load(kernel: Kernel, device: torch.device) -> ctypes.c_void_p:
    cubin = compile_cubin(kernel, torch.cuda.get_device_capability(device))
    module = ctypes.c_void_p()
    function = ctypes.c_void_p()
    _call_driver("cuModuleLoadData", ctypes.byref(module), cubin)
    _call_driver("cuModuleGetFunction", ctypes.byref(function), module, kernel.name.encode())
    return function


def _run_nvrtc(source: str, options: Sequence[str]) -> bytes:
    nvrtc = _nvrtc()
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)

    def output(kind: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return buffer.raw

    try:
        encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        if nvrtc.nvrtcCompileProgram(program, len(options), encoded):
            raise RuntimeError(f"NVRTC failed: {output('ProgramLog').decode(errors='replace')}")
        return output("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def _call_driver(name: str, *arguments: object) -> None:
    status = getattr(_driver(), name)(*arguments)
    if status:
        description = ctypes.c_char_p(b"unknown error")
        _driver().cuGetErrorString(status, ctypes.byref(description))
        raise RuntimeError(f"CUDA error in {name}: {(description.value or b'').decode()}")


@functools.cache
def _nvrtc() -> ctypes.CDLL:
    """The library has these names in torch's own wheels, which load it or put its folder on the search path."""
    major = str(torch.version.cuda).partition(".")[0]
    return ctypes.CDLL(f"nvrtc64_{major}0_0.dll" if sys.platform == "win32" else f"libnvrtc.so.{major}")


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@functools.cache
def _read_source(name: str) -> str:
    return (SOURCES / name).read_text("utf-8")
