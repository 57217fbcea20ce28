"""What Local v1.5 and Nano share: in each frame a depth model first decides whether to stop, then picks the codes."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ...checkpoints.config import Config
from ...core.types import Request
from ...decode.depth import DepthPass
from ...decode.loop import Generated
from ...decode.network import Frame, Network
from ...decode.state import DecodeState, Job
from ...engine.catalog import ModelInfo
from ...layers.embedding import RowEmbedding
from ...layers.module_list import ModuleList
from ...layers.norm import LayerNorm
from ...layers.transformer import Style, Transformer, TransformerSpec
from ...layers.weights import StoredTable, Weights
from .family import Encode, Family
from .prompt import Rows
from .prompt_fields import Turn

GPT2 = Style(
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
ACTIVATIONS = {"silu": F.silu, "gelu_new": partial(F.gelu, approximate="tanh")}


def gpt2_spec(config: Config) -> TransformerSpec:
    config.expect("activation_function", *ACTIVATIONS)
    config.expect("position_embedding_type", "rope")
    config.expect("scale_attn_by_inverse_layer_idx", False)
    width, heads = config.size("n_embd"), config.size("n_head")
    return TransformerSpec(
        style=GPT2,
        layers=config.size("n_layer"),
        width=width,
        mlp_width=config.size("n_inner", 4 * width),
        heads=heads,
        kv_heads=heads,
        head_size=width // heads,
        eps=config.number("layer_norm_epsilon"),
        rotary_base=config.number("rope_base"),
        activation=ACTIVATIONS[config.text("activation_function")],  # type: ignore[arg-type]
    )


class Local15Base(Family):
    text_table: str
    vocabulary_size: int
    feeds_slot: bool  # the first code has a depth step of its own, whose input is the assistant's slot

    def __init__(self, info: ModelInfo, config: Config) -> None:
        self.info = info
        self.depth = replace(gpt2_spec(config.section("gpt2_config")), layers=config.size("local_transformer_layers"))
        self.codebooks = config.size("n_vq")
        self.codebook_size = config.size("audio_vocab_size")
        config.expect("audio_pad_token_id", self.codebook_size)
        self.im_start = config.integer("im_start_token_id")
        self.im_end = config.integer("im_end_token_id")
        self.audio_start = config.integer("audio_start_token_id")
        self.audio_end = config.integer("audio_end_token_id")
        self.user_slot = config.integer("audio_user_slot_token_id")
        self.assistant_slot = config.integer("audio_assistant_slot_token_id")

    @abstractmethod
    def template_ids(self, piece: str) -> list[int]:
        """A piece of the template, which unlike users' text may spell a marker."""

    def gate_rows(self, weights: Weights, text: StoredTable) -> Tensor:
        """The head that gives (go on, end)."""
        return text.rows([self.assistant_slot, self.audio_end], weights.placement.device, weights.placement.dtype)

    def network(self, weights: Weights) -> Network:
        return Local15Network(weights, self)

    def job(self, request: Request, encode: Encode) -> Job:
        """Each piece is tokenised on its own."""
        turn, piece = Turn.of(request, self.info), self.template_ids
        rows = Rows(self.tokenizer.encode, self.codebooks, self.codebook_size)
        rows.ids(self.im_start, *piece("user\n"), *piece("<user_inst>\n- Reference(s):\n"))
        for audio in filter(None, turn.references):
            rows.ids(self.audio_start).audio(self.user_slot, encode(audio.samples)).ids(self.audio_end)
        if not turn.references:
            rows.ids(*piece("None"))
        rows.text(turn.fields()).ids().text(str(turn.text)).ids(*piece("\n</user_inst>"), self.im_end, *piece("\n"))
        rows.ids(self.im_start, *piece("assistant\n"), self.audio_start)
        prefix = None if turn.prefix is None else encode(turn.prefix.samples)
        if prefix is not None:
            rows.audio(self.assistant_slot, prefix)
        job = self.job_for(request, turn, rows.finish(), 0 if prefix is None else len(prefix))
        # Only new codes count as repeats, and a top-p of 0 turns it off.
        sampling = replace(job.audio_sampling, top_p=job.audio_sampling.top_p or 1.0)
        return replace(job, history=job.history[:0], audio_sampling=sampling)

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        return torch.cat([job.prefix, generated.before_end])[:, 1:], job.prefix_frames


class Local15Network(Network):
    """The audio heads are tied to the embeddings, and the pad code adds nothing."""

    def __init__(self, weights: Weights, family: Local15Base) -> None:
        super().__init__()
        width, codes = family.backbone.width, family.codebook_size
        text = weights.table(family.text_table, family.vocabulary_size, width)
        tables = [weights.tensor(f"audio_embeddings.{n}.weight", codes, width) for n in range(family.codebooks)]
        self.backbone = Transformer(weights / "transformer", family.backbone)
        padded = [F.pad(table, (0, 0, 0, 1)) for table in tables]
        self.embedding = RowEmbedding(weights, text, [family.assistant_slot, family.audio_end], padded)
        self.depth = Transformer(weights.at_least_int8() / "local_transformer", family.depth)
        self.gate = weights.head(family.gate_rows(weights, text))
        self.heads = ModuleList(weights.head(table) for table in tables)
        self.feeds_slot = family.feeds_slot

    def next_frame(self, state: DecodeState) -> Frame:
        depth = DepthPass(self.depth, state, 1 + state.codebooks)
        output = depth.feed(state.hidden)
        text_choice = depth.draw_text(self.gate(output))
        if self.feeds_slot:
            output = depth.feed(self.embedding.step_vectors[0].expand_as(state.hidden))
        code = depth.draw_code(self.heads[0](output))
        for codebook in range(1, state.codebooks):
            code = depth.draw_code(self.heads[codebook](depth.feed(self.embedding.audio[codebook - 1][code])))
        return self.frame(text_choice, depth.codes(), ends=text_choice == 1)
