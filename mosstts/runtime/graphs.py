"""Replays a step as a captured CUDA graph. Nothing else touches CUDA graphs."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import torch

from ..core.messages import Message
from .tape import Tape

Step = Callable[[], None]


@dataclass(frozen=True)
class Graph:
    replay: Step
    tape: Tape | None = None  # owns the tensors whose addresses the graph holds


class CaptureError(RuntimeError):
    """The step has run, but there is no graph of it."""

    def __init__(self, warning: Message, is_lasting: bool) -> None:
        super().__init__(warning)
        self.warning = warning
        self.is_lasting = is_lasting  # another try would end the same way


# Runs the step once for real, and returns its graph.
Capture = Callable[[Step], Graph]


class GraphRunner:
    """Runs steps: as graphs where those can be captured, and eagerly elsewhere."""

    def __init__(self, capture: Capture | None) -> None:
        self.capture = capture
        self.failure: CaptureError | None = None
        self._graphs: dict[Hashable, Graph] = {}

    @property
    def replays(self) -> bool:
        return self.capture is not None and self.failure is None

    @property
    def nbytes(self) -> int:
        """The memory that the graphs' tapes keep."""
        return sum(graph.tape.nbytes for graph in self._graphs.values() if graph.tape is not None)

    def run(self, key: Hashable, step: Step) -> None:
        """Steps with the same `key` work on the same tensors, so one graph serves them."""
        if key in self._graphs:
            self._graphs[key].replay()
        elif self.capture is None or self.failure is not None:
            step()
        else:
            try:
                self._graphs[key] = self.capture(step)
            except CaptureError as error:
                # A fresh error, because the caught one's traceback holds the step's tensors.
                self.failure = CaptureError(error.warning, error.is_lasting)

    def allow_retry(self) -> None:
        """Try capturing again after a failure that may not recur."""
        if self.failure is not None and not self.failure.is_lasting:
            self.failure = None

    def clear(self) -> None:
        """Drop the graphs. They hold addresses, so they must go before any tensor that they use moves."""
        self._graphs.clear()


def cuda_capture(device: torch.device) -> Capture | None:
    return functools.partial(_capture_on_cuda, device) if device.type == "cuda" else None


def _capture_on_cuda(device: torch.device, step: Step) -> Graph:
    """By hand, because torch.compile's graphs fail under ComfyUI's allocator (pytorch issue 158641)."""
    main_stream = torch.cuda.current_stream(device)
    side_stream = _side_stream(device)
    side_stream.wait_stream(main_stream)
    try:
        with torch.cuda.stream(side_stream):
            return _run_and_capture(step, side_stream)
    finally:
        main_stream.wait_stream(side_stream)


def _run_and_capture(step: Step, stream: "torch.cuda.Stream") -> Graph:
    tape = Tape()
    with tape:
        step()
    if tape.obstacle is not None and torch.cuda.get_allocator_backend() != "native":
        warning = Message(
            "This ran without CUDA graphs, which is slower: its steps use PyTorch's kernels, whose graph can crash "
            "under the cudaMallocAsync allocator. Start ComfyUI with --disable-cuda-malloc. If {precision} is "
            "float32, auto avoids this too. Setting {cuda_graphs} to off hides this warning."
        )
        raise CaptureError(warning, is_lasting=True)
    try:
        if tape.obstacle is None:
            return Graph(_capture(tape.play, stream).replay, tape)
        return Graph(_capture(step, stream).replay)
    except RuntimeError as error:
        _leave_capture_mode(stream)
        warning = Message(
            "CUDA graph capture failed ({cause}), so this ran without graphs, which is slower. If it happens again, "
            "set {cuda_graphs} to off.",
            cause=str(error).partition("\n")[0],
        )
        raise CaptureError(warning, is_lasting=False) from error


def _capture(step: Callable[[], object], stream: "torch.cuda.Stream") -> "torch.cuda.CUDAGraph":
    """Not through `torch.cuda.graph`, which in older releases runs Python's garbage collector each time."""
    graph = torch.cuda.CUDAGraph()
    pool = torch.cuda.graph_pool_handle()
    stream.synchronize()
    # "thread_local" lets ComfyUI's other threads call CUDA meanwhile.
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
        _capture(lambda: counter.add_(1), stream)


@functools.cache
def _side_stream(device: torch.device) -> "torch.cuda.Stream":
    """One stream for good, because cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)
