"""ComfyUI's device, progress bar and Cancel button."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import torch

from ..mosstts import Progress
from .constants import AUTO

STATUS_SECONDS = 0.5


def chosen_device(name: str) -> str | torch.device:
    from comfy import model_management

    return model_management.get_torch_device() if name == AUTO else name


def cuda_graphs_allowed() -> bool:
    from comfy.cli_args import args

    return not getattr(args, "disable_cuda_graphs", False)


def node_result(outputs: tuple, warnings: Sequence[str], summary: str = "") -> dict[str, Any]:
    """`web/report.js` shows the warnings and the summary on the node."""
    for warning in warnings:
        logging.warning("MOSS-TTS: %s", warning)
    return {"ui": {"moss_warnings": list(warnings), "moss_summary": [summary]}, "result": outputs}


class NodeProgress:
    """Moves the node's bar, once through for each stage, and raises when the user cancels."""

    def __init__(self, node_id: str | None) -> None:
        self._node_id = node_id
        self._stage: tuple[str, str] | None = None
        self._bar: Any = None
        self._status_due = 0.0

    def __enter__(self) -> "NodeProgress":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # The canvas keeps the last status on show.
        if self._node_id is not None and self._stage is not None:
            _send_status("Stopped" if failure else "Done", self._node_id)

    def __call__(self, progress: Progress) -> None:
        from comfy import model_management, utils

        # The bar checks for Cancel only when it has moved enough to be sent.
        model_management.throw_exception_if_processing_interrupted()
        if self._stage != (progress.stage, progress.subject):
            self._stage = (progress.stage, progress.subject)
            self._bar = utils.ProgressBar(progress.total)
        self._bar.update_absolute(progress.done, progress.total)
        if self._node_id is not None and time.monotonic() >= self._status_due:
            self._status_due = time.monotonic() + STATUS_SECONDS
            _send_status(str(progress), self._node_id)


def _send_status(text: str, node_id: str) -> None:
    from server import PromptServer

    if server := getattr(PromptServer, "instance", None):
        server.send_progress_text(text, node_id)
