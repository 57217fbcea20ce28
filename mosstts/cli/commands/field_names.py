"""How the command spells the inputs that errors and warnings name. A field's id is the node's name for the input."""

from argparse import Namespace

# The fields whose flag has another name, and those that the command takes in some other way.
OTHER_NAMES = {
    "local_model_path": "--model",
    "codec_local_path": "--codec",
    "model_variant": "--variant",
    "url": "--server",
    "duration_seconds": "--seconds",
    "n_vq_for_inference": "--codebooks",
    "prefix_audio": "--prefix",
    "reference_audio": "--voice",
    "plan_only": "--plan",
    "text": "the text",
    "dialogue_text": "the text",
    "ambient_sound": "the text",
    "script": "the script",
    "subtitles": "the subtitle file",
    "file": "the file",
    "audio": "the file",
    "speaker_count": "the number of speakers",
}
COMMANDS_WITH_MODEL_ARGUMENT = ("quantize", "verify")  # they take the model without a flag


def field_names(flags: Namespace) -> dict[str, str]:
    """The spelling of each field in the command that `flags` were parsed for, such as `--top-p` for `top_p`."""
    names = {name: as_flag(name) for name in vars(flags)}
    names.update(OTHER_NAMES)
    if flags.command in COMMANDS_WITH_MODEL_ARGUMENT:
        names["local_model_path"] = "the model argument"
    return names


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
