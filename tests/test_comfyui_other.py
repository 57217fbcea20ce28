"""Chatterbox, CosyVoice3 and Convert Voice in a real ComfyUI server."""

import pytest
import torch
from support import examples, other_cases
from support.cases import assert_close
from support.comfy_host import Graph, read_wav
from support.paths import DEMO

from mosstts.engine import catalog

MALE = read_wav(DEMO / "voices" / "male.wav")
SHORT_TAKE = {"mode": "single take", "max_new_tokens": 8}


def run(host, name, node="MossTTSGenerate", loader=None, **inputs):
    examples.supply_files(host)
    graph = Graph(host)
    variant = catalog.find(name).label
    pipe = graph.add("MossTTSModelLoader", model_variant=variant, local_model_path=f"tiny-{name}", **loader or {})
    return graph.run(graph.add(node, moss_pipe=pipe, **inputs))


@other_cases.needs_cases
@pytest.mark.parametrize("name", other_cases.node_cases())
def test_conformance(host, name):
    case = other_cases.case(name)
    inputs = {
        key: read_wav(other_cases.FOLDER / value) if key.endswith("audio") else value
        for key, value in case["inputs"].items()
    }
    if case["node"] == "MossTTSGenerate":
        inputs["mode"] = "single take"
    graph = Graph(host)
    folder = str(other_cases.model_folder(case["model"]))
    pipe = graph.add(
        "MossTTSModelLoader", model_variant=case["model_variant"], local_model_path=folder, watermark=False
    )
    result = graph.run(graph.add(case["node"], moss_pipe=pipe, **inputs))
    assert result.status == "success", result.message
    assert_close(result.values[0]["waveform"], other_cases.recorded(name)["waveform"][None], 1e-4)


def test_the_watermark_is_on_unless_the_loader_turns_it_off(host):
    marked, plain = (
        run(host, "chatterbox-turbo", loader=loader, text="Hello.", **SHORT_TAKE).values[0]["waveform"]
        for loader in ({}, {"watermark": False})
    )
    assert marked.shape == plain.shape and not torch.equal(marked, plain)


@pytest.mark.parametrize(
    ("inputs", "ignored"),
    [
        ({"exaggeration": 0.5000000000000001, "guidance": 0.49999999999999994}, []),  # as a drag leaves them
        ({"reference_text": "Hello."}, ["reference_text"]),
        ({"reference_text": "Hello.", "reference_audio": MALE}, ["reference_text"]),
        ({"instruction": "Softly.", "exaggeration": 1.0, "guidance": 0.0}, ["instruction", "guidance", "exaggeration"]),
    ],
)
def test_inputs_that_the_model_cannot_use_are_named(host, inputs, ignored):
    warnings = run(host, "chatterbox-turbo", text="Hello.", **SHORT_TAKE, **inputs).warnings
    assert [warning.split()[0] for warning in warnings if "was ignored" in warning] == ignored


def test_a_long_recording_is_converted_with_its_length_and_a_report(host):
    recording = {**MALE, "waveform": torch.nn.functional.pad(MALE["waveform"], (0, 20 * MALE["sample_rate"]))}
    recording["waveform"] = recording["waveform"].repeat(1, 1, 2)
    result = run(host, "cosyvoice3", "MossTTSConvertVoice", audio=recording, reference_audio=MALE)
    samples = result.values[0]["waveform"]
    assert samples.shape[-1] == recording["waveform"].shape[-1] * 24000 // MALE["sample_rate"]
    assert samples[..., :24000].any() and not samples[..., -19 * 24000 :].any()
    assert result.progress_events and "Pieces: 2" in str(result.shown)
