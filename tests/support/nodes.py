"""Small helpers for graphs in the real server."""

import time
import uuid

from mosstts.engine import catalog

from .comfy_host import Graph


def demo_pipe(graph):
    return graph.add("MossTTSModelLoader", model_variant=catalog.DEMO.label)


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
