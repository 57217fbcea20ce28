"""Where a module's weights go, and in which form."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype  # of activations, and of every weight but the large matrices
    storage: torch.dtype  # of the large matrices; narrower than `dtype` on a card that cannot compute in it
    flash: bool = False  # attend with flash-attn

    def in_float32(self) -> "Placement":
        return Placement(self.device, torch.float32, torch.float32)

    @property
    def precision(self) -> str:
        stored, computed = (str(dtype).removeprefix("torch.") for dtype in (self.storage, self.dtype))
        return stored if stored == computed else f"{stored} weights computed in {computed}"
