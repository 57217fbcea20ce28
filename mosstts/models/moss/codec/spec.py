"""A codec's layout, read from its config and checked before any tensor is touched."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch.nn.functional as F

from ....checkpoints.config import Config
from ....core.errors import CheckpointError
from ....core.messages import Message
from ....layers.norm import LayerNorm
from ....layers.transformer import Style, TransformerSpec

MODEL_TYPES = ("moss-audio-tokenizer", "speech_tokenizer")
# The names of the tensors in the first codec. Its successors renamed four of them.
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
    """A stage that folds `size` steps into one wider step in the encoder, and unfolds them in the decoder."""

    size: int


@dataclass(frozen=True)
class TransformerStageSpec:
    transformer: TransformerSpec
    input_width: int
    output_width: int
    window_steps: int  # how many of the stage's own steps a step attends to, itself included


StageSpec = PatchSpec | TransformerStageSpec


@dataclass(frozen=True)
class CodecSpec:
    sample_rate: int
    channels: int  # the stages see them interleaved, as one signal
    hop: int  # samples of each channel in a frame
    encoder: tuple[StageSpec, ...]  # from the waveform to the quantiser
    decoder: tuple[StageSpec, ...]  # from the quantiser to the waveform
    codebooks: int
    codebook_size: int
    code_width: int  # of a codebook's entry
    latent_width: int  # of the encoder's output
    residual_width: int  # inside the quantiser
    decoder_width: int  # of the decoder's input

    @classmethod
    def read(cls, config: Config) -> CodecSpec:
        _require_codec(config)
        quantizer = config.section("quantizer_kwargs")
        quantizer.expect("quantizer_type", "rlfq")
        config.expect("enable_channel_interleave", True)
        sample_rate = config.size("sampling_rate" if "sampling_rate" in config else "sample_rate")
        channels = config.size("number_channels", 1)
        hop = config.size("downsample_rate")
        _require_frame(config, "encoder_kwargs", hop * channels)
        _require_frame(config, "decoder_kwargs", hop * channels)

        # A stage's rate follows from the patches between it and the waveform, so the decoder is read backwards.
        encoder = _read_stages(config, config.sections("encoder_kwargs"), sample_rate * channels)
        decoder = _read_stages(config, config.sections("decoder_kwargs")[::-1], sample_rate * channels)[::-1]
        spec = cls(
            sample_rate=sample_rate,
            channels=channels,
            hop=hop,
            encoder=encoder,
            decoder=decoder,
            codebooks=quantizer.size("num_quantizers"),
            codebook_size=quantizer.size("codebook_size"),
            code_width=quantizer.size("codebook_dim"),
            latent_width=quantizer.size("input_dim"),
            residual_width=quantizer.size("rvq_dim"),
            decoder_width=quantizer.size("output_dim"),
        )
        _require_widths(config, "encoder_kwargs", encoder, spec.latent_width)
        _require_widths(config, "decoder_kwargs", _mirrored(decoder), spec.decoder_width)
        return spec


def _require_codec(config: Config) -> None:
    if config.text("model_type", "") not in MODEL_TYPES:
        raise CheckpointError(
            Message(
                "{codec_local_path}: {folder} does not hold a MOSS-Audio-Tokenizer. Name the codec's own folder, or "
                "leave it empty to download the codec.",
                folder=config.path.parent,
            )
        )


def _read_stages(config: Config, stages: list[Config], steps_per_second: float) -> tuple[StageSpec, ...]:
    """Read stages that are listed from the waveform to the codes. `steps_per_second` is the waveform's rate."""
    specs: list[StageSpec] = []
    for stage in stages:
        if _is_patch(stage):
            patch = PatchSpec(stage.size("patch_size"))
            specs.append(patch)
            steps_per_second /= patch.size
        else:
            specs.append(
                TransformerStageSpec(
                    transformer=_read_transformer(stage),
                    input_width=stage.size("input_dimension"),
                    output_width=stage.size("output_dimension"),
                    window_steps=_window_steps(config, stage, steps_per_second),
                )
            )
    return tuple(specs)


def _window_steps(config: Config, stage: Config, steps_per_second: float) -> int:
    """The length of a stage's window. The official code rounds a stage's own duration, and floors the codec's."""
    if "context_duration" in stage:
        steps = steps_per_second * stage.number("context_duration")
        return round(_usable_window(config, steps))
    steps = steps_per_second * config.number("causal_transformer_context_duration")
    return math.floor(_usable_window(config, steps))


def _usable_window(config: Config, steps: float) -> float:
    if not 1 <= steps < math.inf:
        raise config.refuse(f"`context_duration` gives a stage a window of {steps:g} steps")
    return steps


def _read_transformer(stage: Config) -> TransformerSpec:
    stage.expect("causal", True)
    stage.expect("gating", "none")
    stage.expect("norm", "layer_norm")
    stage.expect("positional_embedding", "rope")
    width = stage.size("d_model")
    heads = stage.size("num_heads")
    # Rotary embedding turns pairs of numbers, so a head's size must be even.
    if width % (2 * heads):
        raise stage.refuse(f"`d_model` is {width}, which `num_heads` {heads} does not divide into heads of even size")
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


def _is_patch(stage: Config) -> bool:
    return stage.text("module_type") == "PatchedPretransform"


def _require_frame(config: Config, key: str, frame_samples: int) -> None:
    """Refuse patches that do not make exactly one frame. A patch has no tensor, so no check of shapes would notice."""
    folded = math.prod(stage.size("patch_size") for stage in config.sections(key) if _is_patch(stage))
    if folded != frame_samples:
        raise config.refuse(
            f"the values of `patch_size` in `{key}` make a frame of {folded} samples, but `downsample_rate` and "
            f"`number_channels` make one of {frame_samples}"
        )


def _require_widths(config: Config, key: str, stages: Sequence[StageSpec], quantizer_width: int) -> None:
    """Follow the width from the waveform, where it is 1, to the quantiser, and refuse neighbours that do not fit."""

    def require(width: int, expected: int) -> None:
        if width != expected:
            raise config.refuse(
                f"`patch_size` and the dimensions in `{key}` do not fit: a width of {width} meets one of {expected}"
            )

    width = 1
    for stage in stages:
        if isinstance(stage, PatchSpec):
            width *= stage.size
        else:
            require(width, stage.input_width)
            width = stage.output_width
    require(width, quantizer_width)


def _mirrored(decoder: Sequence[StageSpec]) -> list[StageSpec]:
    """The decoder's stages as an encoder would have them: in reverse, with inputs and outputs exchanged."""
    stages = []
    for stage in reversed(decoder):
        if isinstance(stage, TransformerStageSpec):
            stage = replace(stage, input_width=stage.output_width, output_width=stage.input_width)
        stages.append(stage)
    return stages
