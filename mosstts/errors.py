"""Failures that a user can act on. Every message names the cause and the remedy."""

from pathlib import Path


class MossError(Exception):
    """Base of the errors that are shown as one plain line."""


class InputError(MossError, ValueError):
    """A text, recording or setting cannot be used."""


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
        return cls(f"{what} that are not finite. Set precision to float32, or download the model's files again.")
