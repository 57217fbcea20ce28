"""Decides whether a LoRA adapter belongs to a model, and to which of its tensors."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from ..checkpoints import quantization
from ..checkpoints.adapter import MERGE_IT, Adapter, refusal
from ..checkpoints.merging import Change, MergedTensors
from ..checkpoints.tensors import Tensors
from ..core.errors import InputError
from ..core.messages import Message
from ..engine import catalog
from ..engine.model_info import Ability, ModelInfo
from .identify import repository_name
from .locating import Located

MAX_ADAPTERS = 16


def open_adapter(folder: Path, file_name: str, strength: float, model: Located, earlier: Sequence[Adapter]) -> Adapter:
    """Make every check that needs none of the model's files, so that a refusal comes before a download."""
    info = model.info
    if len(earlier) >= MAX_ADAPTERS:
        raise InputError(Message("{lora}: a model takes {most} adapters at most. Leave one out.", most=MAX_ADAPTERS))
    if info.can(Ability.GUIDANCE):
        template = "{lora}: adapters are applied to language models, and {model} is a diffusion model. Leave it out."
        raise InputError(Message(template, model=info.label))
    if isinstance(model.files, Path) and quantization.read(model.files) is not None:
        template = (
            "{lora}: {folder} holds int4 weights, and an adapter is merged before rounding. Use the original model, "
            "or calibrate both together with `mosstts quantize {name} --lora FOLDER`."
        )
        raise InputError(Message(template, folder=model.files, name=info.name))
    adapter = Adapter.open(folder, strength, file_name)
    trained_on = _official_base(adapter)
    if trained_on is not None and trained_on.name != info.name:
        reason = f"was trained on {trained_on.label}, not on {info.label}. Choose that model, or another adapter."
        raise refusal(folder, reason)
    return adapter


def merge(tensors: Tensors, adapters: Sequence[Adapter], info: ModelInfo) -> tuple[Tensors, list[str]]:
    """The tensors with every adapter in them, and a warning for each adapter that has tensors without effect."""
    if not adapters:
        return tensors, []
    changes: list[tuple[str, Change]] = []
    warnings: list[str] = []
    for adapter in adapters:
        placed = _placed(adapter, tensors, info)
        changes += [(name, change) for name, change in placed if name in tensors]
        unread = sorted({name for name, _ in placed if name not in tensors})
        if tied := [name for name in unread if name.startswith(catalog.TIED_HEADS)]:
            reason = f"changes {tied[0]} alone, which {info.label} shares with an embedding. Train it without that."
            raise refusal(adapter.folder, reason)
        if unread:
            template = "{lora}: the adapter in {folder} also changes {names}, which plays no part in speaking."
            warnings.append(Message(template, folder=adapter.folder, names=" and ".join(unread)))
    return MergedTensors(tensors, changes), warnings


def _official_base(adapter: Adapter) -> ModelInfo | None:
    """Several models have the same shapes, so only the name that PEFT recorded tells their adapters apart."""
    name = repository_name(PureWindowsPath(adapter.base_model)).lower()  # it takes both kinds of slash
    return next((model for model in catalog.MODELS if model.repository and model.repository.name.lower() == name), None)


def _placed(adapter: Adapter, tensors: Tensors, info: ModelInfo) -> list[tuple[str, Change]]:
    """Training scripts wrap the whole model or a part of it. Find the one part in which every change has its place."""
    probe = next(iter(adapter.low_ranks))
    prefixes = [name.removesuffix(probe) for name in tensors.names if f".{name}".endswith(f".{probe}")]
    trials = {prefix: _changes(adapter, prefix, info) for prefix in sorted(prefixes, key=len) or [""]}
    misfits = {prefix: _misfits(changes, tensors, info) for prefix, changes in trials.items()}
    fitting = [prefix for prefix in trials if not misfits[prefix]]
    if not fitting:
        base = f" It was trained on {adapter.base_model}." if adapter.base_model else ""
        misfit = min(misfits.values(), key=len)[0]
        reason = f"does not fit {info.label}: {misfit}.{base} Choose its own model, or another adapter."
        raise refusal(adapter.folder, reason)
    if len(fitting) > 1 and fitting[0]:
        parts = " and ".join(prefix.rstrip(".") for prefix in fitting)
        raise refusal(adapter.folder, f"fits both {parts} of {info.label}, and does not say which. {MERGE_IT}")
    return trials[fitting[0]]


def _changes(adapter: Adapter, prefix: str, info: ModelInfo) -> list[tuple[str, Change]]:
    changes = [(prefix + name, Change(adapter, stored)) for name, stored in adapter.replacements.items()]
    for name, low_rank in adapter.low_ranks.items():
        # The adapter's `fan_in_fan_out` is one flag for all layers, so it is wrong where they are of both kinds.
        rows_are_inputs = low_rank.is_table or (prefix + name).startswith(info.transposed)
        changes.append((prefix + name, Change(adapter, low_rank, rows_are_inputs)))
    return changes


def _misfits(changes: Sequence[tuple[str, Change]], tensors: Tensors, info: ModelInfo) -> list[str]:
    unused = info.repository.unused if info.repository else ()
    misfits = []
    for name, change in changes:
        if name in tensors and tensors.shape(name) != change.shape:
            misfits.append(f"it is for a {name} of {list(change.shape)}, not of {list(tensors.shape(name))}")
        elif name not in tensors and not name.startswith(unused):
            misfits.append(f"that model has no {name}")
    return misfits
