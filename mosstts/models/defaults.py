"""The device and the model that a user gets without choosing."""

import psutil
import torch

from ..engine.catalog import LOCAL_V15, NANO
from ..engine.model_info import ModelInfo
from ..runtime.device import find_device, placements
from ..runtime.memory import Memory
from . import sizing

MAC_MEMORY_SHARE = 0.5  # of the RAM; macOS and the user's other programs need the rest


def default_model(device_name: str) -> ModelInfo:
    """The speech model that suits a device.

    A Mac is judged by its installed RAM and not by what is free, so that the voice does not change from run to run.
    """
    device = find_device(device_name)
    if device.type == "cpu":
        return NANO
    if device.type != "mps":
        return LOCAL_V15
    capacity = int(psutil.virtual_memory().total * MAC_MEMORY_SHARE)
    footprint = sizing.best_estimate(LOCAL_V15, placements(device, "auto", "sdpa"), capacity)
    if footprint and footprint.placement.storage != "int4" and footprint.together <= capacity:
        return LOCAL_V15
    return NANO


def device_for(info: ModelInfo, wanted: str | torch.device, memory: Memory) -> torch.device:
    """The device that a model runs on. Under "auto" that is the usual one, unless the model is faster on the CPU."""
    if wanted != "auto":
        return find_device(wanted)
    device = find_device(memory.default_device())
    if device.type == "mps" and info.slow_on_mps:
        return torch.device("cpu")
    return device
