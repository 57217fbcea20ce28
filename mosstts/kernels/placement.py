"""Where a module's weights go, and in which form."""

import os
from dataclasses import dataclass, replace

import torch

QUANTIZED = ("int8", "int4")
SETTING = "MOSSTTS_KERNELS"  # "torch" turns our own kernels off


def chosen_kernels() -> str:
    """The setting's value. On Windows, `set NAME=torch && ...` leaves a space at its end."""
    return os.environ.get(SETTING, "").strip().lower()


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype  # of the activations, and of every weight but the large matrices
    storage: str  # of the large matrices: a dtype's name, or one of QUANTIZED
    flash: bool = False  # attend with flash-attn
    int8_cache: bool = False
    lossless_fp16: bool = False  # the device multiplies 16-bit weights in float32, so they need no widening
    bf16_inputs: bool = False  # a product may round its inputs to bfloat16
    large_batch: bool = False  # products have hundreds of rows, which need other kernels than a step's

    def in_float32(self) -> "Placement":
        return Placement(self.device, torch.float32, "float32", lossless_fp16=self.lossless_fp16)

    def at_least_int8(self) -> "Placement":
        return replace(self, storage="int8") if self.storage == "int4" else self

    @property
    def precision(self) -> str:
        """The storage in words, for the report."""
        computed = str(self.dtype).removeprefix("torch.")
        if self.storage == computed or self.storage in QUANTIZED:
            return self.storage
        return f"{self.storage} weights computed in {computed}"
