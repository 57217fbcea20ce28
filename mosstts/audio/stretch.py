"""Speeds speech up and keeps its pitch, with FFmpeg's atempo filter."""

import contextlib
from fractions import Fraction

import av
import numpy as np
import torch

from ..core.types import Audio
from .files import layout, to_frame
from .silence import excerpt

TAIL_SECONDS = 0.2  # of silence, because the filter drops the end of its input


def faster(audio: Audio, factor: float) -> Audio:
    graph = av.filter.Graph()
    source = graph.add_abuffer(
        sample_rate=audio.rate, format="fltp", layout=layout(len(audio.samples)), time_base=Fraction(1, audio.rate)
    )
    graph.link_nodes(
        source, graph.add("atempo", f"{factor:.6f}"), graph.add("aformat", "fltp"), graph.add("abuffersink")
    )
    graph.configure()
    graph.push(to_frame(torch.nn.functional.pad(audio.samples, (0, round(TAIL_SECONDS * audio.rate))), audio.rate))
    graph.push(None)
    pieces = []
    with contextlib.suppress(av.EOFError):
        while True:
            pieces.append(graph.pull().to_ndarray())
    return excerpt(Audio(torch.from_numpy(np.concatenate(pieces, 1)), audio.rate), 0, audio.seconds / factor)
