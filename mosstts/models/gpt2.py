"""GPT-2's block with rotary positions: Nano's backbone, and the depth models of Nano and Local v1.5."""

import torch.nn.functional as F

from ..checkpoints.config import Config
from ..kernels.linear import Activation, gelu_tanh
from ..layers.norm import LayerNorm
from ..layers.transformer import Style, TransformerSpec

STYLE = Style(
    blocks="h",
    norm=LayerNorm,
    norms=("ln_1", "ln_2"),
    qkv=("attn.c_attn",),
    out="attn.c_proj",
    up=("mlp.fc_in",),
    down="mlp.fc_out",
    pairing="neighbours",
    bias=True,
    final_norm="ln_f",
)
ACTIVATIONS: dict[str, Activation] = {"silu": F.silu, "gelu_new": gelu_tanh}


def gpt2_spec(config: Config) -> TransformerSpec:
    config.expect("activation_function", *ACTIVATIONS)
    config.expect("position_embedding_type", "rope")
    config.expect("scale_attn_by_inverse_layer_idx", False)
    width = config.size("n_embd")
    heads = config.size("n_head")
    return TransformerSpec(
        style=STYLE,
        layers=config.size("n_layer"),
        width=width,
        mlp_width=config.size("n_inner", 4 * width),
        heads=heads,
        kv_heads=heads,
        head_size=width // heads,
        eps=config.number("layer_norm_epsilon"),
        rotary_base=config.number("rope_base"),
        activation=ACTIVATIONS[config.text("activation_function")],
    )
