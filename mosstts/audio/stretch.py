"""Changes the speed of speech and keeps its pitch, with FFmpeg's atempo filter."""

import contextlib
from fractions import Fraction
from typing import Any

import av
import numpy as np
import torch

from ..core.types import Audio
from .files import layout, to_frame
from .signal import pad
from .silence import excerpt

TAIL_SECONDS = 0.2  # of silence, because the filter drops the end of its input


def faster(audio: Audio, factor: float) -> Audio:
    """The audio at `factor` times its speed."""
    graph = _tempo_graph(audio, factor)
    graph.push(to_frame(pad(audio, 0, TAIL_SECONDS).samples, audio.rate))
    graph.push(None)  # the end of the input
    pieces = []
    with contextlib.suppress(av.EOFError):
        while True:
            pieces.append(graph.pull().to_ndarray())
    samples = torch.from_numpy(np.concatenate(pieces, 1))
    return excerpt(Audio(samples, audio.rate), 0, audio.seconds / factor)


def _tempo_graph(audio: Audio, factor: float) -> Any:
    graph = av.filter.Graph()
    source = graph.add_abuffer(
        sample_rate=audio.rate,
        format="fltp",
        layout=layout(len(audio.samples)),
        time_base=Fraction(1, audio.rate),
    )
    tempo = graph.add("atempo", f"{factor:.6f}")
    to_planar_float = graph.add("aformat", "fltp")
    graph.link_nodes(source, tempo, to_planar_float, graph.add("abuffersink"))
    graph.configure()
    return graph
