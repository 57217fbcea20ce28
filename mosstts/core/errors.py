"""Failures that a user can act on. Every message names the cause and the remedy."""

import importlib
from pathlib import Path
from typing import Any

from .messages import Message


class MossError(Exception):
    """Base of the errors that are shown as one plain line."""

    @property
    def message(self) -> Message:
        if len(self.args) == 1 and isinstance(self.args[0], Message):
            return self.args[0]
        return Message.of(str(self))

    @property
    def field(self) -> str | None:
        """The input that the error is about."""
        return self.message.field


class InputError(MossError, ValueError):
    """A text, recording or setting cannot be used."""

    @classmethod
    def unreadable(cls, path: str | Path, error: OSError) -> "InputError":
        return cls(f"{path} cannot be read ({error.strerror}). Check the path.")


class TooLargeError(InputError):
    """A model or a take does not fit in the memory that is free now."""


class WriteError(InputError):
    """The system refused to write a file, as it does on a full disk."""


class CheckpointError(MossError):
    """A model's files are missing, damaged or of the wrong kind."""

    @classmethod
    def missing(cls, path: Path) -> "CheckpointError":
        return cls(f"{path.parent} has no {path.name}. Download it from the model's page.")


class DownloadError(MossError):
    """A model could not be fetched from the hub."""


class GenerationError(MossError):
    """The model ran but gave no usable audio."""

    @classmethod
    def not_finite(cls, what: str) -> "GenerationError":
        """`what` opens the sentence, as in "The codec gave samples"."""
        template = "{what} that are not finite. Set {precision} to float32, or download the model's files again."
        return cls(Message(template, what=what))

    @classmethod
    def out_of_memory(cls, remedy: str) -> "GenerationError":
        """`remedy` is a clause, as in "shorten the text". Give a `Message` if it names an input."""
        return cls(Message("Memory ran out. Close other programs, {remedy} or choose a smaller model.", remedy=remedy))


class ServerError(GenerationError):
    """A speech server could not be reached, or refused a request."""


def require_package(module: str, distribution: str, feature: str = "The listener") -> Any:
    """Imports a library that only `feature` needs, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{feature} needs the {distribution} package ({error}). "
            f"Install it with `python -m pip install {distribution}`, "
            "using the Python that runs ComfyUI or mosstts. After an update, install all of requirements.txt again."
        ) from None
