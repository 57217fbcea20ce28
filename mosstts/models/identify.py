"""Works out which model a folder holds. The folder's files decide, and the user's choice settles what they leave open.

Several MOSS models share an architecture, and some even share a config. Each model's `Signs` in the catalogue say
what tells it apart.
"""

from pathlib import Path, PurePath

from ..checkpoints import quantization
from ..checkpoints.adapter_files import has_adapter
from ..checkpoints.config import Config
from ..checkpoints.foreign import READABLE_SUFFIXES, refuse_gguf
from ..core.errors import CheckpointError
from ..core.messages import Message
from ..engine.catalog import CHATTERBOX, CHATTERBOX_TURBO, COSYVOICE3, DEMO, DEMO_FOLDER, MODELS, find
from ..engine.model_info import ModelInfo

REMEDY = "Name the folder that holds one model's files, as its page on the hub has them."
# Relatives of our models that the engine does not run: a file that shows each, its name, and the model to use.
RELATIVES = {
    "t3_cfg.safetensors": ("the English original of Chatterbox", CHATTERBOX_TURBO),
    "t3_nano_v1.safetensors": ("Chatterbox Nano", CHATTERBOX_TURBO),
    "t3_23lang.safetensors": ("the first Chatterbox Multilingual", CHATTERBOX),
    "cosyvoice2.yaml": ("CosyVoice2", COSYVOICE3),
    "cosyvoice.yaml": ("the first CosyVoice", COSYVOICE3),
}
MAX_LISTED_FOLDERS = 8
NO_MODEL_WEIGHTS = ("adapter_", "optimizer", "scheduler", "training_args")  # what a trainer saves beside an adapter


def identify(folder: Path, chosen: ModelInfo | None) -> tuple[ModelInfo, list[str]]:
    """Return the model, and a warning if it is a guess or differs from the `chosen` one."""
    _refuse_bare_adapter(folder)
    quantized = find(quantization.read(folder) or "")
    if quantized is not None:
        return quantized, []
    candidates = _candidates(folder)
    likeliest = max(candidates, key=lambda model: _likelihood(model, folder))
    if chosen is not None and chosen in candidates:
        return chosen, _doubts_about_choice(chosen, likeliest, folder)
    if len(candidates) > 1 and likeliest is not DEMO:
        return likeliest, [_guess_warning(likeliest, candidates)]
    if chosen is not None:
        return likeliest, [f"The folder holds {likeliest.label}, not {chosen.label}."]
    return likeliest, []


def _refuse_bare_adapter(folder: Path) -> None:
    """Some training scripts save the model's config beside the adapter, so only the weights tell."""
    if not has_adapter(folder):
        return
    others = [path for path in folder.glob("*") if not path.name.startswith(NO_MODEL_WEIGHTS)]
    if not any(path.suffix in READABLE_SUFFIXES for path in others):
        raise CheckpointError(
            Message(
                "{local_model_path}: {folder} holds a LoRA adapter and no model. Choose the model that it was "
                "trained on, and add it with MOSS-TTS Load LoRA, or with --lora on the command line.",
                folder=folder,
            )
        )


def _doubts_about_choice(chosen: ModelInfo, likeliest: ModelInfo, folder: Path) -> list[str]:
    if _likelihood(likeliest, folder) > max(0, _likelihood(chosen, folder)):
        return [f"The folder looks like {likeliest.label}, but runs as {chosen.label}, as chosen."]
    return []


def _guess_warning(guess: ModelInfo, candidates: list[ModelInfo]) -> Message:
    others = " or ".join(model.label for model in candidates if model is not guess)
    return Message(
        "The folder runs as {guess}. If it holds {others}, choose that {model_variant}.",
        guess=guess.label,
        others=others,
    )


def _candidates(folder: Path) -> list[ModelInfo]:
    """Return the models that the folder's files cannot tell apart. There is at least one."""
    marked = [model for model in MODELS if _has_marker(model, folder)]
    if marked:
        if marked[0].repository and marked[0].repository.missing_files(folder):
            refuse_gguf(folder, lacks_weights=True)
        return marked
    _refuse_relatives(folder)
    config, model_type = _read_config(folder)
    models = [model for model in MODELS if _fits(model, config, model_type)]
    if not models:
        raise _unknown_model(folder, config, model_type)
    # A model with config keys of its own is a closer match than one that shares only the type.
    most_keys = max(len(model.signs.keys) for model in models)
    models = [model for model in models if len(model.signs.keys) == most_keys]
    # A fine-tune may have lost each of these signs, so a sign that no model shows rules none out.
    models = [model for model in models if _has_codebooks(model, config)] or models
    return [model for model in models if _is_proven(model, folder)] or models


def _refuse_relatives(folder: Path) -> None:
    for file, (name, model) in RELATIVES.items():
        if (folder / file).is_file():
            template = (
                "{local_model_path}: {folder} holds {name}, which is not supported, and no {marker}. Use {label}."
            )
            raise CheckpointError(
                Message(template, folder=folder, name=name, marker=model.signs.marker, label=model.label)
            )


def _has_marker(model: ModelInfo, folder: Path) -> bool:
    if model.repository is None or model.signs.marker is None:
        return False
    return model.repository.path(folder, model.signs.marker).is_file()


def _read_config(folder: Path) -> tuple[Config, str]:
    """Return the folder's main config and the model type that it names."""
    if (folder / "model_index.json").is_file():  # a diffusion pipeline
        config = Config.read(folder / "model_index.json")
        return config, config.text("_class_name", "unknown")
    if (folder / "config.json").is_file():
        config = Config.read(folder / "config.json")
        if config.values:  # CosyVoice3's is empty
            return config, config.text("model_type", "unknown")
    refuse_gguf(folder, lacks_weights=True)
    raise _no_config(folder)


def _fits(model: ModelInfo, config: Config, model_type: str) -> bool:
    if model.signs.model_type != model_type:
        return False
    if model is DEMO:
        return config.values == Config.read(DEMO_FOLDER / "model" / "config.json").values
    return all(key in config for key in model.signs.keys)


def _has_codebooks(model: ModelInfo, config: Config) -> bool:
    """Whether the config has the codebook count of this official model."""
    return model is not DEMO and model.signs.codebooks == config.values.get("n_vq")


def _is_proven(model: ModelInfo, folder: Path) -> bool:
    """Whether the folder has the repository's name, or a file that only this model has."""
    if model.repository is None:
        return False
    if repository_name(folder).lower() == model.repository.name.lower():
        return True
    return model.signs.proof is not None and (folder / model.signs.proof).is_file()


def repository_name(folder: PurePath) -> str:
    """Return NAME for the folders NAME, OWNER--NAME and models--OWNER--NAME/snapshots/REVISION."""
    if folder.parent.name == "snapshots":
        folder = folder.parent.parent
    return folder.name.rpartition("--")[2]


def _likelihood(model: ModelInfo, folder: Path) -> int:
    """Return 1 if the folder speaks for the model, -1 if it speaks against it, and otherwise 0."""
    if model is DEMO:
        return 1
    if model.signs.hint is None:
        return 0
    return 1 if (folder / model.signs.hint).is_file() else -1


def _no_config(folder: Path) -> CheckpointError:
    markers = [model.signs.marker for model in MODELS if model.signs.marker]
    subfolders = sorted({path.parent.name for name in ("config.json", *markers) for path in folder.glob(f"*/{name}")})
    hint = ""
    if subfolders:
        hint = f" These folders in it have one: {', '.join(subfolders[:MAX_LISTED_FOLDERS])}."
    return CheckpointError(
        Message(
            "{local_model_path}: {folder} has no config.json that names a model, nor any of {markers}. {remedy}{hint}",
            folder=folder,
            markers=", ".join(markers),
            remedy=REMEDY,
            hint=hint,
        )
    )


def _unknown_model(folder: Path, config: Config, model_type: str) -> CheckpointError:
    if "quantizer_kwargs" in config:
        contents = Message("a codec, which belongs in {codec_local_path}")
    else:
        contents = Message("a {model_type!r} model", model_type=model_type)
    return CheckpointError(
        Message(
            "{local_model_path}: {folder} holds {contents}. {remedy}", folder=folder, contents=contents, remedy=REMEDY
        )
    )
