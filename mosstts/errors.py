"""Failures that a user can act on. Every message names the cause and the remedy."""


class MossError(Exception):
    """Base of the errors that are shown as one plain line."""


class InputError(MossError, ValueError):
    """A text, recording or setting cannot be used."""


class CheckpointError(MossError):
    """A model's files are missing, damaged or of the wrong kind."""


class DownloadError(MossError):
    """A model could not be fetched from the hub."""


class GenerationError(MossError):
    """The model ran but gave no usable audio."""
