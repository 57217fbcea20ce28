"""What is loaded, evicted and copied on cards of common sizes, with models of real size."""

from support import null_cuda
from support.mock_card import Card
from support.null_cuda.bookkeeping import bookkeeping


def speak_with_the_demo():
    import pack

    (pipe,) = pack.NODE_CLASS_MAPPINGS["MossTTSModelLoader"]().load("Demo (tiny, offline)")["result"]
    with bookkeeping():
        pipe.model.generate([pack.mosstts.Request("hello", max_new_tokens=16)])
    return {"device": str(pipe.device), **null_cuda.counts()._asdict()}


def test_the_loader_takes_the_card_and_replays_graphs(on_card, real_size_models):
    seen = on_card(speak_with_the_demo, card=Card(vram=8192), comfy=True, models=real_size_models)
    assert seen["device"] == "cuda:0"
    assert seen["replays"] > 0
