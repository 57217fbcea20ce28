"""Chatterbox and CosyVoice3 at their real sizes on the mock card, from the reference to the samples."""

import pytest
from support import null_cuda, s3_checkpoints
from support.cases import demo_voice
from support.mock_card import Card
from support.null_cuda.bookkeeping import bookkeeping

import mosstts
from mosstts import Request
from mosstts.core.types import ignore_progress


def clone_twice_and_convert(precision):
    voice = demo_voice("male", "One two three.")
    seen = {}
    with bookkeeping():
        for name in s3_checkpoints.NAMES:
            engine = mosstts.load(name, precision=precision, kv_cache="int8")
            null_cuda.counts()
            (take,) = engine.generate([Request("Hello.", voices=(voice,), max_new_tokens=10)])
            first = null_cuda.counts()
            engine.generate([Request("Again.", voices=(voice,), max_new_tokens=10)])
            second = null_cuda.counts()
            (converted,) = engine.convert([voice.audio], voice, 0, ignore_progress)
            seen[name] = {
                "device": engine.synthesizer.placement.device.type,
                "warnings": take.warnings,
                "has audio": take.audio.seconds > 0
                and converted.seconds == pytest.approx(voice.audio.seconds, abs=0.1),
                "captures": [first.captures, second.captures],
                "allocations in graphs": first.graph_allocations,
                "replays without loading again": second.replays > 0 and second.bytes_to_card < 20e6,
            }
    return seen


@pytest.mark.parametrize(("sm", "precision"), [(75, "int8"), (86, "auto")])
def test_each_model_speaks_and_converts_on_a_6_gb_card(on_card, real_size_models, sm, precision):
    seen = on_card(clone_twice_and_convert, precision, card=Card(sm=sm, vram=6144), models=real_size_models)
    expected = {
        "device": "cuda",
        "warnings": [],
        "has audio": True,
        "captures": [1, 0],
        "allocations in graphs": 0,
        "replays without loading again": True,
    }
    assert seen == dict.fromkeys(s3_checkpoints.NAMES, expected)
