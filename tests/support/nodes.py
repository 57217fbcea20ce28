"""Small helpers for graphs in the real server."""

import time
import uuid

from mosstts.engine import catalog

from .comfy_host import Graph
from .folders import copy, edit_tensors
from .paths import DEMO


def demo_pipe(graph):
    return graph.add("MossTTSModelLoader", model_variant=catalog.DEMO.label)


def endless_model(folder):
    """The loader's inputs for a copy of Demo that never ends a take at temperature 0."""
    model = copy(DEMO / "model", folder)
    edit_tensors(model, lambda tensors: tensors["lm_heads.0.weight"].zero_())
    return {"local_model_path": str(model), "codec_local_path": str(DEMO / "codec")}


def process(host, keep_demo=False):
    """An older server drops a loader's output as soon as a graph lacks that loader."""
    graph = Graph(host)
    kept = {"keep": demo_pipe(graph)} if keep_demo else {}
    return graph.run(graph.add("ProbeProcess", run=uuid.uuid4().hex, **kept)).values[0]


def eventually(condition):
    """For what another thread or process does in its own time."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()
