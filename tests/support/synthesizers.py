"""Builds the synthesizer of a Chatterbox or CosyVoice3 folder by itself."""

import functools

import torch

from mosstts.checkpoints.tensors import Tensors
from mosstts.kernels.placement import Placement
from mosstts.layers.weights import Weights
from mosstts.models.chatterbox.s3gen import S3Gen
from mosstts.models.cosyvoice.config import CosyConfig
from mosstts.models.cosyvoice.synthesizer import CosySynthesizer
from mosstts.models.s3.timbre import Timbre


def opened(folder):
    """The synthesizer's constructor, and its tensors."""
    if (folder / "flow.pt").exists():
        tensors = Tensors.joined({f"{part}.": Tensors.open(folder / f"{part}.pt") for part in ("flow", "hift")})
        return functools.partial(CosySynthesizer, config=CosyConfig.read(folder)), tensors
    return S3Gen, Tensors.open(next(folder.glob("s3gen*.safetensors")), ("tokenizer.", "speaker_encoder."))


def synthesizer(folder, storage="float32", device="cpu"):
    build, tensors = opened(folder)
    return build(Weights(tensors, Placement(torch.device(device), torch.float32, storage)))


def random_take(model, reference_tokens, new_tokens):
    """Tokens, and a timbre to speak them in."""
    generator = torch.Generator().manual_seed(0)
    ids = torch.randint(len(model.flow.embedding), (reference_tokens + new_tokens,), generator=generator)
    mel = torch.randn(2 * reference_tokens, 80, generator=generator) * 2 - 5
    xvector = torch.randn(model.flow.speaker.inputs, generator=generator)
    return ids[reference_tokens:], Timbre(ids[:reference_tokens], mel, xvector)


def snr(actual, expected):
    """In dB."""
    return float(20 * torch.log10(expected.norm() / (actual - expected).norm()))
