"""From a name or a folder to an engine."""

from __future__ import annotations

import importlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..checkpoints import quantization
from ..checkpoints.repository import Repository
from ..checkpoints.store import Store
from ..core.errors import InputError
from ..core.types import OnProgress, ignore_progress
from ..engine import catalog
from ..engine.catalog import DEMO, DEMO_FOLDER, Ability, ModelInfo
from .identify import identify

if TYPE_CHECKING:
    import torch

    from ..engine.base import Engine
    from ..runtime.memory import Memory

REPOSITORY_ID = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
# Each of these has `open_engine(setup)`. They import torch, so they are imported on use.
FAMILY_MODULES = {
    "delay": ".moss.delay",
    "local": ".moss.local",
    "local15": ".moss.local15",
    "nano": ".moss.nano",
    "realtime": ".moss.realtime",
    "sound_effect": ".sound_effect.engine",
}


def load(
    name_or_folder: str | Path,
    *,
    variant: str | None = None,
    codec: str | Path | None = None,
    precision: str = "auto",
    kv_cache: str = "auto",
    attention: str = "auto",
    device: str | torch.device = "auto",
    cuda_graphs: bool = True,
    store: Store | None = None,
    memory: Memory | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Engine:
    """Open a model by short name, repository id or folder, downloading what is missing.

    Every file is checked here, but weights are read only when the first request needs them. `variant` names the
    model where a folder's files leave it open, and `codec` is a folder to use instead of the model's own codec.
    """
    from ..runtime import device as hardware
    from ..runtime.memory import Memory
    from .local_engine import Setup

    store = store or Store.default()
    device = hardware.find_device(device)
    placements = hardware.placements(device, precision, attention, kv_cache)
    codec_folder = store.folder(codec, "codec_local_path") if codec else None
    info, folder, warnings = _locate(name_or_folder, _known(variant) if variant else None, store, on_progress)
    if quantization.read(folder) is not None:
        placements = hardware.placements(device, "int4", attention, kv_cache)
        if precision not in ("auto", "int4"):
            warnings.append(f"precision was ignored: {folder} holds int4 weights.")
    if kv_cache == "int8" and (info.can(Ability.GUIDANCE) or not hardware.holds_int8_cache(placements[0])):
        placements = [replace(placement, int8_cache=False) for placement in placements]
        warnings.append(f"kv_cache was ignored: {info.label} cannot use an int8 cache on {device}.")
    if info is DEMO:
        codec_folder = codec_folder or DEMO_FOLDER / "codec"
    setup = Setup(
        info, folder, codec_folder, placements, store, memory or Memory(), cuda_graphs, on_progress, tuple(warnings)
    )
    return importlib.import_module(FAMILY_MODULES[info.family], __package__).open_engine(setup)


def _locate(
    wanted: str | Path, chosen: ModelInfo | None, store: Store, on_progress: OnProgress
) -> tuple[ModelInfo, Path, list[str]]:
    if isinstance(wanted, str):
        if info := catalog.find(wanted):
            return info, store.fetch(info.repository, on_progress) if info.repository else DEMO_FOLDER / "model", []
        if REPOSITORY_ID.fullmatch(wanted) and not os.path.exists(wanted.partition("/")[0]):  # noqa: PTH110
            return _fetch_fine_tune(wanted, chosen, store, on_progress)
        if re.fullmatch(r"[\w.-]*", wanted) and not Path(wanted).exists():
            _known(wanted)
    folder = store.folder(wanted, "local_model_path")
    info, warnings = identify(folder, chosen)
    return info, folder, warnings


def _fetch_fine_tune(
    repository_id: str, chosen: ModelInfo | None, store: Store, on_progress: OnProgress
) -> tuple[ModelInfo, Path, list[str]]:
    """Its config comes first, and shows which other files it has."""
    repository = Repository(repository_id, "main", ("config.json",))
    info, warnings = identify(store.fetch(repository, on_progress), chosen)
    original = info.repository or Repository(repository_id, "main", catalog.MODEL_FILES)
    return info, store.fetch(replace(original, id=repository_id, revision="main"), on_progress), warnings


def _known(name: str) -> ModelInfo:
    if info := catalog.find(name):
        return info
    names = ", ".join(model.name for model in catalog.MODELS)
    raise InputError(f"There is no model or folder called {name!r}. The models are: {names}.")
