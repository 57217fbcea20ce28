"""ComfyUI's device, progress bar and Cancel button."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar

import torch

from ..mosstts import Progress
from ..mosstts.core.errors import CheckpointError, TooLargeError
from . import canvas
from .canvas import node_result
from .constants import AUTO

__all__ = ["NodeProgress", "blocker", "chosen_device", "cuda_graphs_allowed", "node_result"]

STATUS_INTERVAL_SECONDS = 0.5


def chosen_device(name: str) -> str | torch.device:
    """The device for a `device` input, where `auto` is ComfyUI's own."""
    from comfy import model_management

    return model_management.get_torch_device() if name == AUTO else name


def blocker(error: str | None = None) -> object:
    """An output that keeps the nodes which wait for it from running. With `error`, such a node fails with it."""
    from comfy_execution.graph_utils import ExecutionBlocker

    return ExecutionBlocker(error)


def cuda_graphs_allowed() -> bool:
    """False if ComfyUI was started with --disable-cuda-graphs, a flag that older releases lack."""
    from comfy.cli_args import args

    return not getattr(args, "disable_cuda_graphs", False)


class NodeProgress:
    """The `on_progress` of a running node. It moves the bar, shows the status, and raises when the user cancels.

    `node_id` is None where Python code calls a node directly, and there is then no canvas to tell.
    `warnings` are those that the node has found in its inputs.
    """

    # How many runs have failed on a model's files or on its memory plan. The loader runs again after each.
    setup_failures: ClassVar[int] = 0

    def __init__(self, node_id: str | None, warnings: Sequence[str] = ()) -> None:
        self._has_canvas = node_id is not None
        self._warnings = list(warnings)
        self._stage: tuple[str, str] | None = None
        self._bar: Any = None
        self._next_status_time = 0.0

    def __enter__(self) -> "NodeProgress":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, CheckpointError | TooLargeError):
            NodeProgress.setup_failures += 1
        self._send_status("")

    def __call__(self, progress: Progress) -> None:
        from comfy import model_management

        # The bar checks for Cancel only when it has moved enough to be sent, which can take seconds.
        model_management.throw_exception_if_processing_interrupted()
        self._move_bar(progress)
        new_warnings = [warning for warning in progress.warnings if warning not in self._warnings]
        self._warnings += new_warnings
        if new_warnings or time.monotonic() >= self._next_status_time:
            self._send_status(str(progress))

    def _move_bar(self, progress: Progress) -> None:
        """Each stage fills a bar of its own."""
        from comfy.utils import ProgressBar

        stage = (progress.stage, progress.subject)
        if stage != self._stage:
            self._stage = stage
            self._bar = ProgressBar(progress.total)
        self._bar.update_absolute(progress.done, progress.total)

    def _send_status(self, status: str) -> None:
        self._next_status_time = time.monotonic() + STATUS_INTERVAL_SECONDS
        if self._has_canvas:
            canvas.send_status(status, self._warnings)
