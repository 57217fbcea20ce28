"""Which model a folder holds. What the folder shows wins; the user's choice settles what it leaves open."""

from pathlib import Path

from ..checkpoints import quantization
from ..checkpoints.config import Config
from ..core.errors import CheckpointError
from ..engine.catalog import DEMO, DEMO_FOLDER, MODELS, ModelInfo, find

REMEDY = "Name the folder that holds one MOSS model's config.json and weights."


def identify(folder: Path, chosen: ModelInfo | None) -> tuple[ModelInfo, list[str]]:
    """The model, and a warning where it is a guess or not the chosen one."""
    if (name := quantization.read(folder)) is not None and (known := find(name)):
        return known, []
    candidates = _candidates(folder)
    likeliest = max(candidates, key=lambda model: _likelihood(model, folder))
    if chosen is not None and chosen in candidates:
        if _likelihood(likeliest, folder) > max(0, _likelihood(chosen, folder)):
            return chosen, [f"The folder looks like {likeliest.label}, but runs as {chosen.label}, as chosen."]
        return chosen, []
    if len(candidates) > 1 and likeliest is not DEMO:
        others = " or ".join(model.label for model in candidates if model is not likeliest)
        return likeliest, [f"The folder runs as {likeliest.label}. If it holds {others}, choose that model_variant."]
    return likeliest, [] if chosen is None else [f"The folder holds {likeliest.label}, not {chosen.label}."]


def _candidates(folder: Path) -> list[ModelInfo]:
    is_pipeline = (folder / "model_index.json").is_file()
    if not is_pipeline and not (folder / "config.json").is_file():
        inside = sorted(path.parent.name for path in folder.glob("*/config.json"))
        found = f" These folders in it have one: {', '.join(inside[:8])}." if inside else ""
        raise CheckpointError(f"local_model_path: {folder} has no config.json. {REMEDY}{found}")
    config = Config.read(folder / ("model_index.json" if is_pipeline else "config.json"))
    model_type = config.text("_class_name" if is_pipeline else "model_type", "unknown")
    fitting = [m for m in MODELS if m.signs.model_type == model_type and all(key in config for key in m.signs.keys)]
    if not fitting:
        what = (
            "a codec, which belongs in codec_local_path" if "quantizer_kwargs" in config else f"a {model_type!r} model"
        )
        raise CheckpointError(f"local_model_path: {folder} holds {what}. {REMEDY}")
    most_keys = max(len(model.signs.keys) for model in fitting)
    fitting = [m for m in fitting if len(m.signs.keys) == most_keys and (m is not DEMO or _is_demo(config))]
    official = [model for model in fitting if model is not DEMO]
    fitting = [model for model in official if model.signs.codebooks == config.values.get("n_vq")] or fitting
    return [model for model in fitting if _is_proven(model, folder)] or fitting


def _is_demo(config: Config) -> bool:
    return config.values == Config.read(DEMO_FOLDER / "model" / "config.json").values


def _is_proven(model: ModelInfo, folder: Path) -> bool:
    """By a file of its own, or by the name that a download, a Git clone or the hub's cache gives the folder."""
    if model.repository is None:
        return False
    name = folder.parent.parent.name if folder.parent.name == "snapshots" else folder.name
    named = name.rpartition("--")[2].lower() == model.repository.name.lower()
    return named or (model.signs.proof is not None and (folder / model.signs.proof).is_file())


def _likelihood(model: ModelInfo, folder: Path) -> int:
    if model is DEMO:
        return 1
    if model.signs.hint is None:
        return 0
    return 1 if (folder / model.signs.hint).is_file() else -1
