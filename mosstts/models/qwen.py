"""Qwen3, the backbone of most families, and Qwen2, which is CosyVoice3's."""

from dataclasses import replace

from ..checkpoints.config import Config
from ..layers.norm import RMSNorm
from ..layers.transformer import Style, TransformerSpec

STYLE = Style(
    blocks="layers",
    norm=RMSNorm,
    norms=("input_layernorm", "post_attention_layernorm"),
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    out="self_attn.o_proj",
    up=("mlp.gate_proj", "mlp.up_proj"),
    down="mlp.down_proj",
    pairing="halves",
    qk_norms=("self_attn.q_norm", "self_attn.k_norm"),
    final_norm="norm",
)
QWEN2_STYLE = replace(STYLE, qk_norms=None, qkv_bias=True)


def qwen_spec(config: Config) -> TransformerSpec:
    return _spec(config, STYLE, config.size("head_dim"))


def qwen2_spec(config: Config) -> TransformerSpec:
    head_size = config.size("hidden_size") // config.size("num_attention_heads")
    return replace(_spec(config, QWEN2_STYLE, head_size), keeps_rounding=False)


def _spec(config: Config, style: Style, head_size: int) -> TransformerSpec:
    config.expect("hidden_act", "silu")
    config.expect("use_sliding_window", False)
    for key in ("rope_scaling", "rope_parameters"):
        if key in config:
            config.section(key).expect("factor", 1)
    # transformers 5 saves the base in a section of its own.
    rotary = config.section("rope_parameters") if "rope_parameters" in config else config
    return TransformerSpec(
        style=style,
        layers=config.size("num_hidden_layers"),
        width=config.size("hidden_size"),
        mlp_width=config.size("intermediate_size"),
        heads=config.size("num_attention_heads"),
        kv_heads=config.size("num_key_value_heads"),
        head_size=head_size,
        eps=config.number("rms_norm_eps"),
        rotary_base=rotary.number("rope_theta"),
    )
