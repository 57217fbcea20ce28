"""Changes the speed of speech piece by piece and keeps its pitch, with FFmpeg's atempo filter."""

import contextlib
import math
from fractions import Fraction

import av
import torch
from torch import Tensor

from ..files import layout, to_frame
from ..stretch import TAIL_SECONDS

FILTER_RANGE = (0.5, 2.0)  # one filter refuses less, and skips samples at more


class Tempo:
    """For a `factor` from 0.25 to 4. At 1 the samples pass untouched."""

    def __init__(self, rate: int, channels: int, factor: float) -> None:
        self._rate = rate
        self._channels = channels
        self._factor = factor
        self._fed = 0
        self._given = 0
        self._graph = None if factor == 1 else self._new_graph()

    def feed(self, samples: Tensor) -> Tensor:
        if self._graph is None or not samples.shape[1]:
            return samples
        self._fed += samples.shape[1]
        self._graph.push(to_frame(samples, self._rate))
        return self._pull(self._graph)

    def finish(self) -> Tensor:
        """What the filter has held back."""
        if self._graph is None:
            return torch.zeros(self._channels, 0)
        missing = max(0, round(self._fed / self._factor) - self._given)
        padding = round(TAIL_SECONDS * max(1, self._factor) * self._rate)
        self._graph.push(to_frame(torch.zeros(self._channels, padding), self._rate))
        self._graph.push(None)  # the end of the input
        return self._pull(self._graph)[:, :missing]

    def _pull(self, graph: av.filter.Graph) -> Tensor:
        pieces = [torch.zeros(self._channels, 0)]
        with contextlib.suppress(av.EOFError, av.BlockingIOError):
            while True:
                pieces.append(torch.from_numpy(graph.pull().to_ndarray()))
        samples = torch.cat(pieces, 1)
        self._given += samples.shape[1]
        return samples

    def _new_graph(self) -> av.filter.Graph:
        lowest, highest = FILTER_RANGE
        factors = [self._factor] if lowest <= self._factor <= highest else [math.sqrt(self._factor)] * 2
        graph = av.filter.Graph()
        source = graph.add_abuffer(
            sample_rate=self._rate, format="fltp", layout=layout(self._channels), time_base=Fraction(1, self._rate)
        )
        filters = [graph.add("atempo", f"{factor:.6f}") for factor in factors]
        graph.link_nodes(source, *filters, graph.add("aformat", "fltp"), graph.add("abuffersink"))
        graph.configure()
        return graph
