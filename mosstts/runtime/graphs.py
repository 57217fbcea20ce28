"""Replays a step as a captured CUDA graph. Nothing else touches CUDA graphs."""

import contextlib
import functools
from collections.abc import Callable

import torch

from ..layers.fusing import Compile, fusing

Step = Callable[[], None]
# Runs the step once for real and returns a replay of it. CaptureError too comes only after that run.
Capture = Callable[[Step], Step]


class CaptureError(RuntimeError):
    pass


class GraphRunner:
    """Runs a step: as a replay where one can be captured, and eagerly elsewhere."""

    def __init__(self, capture: Capture | None, warn: Callable[[str], None], compile_: Compile | None = None) -> None:
        self._compile = compile_
        self._capture = capture
        self._warn = warn
        self._replay: Step | None = None

    @property
    def replays(self) -> bool:
        return self._capture is not None

    def __call__(self, step: Step) -> None:
        if self._replay is not None:
            self._replay()
        elif self._capture is None:
            step()
        else:
            try:
                with fusing(self._compile):
                    self._replay = self._capture(step)
            except CaptureError as error:
                self._capture = None
                self._warn(f"CUDA graph capture failed ({error}), so this ran without graphs, which is slower.")

    def forget(self) -> None:
        """A graph holds addresses, so it must go before any tensor that it uses moves."""
        self._replay = None


def cuda_capture(device: torch.device) -> Capture | None:
    return functools.partial(_capture_on_cuda, device) if device.type == "cuda" else None


def _capture_on_cuda(device: torch.device, step: Step) -> Step:
    # By hand, because torch.compile's graphs fail under ComfyUI's default allocator.
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            step()
            try:
                return _record(step, side).replay
            except RuntimeError as error:
                _leave_capture_mode(side)
                raise CaptureError(str(error).partition("\n")[0]) from error
    finally:
        main.wait_stream(side)


def _record(step: Step, stream: "torch.cuda.Stream") -> "torch.cuda.CUDAGraph":
    """Not through `torch.cuda.graph`, which in older releases runs Python's garbage collector each time."""
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    stream.synchronize()
    # ComfyUI's other threads may call CUDA meanwhile.
    graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    try:
        step()
    finally:
        try:
            graph.capture_end()
        except RuntimeError:
            _release_allocator(stream, pool)
            raise
    return graph


def _release_allocator(stream: "torch.cuda.Stream", pool: object) -> None:
    """A broken capture leaves the allocator capturing, and it would then free nothing until a restart."""
    for name in ("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"):
        with contextlib.suppress(AttributeError, RuntimeError):
            getattr(torch._C, name)(stream.device.index, pool)


def _leave_capture_mode(stream: "torch.cuda.Stream") -> None:
    """A broken capture leaves torch's CUDA generator marked as capturing, for every node. A whole one clears that."""
    with contextlib.suppress(RuntimeError):
        counter = torch.zeros(1, device=stream.device)
        _record(lambda: counter.add_(1), stream)  # type: ignore[arg-type]


@functools.cache
def _side_stream(device: torch.device) -> "torch.cuda.Stream":
    """One for good, because cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)
