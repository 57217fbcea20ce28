"""The kinds of processor that the kernels are compiled for."""

import platform
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class InstructionSet:
    name: str
    features: tuple[str, ...]  # by LLVM's names
    lanes: int  # the float32 numbers in a vector
    tile_sizes: tuple[int, ...]  # how many rows a product can multiply at once; the largest fills the registers

    @property
    def panel_outputs(self) -> int:
        """The outputs that a product computes at once, which are two vectors."""
        return 2 * self.lanes


AVX2 = InstructionSet("AVX2", ("avx2", "fma", "f16c"), 8, (1, 2, 4))
AVX_VNNI = InstructionSet("AVX-VNNI", (*AVX2.features, "avxvnni"), 8, (1, 2, 4))
AVX512 = InstructionSet(
    "AVX-512", (*AVX2.features, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"), 16, (1, 2, 4, 8)
)
NEON = InstructionSet("NEON", ("neon", "dotprod"), 8, (1, 2, 4))  # a vector is a pair of registers


def supported() -> list[InstructionSet]:
    """Those that this processor has, the fastest first."""
    import llvmlite.binding as llvm

    # LLVM does not list the features of Apple's processors, all of which have the dot product.
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return [NEON]
    present = llvm.get_host_cpu_features()
    return [option for option in (AVX512, AVX_VNNI, AVX2, NEON) if all(map(present.get, option.features))]
