"""The memory plan: which precision a model gets, how large its KV cache may be, and what stays on the device.

Everything here is arithmetic on bytes. `models/sizing.py` supplies a model's sizes, and `memory.py` moves weights.

A device's capacity is what ComfyUI's `load_models_gpu` can clear: the free memory and every model that it could
unload, less its reserve. That function clears 1.1 times the weights that it is about to load, plus 0.8 GiB or the
working memory if that is more, plus the reserve. It never unloads a model that the same call names. So the modules
that this plan keeps together are named together, and ComfyUI's margins are taken from other models only.

The plan must be right before anything loads. On Windows a full card raises no error. It spills into RAM and crawls.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..kernels.placement import Placement

WORKING_BYTES = 512 << 20  # the activations of whichever module is running
GRAPH_BYTES_PER_TAKE = 16 << 20  # what CUDA graphs keep for each row of a batch; Local 1.7B needs the most
CUDA_DRIFT_BYTES = 128 << 20  # how much a card's free memory may shrink during a run, as libraries start up
TAKE_POSITIONS = 1024  # the KV cache of a usual take: a reference of 20 s, the text and 30 s of audio
USEFUL_BATCH = 4  # with fewer takes at once, a long text leaves most of a card idle
RUNAWAY_GROWTH = 2  # a runaway take is stopped before it needs this many times its planned cache
MAX_CUDA_BATCH = 32
MAX_OTHER_BATCH = 8  # on a CPU or a Mac, a larger batch only makes each step slower


@dataclass(frozen=True)
class Footprint:
    """The bytes that a model needs in one placement."""

    placement: Placement
    model: int  # the weights of the main module
    companions: tuple[int, ...]  # the weights of the other modules that every take needs, such as the decoder
    take: int  # the KV cache of one take
    batch: int  # the KV cache of a useful batch

    @property
    def together(self) -> int:
        """What it takes to keep all modules on the device and run a useful batch."""
        return self.model + sum(self.companions) + self.batch + WORKING_BYTES

    @property
    def least(self) -> int:
        """What it takes to run one take while the modules take turns on the device."""
        return max((self.model + self.take, *self.companions)) + WORKING_BYTES


@dataclass(frozen=True)
class CachePlan:
    """How a run shares the device between its KV cache and the modules that are used after each take."""

    room: int  # the bytes that the cache and the graphs may have
    cache: int  # how many of them this run's KV cache will take
    graphs: int  # and its CUDA graphs
    keeps_companions: bool  # if not, they leave the device while the model runs

    @property
    def max_cache(self) -> int:
        """The bytes to which the cache may grow for takes that run long, before others must make way for them."""
        return max(self.cache, min(RUNAWAY_GROWTH * self.cache, self.room - self.graphs))


def choose(footprints: Sequence[Footprint], capacity: int) -> Footprint | None:
    """Pick among placements that are ordered from the most exact to the smallest. None means that none fits.

    The best one in which everything stays on the device wins. Failing that, the modules take turns in int8. That
    costs seconds, whereas plainly rounded int4 can make a take run on in silence, so int4 is the last resort.
    """
    not_int4 = [footprint for footprint in footprints if footprint.placement.storage != "int4"]
    for footprint in not_int4:
        if footprint.together <= capacity:
            return footprint
    fallbacks = (*not_int4[-1:], footprints[-1])
    for footprint in fallbacks:
        if footprint.least <= capacity:
            return footprint
    return None


def plan_cache(
    capacity: int, model: int, companions: int, take: int, batch: int, can_park: bool, has_graphs: bool = False
) -> CachePlan:
    """Give a run its KV cache. It would like to make `batch` takes at once, each with a cache of `take` bytes.

    The companions stay if a useful batch fits beside them. If only a smaller batch fits, they make way for a larger
    one, provided that they can wait in RAM (`can_park`) and need not be read from disk again.
    """
    graphs = GRAPH_BYTES_PER_TAKE if has_graphs else 0
    room_alone = capacity - model - WORKING_BYTES
    room_beside_companions = room_alone - companions
    smallest_batch = min(batch, USEFUL_BATCH) if can_park else 1
    keeps_companions = smallest_batch * (take + graphs) <= room_beside_companions
    room = room_beside_companions if keeps_companions else room_alone
    fitting_batch = max(1, min(batch, room // (take + graphs)))
    return CachePlan(room, fitting_batch * take, fitting_batch * graphs, keeps_companions)


def room_for_others(capacity: int, module: int, working: int, is_cuda: bool) -> int:
    """The bytes in which other modules may stay while one runs. A small drift of the capacity evicts nothing."""
    drift = CUDA_DRIFT_BYTES if is_cuda else 0
    return capacity - module - working + drift


def max_batch(placement: Placement) -> int:
    return MAX_CUDA_BATCH if placement.device.type == "cuda" else MAX_OTHER_BATCH
