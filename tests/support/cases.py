"""The conformance cases: tiny checkpoints, and what the official code computes on them."""

import importlib
import importlib.util
import json
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import mosstts
from mosstts.audio.signal import conform
from mosstts.engine import catalog

from .comfy_host import read_wav
from .paths import CONFORMANCE, MODELS, ROOT

PACK = "moss_pack"


def cases(node, model=""):
    """Those whose node and model start so, for `parametrize`."""
    found = [json.loads(path.read_text("utf-8")) for path in sorted(CONFORMANCE.glob("cases/*.json"))]
    found = [case for case in found if case["node"].startswith(node) and (case["model"] or "").startswith(model)]
    return [pytest.param(case, id=case["name"]) for case in found]


def recorded(case):
    return load_file(CONFORMANCE / "cases" / f"{case['name']}.safetensors")


def load_case(case, **options):
    codec = case["codec"] and MODELS / case["codec"]
    return mosstts.load(
        MODELS / case["model"], variant=case["model_variant"], codec=codec, **{"device": "cpu", **options}
    )


def node_inputs(case):
    return {
        name: read_wav(CONFORMANCE / value) if name.endswith("_audio") else value
        for name, value in case["inputs"].items()
    }


def pack():
    """The repository as ComfyUI loads it, but with the same `mosstts` modules as the tests'."""
    if PACK not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACK, ROOT / "__init__.py")
        sys.modules[PACK] = module = importlib.util.module_from_spec(spec)
        importlib.import_module("mosstts.rendering.speech")
        sys.modules.update({f"{PACK}.{name}": m for name, m in sys.modules.items() if name.split(".")[0] == "mosstts"})
        spec.loader.exec_module(module)
    return sys.modules[PACK]


def request_of(case):
    """What the case's node asks of the engine."""
    inputs = node_inputs(case)
    common = {name: inputs.pop(name) for name in ("seed", "max_new_tokens", "language") if name in inputs}
    given = {
        name: inputs.pop(name) for name in ("temperature", "top_p", "top_k", "repetition_penalty") if name in inputs
    }
    node = pack().NODE_CLASS_MAPPINGS[case["node"]]
    for name, (_, options) in node.INPUT_TYPES()["required"].items():
        if name in ("enable_duration_control", "duration_tokens"):
            inputs.setdefault(name, options["default"])
    if case["node"] == "MossTTSGenerate":
        inputs["model"] = catalog.find(case.get("model_variant") or catalog.TTS.name)
    return replace(node().request([], **inputs), sampling=replace(node.SAMPLING, **given), **common)


def job_of(engine, request, encode=None):
    """The request as the decode loop gets it."""
    with torch.inference_mode():
        prepared, _ = engine.prepare(request)
        return engine.family.job(prepared, encode or engine.encode)


def demo_voice(name, transcript=""):
    return mosstts.Voice(
        conform(mosstts.read_audio(ROOT / f"mosstts/demo/voices/{name}.wav"), 24000, 1), transcript, name
    )


def assert_close(actual, expected, tolerance):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)
