"""A codec's layout, read from its config."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch.nn.functional as F

from ....checkpoints.config import Config
from ....core.errors import CheckpointError
from ....layers.norm import LayerNorm
from ....layers.transformer import Style, TransformerSpec

MODEL_TYPES = ("moss-audio-tokenizer", "speech_tokenizer")
STYLE = Style(
    blocks="transformer.layers",
    norm=LayerNorm,
    norms=("norm1", "norm2"),
    qkv=("self_attn.in_projs.0",),
    out="self_attn.out_projs.0",
    up=("linear1",),
    down="linear2",
    pairing="neighbours",
    scales=("layer_scale_1.scale", "layer_scale_2.scale"),
)
LATER_STYLE = replace(STYLE, qkv=("self_attn.in_proj",), out="self_attn.out_proj", up=("ffn.0",), down="ffn.2")


@dataclass(frozen=True)
class PatchSpec:
    size: int


@dataclass(frozen=True)
class StageSpec:
    transformer: TransformerSpec
    inputs: int
    outputs: int
    window: int  # in the stage's own steps


@dataclass(frozen=True)
class CodecSpec:
    sample_rate: int
    channels: int
    hop: int  # samples of each channel in a frame
    encoder: tuple[PatchSpec | StageSpec, ...]
    decoder: tuple[PatchSpec | StageSpec, ...]
    codebooks: int
    codebook_size: int
    code_width: int
    latent_width: int
    residual_width: int
    decoder_width: int

    @classmethod
    def read(cls, config: Config) -> CodecSpec:
        if config.text("model_type", "") not in MODEL_TYPES:
            raise CheckpointError(
                f"codec_local_path: {config.path.parent} does not hold a MOSS-Audio-Tokenizer. Name the codec's own "
                "folder, or leave it empty to download the codec."
            )
        quantizer = config.section("quantizer_kwargs")
        quantizer.expect("quantizer_type", "rlfq")
        config.expect("enable_channel_interleave", True)
        sample_rate = config.size("sampling_rate" if "sampling_rate" in config else "sample_rate")
        channels, hop = config.size("number_channels", 1), config.size("downsample_rate")
        return cls(
            sample_rate=sample_rate,
            channels=channels,
            hop=hop,
            encoder=_stages(config, config.sections("encoder_kwargs"), sample_rate * channels),
            decoder=_stages(config, config.sections("decoder_kwargs")[::-1], sample_rate * channels)[::-1],
            codebooks=quantizer.size("num_quantizers"),
            codebook_size=quantizer.size("codebook_size"),
            code_width=quantizer.size("codebook_dim"),
            latent_width=quantizer.size("input_dim"),
            residual_width=quantizer.size("rvq_dim"),
            decoder_width=quantizer.size("output_dim"),
        )


def _stages(config: Config, stages: list[Config], steps_per_second: float) -> tuple[PatchSpec | StageSpec, ...]:
    """`stages` runs from the waveform to the codes."""
    specs: list[PatchSpec | StageSpec] = []
    for stage in stages:
        if stage.text("module_type") == "PatchedPretransform":
            specs.append(PatchSpec(stage.size("patch_size")))
            steps_per_second /= stage.size("patch_size")
        else:
            if "context_duration" in stage:
                window = round(steps_per_second * stage.number("context_duration"))
            else:
                window = math.floor(steps_per_second * config.number("causal_transformer_context_duration"))
            specs.append(
                StageSpec(_transformer(stage), stage.size("input_dimension"), stage.size("output_dimension"), window)
            )
    return tuple(specs)


def _transformer(stage: Config) -> TransformerSpec:
    for key, value in {"causal": True, "gating": "none", "norm": "layer_norm", "positional_embedding": "rope"}.items():
        stage.expect(key, value)
    width, heads = stage.size("d_model"), stage.size("num_heads")
    return TransformerSpec(
        style=STYLE,
        layers=stage.size("num_layers"),
        width=width,
        mlp_width=stage.size("dim_feedforward"),
        heads=heads,
        kv_heads=heads,
        head_size=width // heads,
        eps=1e-5,
        rotary_base=stage.number("max_period"),
        activation=F.gelu,
    )
