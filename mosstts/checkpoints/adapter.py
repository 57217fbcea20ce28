"""Reads a LoRA adapter from the folder that PEFT's `save_pretrained` writes."""

from __future__ import annotations

import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import CheckpointError
from ..core.messages import Message
from ..core.types import OnProgress
from .adapter_files import CONFIG_NAME, WEIGHTS_NAMES
from .config import Config
from .tensors import Tensors

MERGE_IT = "Merge it into its model with PEFT's merge_and_unload, and open the result as the model."
# PEFT's settings under which an adapter is more than a sum onto the weights, and each one's name in the field.
VARIANTS = {
    "use_dora": "DoRA",
    "lora_bias": "a bias of its own",
    "alora_invocation_tokens": "activated LoRA",
    "use_qalora": "QA-LoRA",
    "use_bdlora": "block-diagonal LoRA",
    "arrow_config": "Arrow",
    "kasa_config": "KaSA",
    "monteclora_config": "MonteCLoRA",
    "layer_replication": "replicated layers",
    "target_parameters": "targeted parameters",
    "trainable_token_indices": "trainable tokens",
}
# The other ways to start training, such as PiSSA, change the model's weights, which the adapter's file lacks.
PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
# What PEFT, torch.compile and distributed training put into a tensor's name.
WRAPPERS = re.compile(r"^(module\.)?(base_model\.model\.)?|_orig_mod\.|(?<=\.)base_layer\.")
FACTOR = re.compile(r"(?P<module>.+)\.lora_(?P<table>embedding_)?(?P<side>[AB])(\.default)?(\.weight)?")


@dataclass(frozen=True)
class LowRank:
    """A matrix gains `scale` × `up` × `down`. Both are names in the adapter's file."""

    down: str  # [rank, inputs]
    up: str  # [outputs, rank]
    scale: float
    is_table: bool  # an embedding, whose rows are the inputs


@dataclass(frozen=True, eq=False)
class Adapter:
    """Its mappings go by the name of the tensor that changes, inside the module that was wrapped for training."""

    folder: Path
    strength: float
    base_model: str  # the id or path that it was trained on, which may be empty
    tensors: Tensors
    low_ranks: dict[str, LowRank]
    replacements: dict[str, str]  # tensors that were trained whole: PEFT's `modules_to_save`, and biases

    @classmethod
    def open(cls, folder: Path, strength: float, file_name: str = "") -> Adapter:
        """No weights are read here. `file_name` is what the user named, which may be one of several saved epochs."""
        config = Config.read(_config_path(folder))
        _require_plain_lora(config)
        tensors = Tensors.open(_weights_path(folder, file_name))
        factors: dict[tuple[str, bool], dict[str, str]] = {}
        replacements = {}
        for name in tensors.names:
            inner_name = WRAPPERS.sub("", name)
            if match := FACTOR.fullmatch(inner_name):
                factors.setdefault((match["module"], bool(match["table"])), {})[match["side"]] = name
            elif "lora_" in inner_name:
                raise refusal(folder, f"has the tensor {name}, which is no part of a plain LoRA. {MERGE_IT}")
            else:
                replacements[inner_name] = name
            tensors.require(name, tensors.shape(name))
        if not factors:
            raise refusal(folder, "has no lora_A and lora_B tensors. Save the adapter again.")
        low_ranks = {
            f"{module}.weight": _low_rank(module, is_table, sides, tensors, config)
            for (module, is_table), sides in factors.items()
        }
        return cls(folder, strength, config.text("base_model_name_or_path", ""), tensors, low_ranks, replacements)

    def fingerprint(self, on_progress: OnProgress) -> str:
        scales = [float(self.strength), *(self.low_ranks[name].scale for name in sorted(self.low_ranks))]
        return hashlib.sha256(f"{self.tensors.digest(on_progress)} {scales}".encode()).hexdigest()


def refusal(folder: Path, reason: str) -> CheckpointError:
    return CheckpointError(Message("{lora}: the adapter in {folder} {reason}", folder=folder, reason=reason))


def _config_path(folder: Path) -> Path:
    if (folder / CONFIG_NAME).is_file():
        return folder / CONFIG_NAME
    inside = sorted(path.parent.name for path in folder.glob(f"*/{CONFIG_NAME}"))
    remedy = "Name the folder that PEFT's save_pretrained wrote. LoRAs for image models do not fit."
    if inside:
        remedy = f"Name one of the folders in it, such as {inside[-1]}."
    raise CheckpointError(
        Message("{lora}: {folder} has no {name}. {remedy}", folder=folder, name=CONFIG_NAME, remedy=remedy)
    )


def _weights_path(folder: Path, file_name: str) -> Path:
    for name in (file_name, *WEIGHTS_NAMES):
        if name.endswith((".safetensors", ".bin", ".pt")) and (folder / name).is_file():
            return folder / name
    raise refusal(folder, f"has no {WEIGHTS_NAMES[0]}. Download it, or give the file of its weights that name.")


def _require_plain_lora(config: Config) -> None:
    folder = config.path.parent
    kind = config.text("peft_type", "LORA")
    if kind.upper() != "LORA":
        raise refusal(folder, f"is of the kind {kind}, and only LoRA is applied. {MERGE_IT}")
    for key, variant in VARIANTS.items():
        if config.values.get(key):
            raise refusal(folder, f"uses {variant} (`{key}`), and only plain LoRA is applied. {MERGE_IT}")
    start = config.values.get("init_lora_weights")
    if start is not None and start not in PLAIN_STARTS:
        raise refusal(folder, f"was trained from {start!r}, which changes the model's own weights too. {MERGE_IT}")


def _low_rank(module: str, is_table: bool, sides: dict[str, str], tensors: Tensors, config: Config) -> LowRank:
    folder = config.path.parent
    if len(sides) < 2:
        raise refusal(folder, f"has only one of lora_A and lora_B for {module}. Save the adapter again.")
    down = tensors.shape(sides["A"])
    up = tensors.shape(sides["B"])
    if len(down) != 2 or len(up) != 2 or down[0] != up[1] or 0 in (*down, *up):
        shapes = f"{list(down)} and {list(up)}"
        raise refusal(folder, f"has factors of the shapes {shapes} for {module}. Save the adapter again.")
    rank = down[0]
    scale = _alpha(module, config) / (math.sqrt(rank) if config.values.get("use_rslora") else rank)
    if not math.isfinite(scale):
        raise config.refuse("`lora_alpha` is not a finite number")
    return LowRank(sides["A"], sides["B"], scale, is_table)


def _alpha(module: str, config: Config) -> float:
    """The first key of `alpha_pattern` that matches the end of the module's name wins over `lora_alpha`."""
    if "alpha_pattern" in config:
        patterns = config.section("alpha_pattern")
        for pattern in patterns.values:
            try:
                if re.fullmatch(rf"(.*\.)?({pattern})", module):
                    return patterns.number(pattern)
            except re.error:
                raise config.refuse(f"{pattern!r} in `alpha_pattern` is no regular expression") from None
    return config.number("lora_alpha")
