"""Small helpers for graphs in the real server."""

import time
import uuid

from mosstts import catalog

from .comfy_host import Graph


def demo_pipe(graph):
    return graph.add("MossTTSModelLoader", model_variant=catalog.DEMO.label)


def process(host):
    graph = Graph(host)
    return graph.run(graph.add("ProbeProcess", run=uuid.uuid4().hex)).values[0]


def eventually(condition):
    """For what another thread or process does in its own time."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()
