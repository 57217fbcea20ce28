"""The language models of Chatterbox and CosyVoice3 alone, without an engine."""

import torch

from mosstts.checkpoints.tensors import Tensors
from mosstts.core.types import ignore_progress
from mosstts.decode.scheduler import Scheduler
from mosstts.engine import catalog
from mosstts.layers.weights import Weights
from mosstts.models.chatterbox.t3_multilingual import MultilingualT3
from mosstts.models.chatterbox.t3_turbo import TurboT3
from mosstts.models.cosyvoice.config import CosyConfig
from mosstts.models.cosyvoice.qwen import CosyQwen
from mosstts.runtime.device import placements

FILES = {
    "chatterbox-turbo": "t3_turbo_v1.safetensors",
    "chatterbox": "t3_mtl23ls_v3.safetensors",
    "cosyvoice3": "llm.pt",
}


def open_model(name, folder):
    """The model and its tensors."""
    tensors = Tensors.open(folder / FILES[name], catalog.find(name).repository.unused)
    if name == "cosyvoice3":
        return CosyQwen(folder, CosyConfig.read(folder)), tensors
    return (TurboT3 if name == "chatterbox-turbo" else MultilingualT3)(tensors), tensors


def load_network(model, tensors, precision="float32", kv_cache="auto", device="cpu"):
    weights = Weights(tensors, placements(torch.device(device), precision, "sdpa", kv_cache)[0])
    network = model.network(weights)
    tensors.require_only(weights.claimed)
    return network


def generate(network, jobs, scheduler=None):
    scheduler = scheduler or Scheduler()
    for job in jobs:
        scheduler.add(job)
    finished = {}
    while not scheduler.is_idle:
        finished.update(scheduler.step(network, ignore_progress))
    return [finished[job] for job in jobs]
