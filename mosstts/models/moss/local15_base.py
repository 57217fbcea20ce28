"""What Local v1.5 and Nano share: in each step a depth model first decides whether to stop, then picks the codes."""

from abc import abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from ...checkpoints.config import Config
from ...core.types import Request
from ...decode.depth import DepthModel, DepthPass
from ...decode.job import Generated, Job
from ...decode.network import Network, Token
from ...decode.state import DecodeState
from ...engine.model_info import ModelInfo
from ...kernels.joining import concatenate
from ...layers.embedding import TokenEmbedding
from ...layers.module_list import ModuleList
from ...layers.transformer import Transformer
from ...layers.weights import StoredTable, Weights
from ..gpt2 import gpt2_spec
from .family import Encode, Family
from .prompt import PromptBuilder
from .prompt_fields import PromptFields


class Local15Base(Family):
    text_table: str  # the text embedding's name in the checkpoint
    vocabulary_size: int
    feeds_slot: bool  # the first code has a depth position of its own, whose input is the assistant's slot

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
        """Tokenise a piece of the template, which unlike users' text may spell a control token."""

    def stop_head(self, weights: Weights, text: StoredTable) -> Tensor:
        """The two rows whose logits are "go on" and "end"."""
        return text.rows([self.assistant_slot, self.audio_end], weights.placement.device, weights.placement.dtype)

    def network(self, weights: Weights) -> Network:
        return Local15Network(weights, self)

    def job(self, request: Request, encode: Encode) -> Job:
        """Each piece of the prompt is tokenised on its own, as in the official code."""
        fields = PromptFields.of(request, self.info)
        template = self.template_ids
        prompt = PromptBuilder(self.tokenizer.encode, self.codebooks, self.codebook_size)
        prompt.add_ids(self.im_start, *template("user\n"), *template("<user_inst>\n- Reference(s):\n"))
        for audio in filter(None, fields.references):
            prompt.add_ids(self.audio_start)
            prompt.add_audio(self.user_slot, encode(audio.samples))
            prompt.add_ids(self.audio_end)
        if not fields.references:
            prompt.add_ids(*template("None"))
        prompt.add_piece(fields.settings_text())
        prompt.add_piece(str(fields.text))
        prompt.add_ids(*template("\n</user_inst>"), self.im_end, *template("\n"))
        prompt.add_ids(self.im_start, *template("assistant\n"), self.audio_start)
        prefix = None
        if fields.prefix is not None:
            prefix = encode(fields.prefix.samples)
            prompt.add_audio(self.assistant_slot, prefix)

        job = self.default_job(request, prompt.finish(), fields.frames, prefix)
        # In these models only new codes count as repeats, and a top-p of 0 turns top-p off.
        sampling = replace(job.audio_sampling, top_p=job.audio_sampling.top_p or 1.0)
        return replace(job, history=job.history[:0], audio_sampling=sampling)

    def codes(self, job: Job, generated: Generated) -> tuple[Tensor, int]:
        return torch.cat([job.prefix, generated.before_end])[:, 1:], job.prefix_frames


class Local15Network(Network):
    """The audio heads are tied to the embeddings, and the pad code's embedding is zero."""

    def __init__(self, weights: Weights, family: Local15Base) -> None:
        super().__init__()
        width = family.backbone.width
        codebook_size = family.codebook_size
        text = weights.table(family.text_table, family.vocabulary_size, width)
        tables = [weights.tensor(f"audio_embeddings.{n}.weight", codebook_size, width) for n in range(family.codebooks)]
        self.backbone = Transformer(weights / "transformer", family.backbone)
        with_pad_code = [concatenate([table, table.new_zeros(1, width)]) for table in tables]
        self.embedding = TokenEmbedding(weights, text, [family.assistant_slot, family.audio_end], with_pad_code)
        self.depth = DepthModel(weights.at_least_int8() / "local_transformer", family.depth, 1 + family.codebooks)
        self.stop_head = weights.head(family.stop_head(weights, text))
        self.heads = ModuleList(weights.head(table) for table in tables)
        self.feeds_slot = family.feeds_slot

    def next_token(self, state: DecodeState) -> Token:
        depth = DepthPass(self.depth, state)
        output = depth.feed(state.hidden)
        text_choice = depth.draw_text(self.stop_head(output))
        if self.feeds_slot:
            slot = self.embedding.step_vectors[0].expand_as(state.hidden)
            output = depth.feed(torch.empty_like(state.hidden).copy_(slot))
        code = depth.draw_code(self.heads[0](output))
        for codebook in range(1, state.codebooks):
            output = depth.feed(self.embedding.of_code(codebook - 1, code))
            code = depth.draw_code(self.heads[codebook](output))
        return self.chosen_token(text_choice, depth.codes(), ends=text_choice == 1)
