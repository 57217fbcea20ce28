"""Finds out which model a name, repository id or folder means, and whether its files are on this machine."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..checkpoints.repository import Repository
from ..checkpoints.store import Store
from ..core.errors import InputError
from ..core.types import OnProgress
from ..engine import catalog
from ..engine.catalog import DEMO_FOLDER
from ..engine.model_info import ModelInfo
from .identify import identify

REPOSITORY_ID = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
BARE_NAME = re.compile(r"[\w.-]*")


@dataclass(frozen=True)
class Located:
    info: ModelInfo
    files: Path | Repository  # the folder, or the repository that must be downloaded first
    warnings: tuple[str, ...] = ()


def locate(wanted: str | Path, variant: str | None, store: Store, on_progress: OnProgress) -> Located:
    """No weights are downloaded here. `variant` names the model where a folder's files leave that open."""
    chosen = _require_model(variant) if variant else None
    if isinstance(wanted, str):
        if _is_model_name(wanted):
            return _locate_official(_require_model(wanted), store)
        if _is_repository_id(wanted):
            return _locate_fine_tune(wanted, chosen, store, on_progress)
    folder = store.folder(wanted, "local_model_path")
    info, warnings = identify(folder, chosen)
    return Located(info, folder, tuple(warnings))


def _is_model_name(text: str) -> bool:
    """A bare word that names no folder counts too, so that a misspelt name gets the list of models."""
    if catalog.find(text):
        return True
    return bool(BARE_NAME.fullmatch(text)) and not Path(text).exists()


def _is_repository_id(text: str) -> bool:
    """`models/mine` is a path if there is a folder called `models`."""
    owner = text.partition("/")[0]
    return bool(REPOSITORY_ID.fullmatch(text)) and not os.path.exists(owner)  # noqa: PTH110 - it never raises


def _locate_official(info: ModelInfo, store: Store) -> Located:
    if info.repository is None:
        return Located(info, DEMO_FOLDER / "model")
    return Located(info, store.find(info.repository) or info.repository)


def _locate_fine_tune(repository_id: str, chosen: ModelInfo | None, store: Store, on_progress: OnProgress) -> Located:
    """Download the config alone. It shows which model was fine-tuned, and so which other files there are."""
    config_only = Repository(repository_id, "main", ("config.json",))
    if chosen is not None and chosen.signs.marker:  # such a model has no config to tell
        info, warnings = chosen, list[str]()
    else:
        info, warnings = identify(store.fetch(config_only, on_progress), chosen)
    original = info.repository or replace(config_only, files=catalog.MODEL_FILES)
    repository = replace(original, id=repository_id, revision="main")
    return Located(info, store.find(repository) or repository, tuple(warnings))


def _require_model(name: str) -> ModelInfo:
    info = catalog.find(name)
    if info is None:
        names = ", ".join(model.name for model in catalog.MODELS)
        raise InputError(f"There is no model or folder called {name!r}. The models are: {names}.")
    return info
