"""A codec's folder, opened as two parts."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from ....checkpoints.config import Config
from ....checkpoints.tensors import Tensors
from ....core.errors import CheckpointError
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

    @classmethod
    def open(cls, folder: Path, decoding: Placement, room: float = math.inf) -> "Codec":
        """An encoder of more than `room` bytes runs on the CPU, which is bearable once for each voice."""
        if not (folder / "config.json").is_file():
            raise CheckpointError(
                f"codec_local_path: {folder} has no config.json. Name the folder that holds the codec's config.json "
                "and weights, or leave it empty to download the codec."
            )
        spec, tensors = CodecSpec.read(Config.read(folder / "config.json")), Tensors.open(folder / "model.safetensors")
        # Less than float32 changes a reference's codes.
        encoder = LazyModule("codec encoder", partial(Encoder, spec=spec), tensors, decoding.in_float32())
        if encoder.size > room:
            on_cpu = replace(encoder.placement, device=torch.device("cpu"))
            encoder = LazyModule("codec encoder", partial(Encoder, spec=spec), tensors, on_cpu)
        decoder = LazyModule("codec decoder", partial(Decoder, spec=spec), tensors, decoding)
        tensors.require_only(encoder.tensor_names | decoder.tensor_names)
        return cls(spec, tensors, encoder, decoder)
