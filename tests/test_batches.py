"""What batches save, and what happens when memory is short."""

import gc

import psutil
import pytest
import torch
from support.cases import demo_voice
from support.speech import said, sentences, words_of

import mosstts
from mosstts import GenerationError, InputError, Request
from mosstts.core.types import ignore_progress
from mosstts.decode.batch import GRAPH_POSITIONS, Batch
from mosstts.runtime.plan import WORKING_BYTES

TEXTS = ["Yes.", "One two three four five six seven.", "Red green blue.", "No."]
REQUESTS = [Request(text, voices=(demo_voice("male"),)) for text in TEXTS]


@pytest.fixture
def batch_sizes(monkeypatch):
    """The rows of each step."""
    sizes = []
    advance = Batch.advance
    monkeypatch.setattr(Batch, "advance", lambda batch, *rest: sizes.append(len(batch.rows)) or advance(batch, *rest))
    return sizes


def test_finished_rows_and_a_shared_voice_cost_nothing(demo):
    shapes = []
    hook = demo.main_module.load(ignore_progress).backbone.register_forward_pre_hook(
        lambda _, x: shapes.append(x[0].shape)
    )
    takes = demo.generate(REQUESTS)
    hook.remove()
    assert [said(take.audio) for take in takes] == list(map(words_of, TEXTS))
    assert sum(rows for rows, length, _ in shapes if length == 1) == sum(take.steps for take in takes)
    first, *others = (length for _, length, _ in shapes if length > 1)
    assert first > 90 and len(others) == 3 and max(others) < 25


def test_a_voice_is_encoded_once_and_another_of_equal_length_is_not_mistaken_for_it():
    engine, stages = mosstts.load("demo", device="cpu"), []
    male, female = (mosstts.Audio(demo_voice(name).audio.samples[:, :60000], 24000) for name in ("male", "female"))
    takes = [
        engine.generate([Request("Hello.", voices=(mosstts.Voice(a),))], stages.append)[0] for a in (male, male, female)
    ]
    assert sum(progress.stage == "encoding" and progress.done == progress.total for progress in stages) == 2
    assert not torch.equal(takes[0].audio.samples, takes[2].audio.samples)


def test_batches_are_sized_to_free_memory_and_a_take_that_cannot_fit_is_refused(batch_sizes, monkeypatch):
    engine = mosstts.load("demo", device="cpu")
    row = GRAPH_POSITIONS * engine.family.backbone.cache_shape(engine.placement).bytes_per_position
    plain = [Request(text) for text in TEXTS]
    monkeypatch.setattr(engine.memory, "capacity", lambda _: engine.main_module.size + WORKING_BYTES + 3 * row)
    engine.generate(plain)
    assert max(batch_sizes) == 3
    monkeypatch.setattr(engine.memory, "capacity", lambda _: engine.main_module.size + WORKING_BYTES)
    with pytest.raises(InputError, match=r"This take needs .* set kv_cache to int8"):
        engine.generate(plain)


@pytest.mark.parametrize("failure", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_halves_the_batch_and_then_says_what_to_change(demo, batch_sizes, monkeypatch, failure):
    advance = Batch.advance
    most = 1

    def scarce(batch, *rest):
        advance(batch, *rest)
        if len(batch.rows) > most:
            raise failure

    monkeypatch.setattr(Batch, "advance", scarce)
    assert [said(take.audio) for take in demo.generate(REQUESTS)] == list(map(words_of, TEXTS))
    assert batch_sizes[:3] == [4, 2, 1] and set(batch_sizes[3:]) == {1}
    most = 0
    with pytest.raises(GenerationError, match=r"Memory ran out.*lower precision"):
        demo.generate(REQUESTS)


def test_memory_is_flat_over_100_requests():
    engine, held = mosstts.load("demo", device="cpu", precision="int8"), []
    for number, text in enumerate(sentences(120, words=(1, 3)), 1):
        engine.generate([Request(text, seed=number)])
        if number in (20, 120):
            gc.collect()
            held.append(
                (sum(type(item) is torch.Tensor for item in gc.get_objects()), psutil.Process().memory_info().rss)
            )
    assert held[1][0] == held[0][0] and held[1][1] - held[0][1] < 30e6
