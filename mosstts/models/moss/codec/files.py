"""Opens a codec's folder as an encoder and a decoder, each of which loads on first use."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from ....checkpoints.config import Config, digest_of_settings
from ....checkpoints.tensors import Tensors
from ....core.errors import CheckpointError
from ....core.messages import Message
from ....kernels.placement import Placement
from ....runtime.lazy_module import LazyModule
from .network import Decoder, Encoder
from .spec import CodecSpec


@dataclass(frozen=True)
class Codec:
    spec: CodecSpec
    tensors: Tensors
    encoder: LazyModule[Encoder]
    decoder: LazyModule[Decoder]
    settings_digest: str

    @classmethod
    def open(cls, folder: Path, decoding: Placement, room: float = math.inf) -> "Codec":
        """Check the folder's config and its tensors' names and shapes. No weights are read yet.

        `decoding` is the decoder's placement. The encoder goes to the same device unless it has more than `room`
        bytes. Then it runs on the CPU, which is bearable because each voice is encoded only once.
        """
        spec = _read_spec(folder)
        tensors = Tensors.open(folder / "model.safetensors")

        # The encoder computes in float32, because a lower precision changes a reference's codes.
        encoder = _lazy_encoder(spec, tensors, decoding.in_float32())
        if encoder.size > room:
            on_cpu = replace(encoder.placement, device=torch.device("cpu"))
            encoder = _lazy_encoder(spec, tensors, on_cpu)
        decoder = LazyModule("codec decoder", partial(Decoder, spec=spec), tensors, decoding)

        tensors.require_only(encoder.tensor_names | decoder.tensor_names)
        return cls(spec, tensors, encoder, decoder, digest_of_settings(folder))


def _read_spec(folder: Path) -> CodecSpec:
    path = folder / "config.json"
    if not path.is_file():
        raise CheckpointError(
            Message(
                "{codec_local_path}: {folder} has no config.json. Name the folder that holds the codec's config.json "
                "and weights, or leave it empty to download the codec.",
                folder=folder,
            )
        )
    return CodecSpec.read(Config.read(path))


def _lazy_encoder(spec: CodecSpec, tensors: Tensors, placement: Placement) -> LazyModule[Encoder]:
    return LazyModule("codec encoder", partial(Encoder, spec=spec), tensors, placement)
