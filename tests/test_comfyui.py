"""The nodes in a real ComfyUI server."""

import json
import re
import subprocess

import pytest
import torch
from support.cases import assert_close, cases, node_inputs, recorded
from support.comfy_host import Graph, read_wav
from support.hear import heard
from support.nodes import demo_pipe, endless_model, eventually, process
from support.paths import DEMO, MODELS, ROOT

from mosstts.engine import catalog

MALE, FEMALE = (read_wav(DEMO / "voices" / f"{name}.wav") for name in ("male", "female"))


def demo_graph(host, node="MossTTSGenerate", **inputs):
    graph = Graph(host)
    return graph, graph.add(node, moss_pipe=demo_pipe(graph), **inputs)


def speak(host, node="MossTTSGenerate", **inputs):
    """The result holds the node's outputs in order."""
    graph, (key, _) = demo_graph(host, node, **inputs)
    return graph.run(*([key, output] for output in range(len(host.node_info[node]["output"]))))


def words(audio):
    return heard(audio["waveform"], audio["sample_rate"])


@pytest.mark.parametrize("case", cases("MossTTS"))
def test_conformance(host, case):
    graph = Graph(host)
    codec = str(MODELS / case["codec"]) if case["codec"] else ""
    folders = {"local_model_path": str(MODELS / case["model"]), "codec_local_path": codec}
    pipe = graph.add("MossTTSModelLoader", model_variant=case["model_variant"], **folders)
    result = graph.run(graph.add(case["node"], moss_pipe=pipe, mode="single take", **node_inputs(case)))
    assert result.status == "success", result.message
    assert_close(result.values[0]["waveform"], torch.atleast_2d(recorded(case)["waveform"])[None], 1e-4)


def test_the_four_outputs(host):
    result = speak(
        host, text="Hello world.", language="en", head_handle=0.5, reference_audio=FEMALE, mode="single take"
    )
    audio, subtitles, report, takes = result.values
    assert json.loads(takes) == []  # a single take has no segment to retake
    assert (audio["waveform"].shape, audio["waveform"].dtype) == ((1, 1, 12000 + 16 * 1920), torch.float32)
    assert words(audio) == ("hello world", ["female"] * 2)
    assert subtitles == "1\n00:00:00,500 --> 00:00:01,780\nHello world.\n"
    assert re.search(r"Demo.*\n.*seed 0.*\nLength: 1.78 s.*\nSpeed: ", report)
    assert result.progress_events >= 4


@pytest.mark.parametrize(
    ("inputs", "used"),
    [({}, "temperature 1.7,"), ({"top_k": 49}, "temperature 1.5,"), ({"mode": "single take"}, "temperature 1.5,")],
)
def test_auto_uses_the_models_settings_until_a_widget_changes(host, inputs, used):
    assert used in speak(host, "MossTTSVoiceDesign", text="Hello.", instruction="A man.", **inputs).values[2]


def test_warnings_reach_the_node_and_the_report(host):
    length = MALE["waveform"].shape[-1]
    batch = {
        "waveform": torch.cat([MALE["waveform"], torch.zeros(1, 1, length)]).expand(-1, 2, -1),
        "sample_rate": 24000,
    }
    result = speak(
        host,
        text="Hello Bob, one two three.",
        reference_audio=batch,
        prefix_text="Yes.",
        max_new_tokens=16,
        mode="single take",
    )
    assert words(result.values[0])[1][0] == "male"
    for warning, part in zip(
        result.warnings, ["max_new_tokens", "skips bob", "prefix_text", "batch of 2"], strict=True
    ):
        assert part in warning and warning in result.values[2]


@pytest.mark.parametrize(
    ("node", "inputs", "status", "message"),
    [
        ("MossTTSGenerate", {"text": ""}, "error", "text is empty"),
        ("MossTTSGenerate", {"text": "Hello.", "language": "xx"}, "rejected", "is not known"),
        (
            "MossTTSGenerate",
            {"text": "Hello.", "reference_audio": {"sample_rate": 1}},
            "error",
            "reference_audio holds no",
        ),
        ("MossTTSDialogue", {"dialogue_text": "[S3] Hello."}, "error", "speaker_count is 2"),
    ],
)
def test_bad_input_is_named(host, node, inputs, status, message):
    result = speak(host, node, **inputs)
    assert result.status == status and message in result.message


def test_a_model_downloads_into_comfyuis_folder_and_a_refusal_is_an_error(host, server_hub):
    def run(seed=0):
        graph = Graph(host)
        pipe = graph.add(
            "MossTTSModelLoader", model_variant=catalog.LOCAL.label, codec_local_path=str(MODELS / "codec-v1")
        )
        return graph.run(
            graph.add("MossTTSGenerate", moss_pipe=pipe, text="Hello.", max_new_tokens=3, mode="single take", seed=seed)
        )

    assert "could not be downloaded" in run().message
    server_hub.publish(catalog.LOCAL.repository, MODELS / "local")
    assert run().status == "success"
    weights = host.base / "models/moss-tts/OpenMOSS-Team--MOSS-TTS-Local-Transformer/model.safetensors"
    weights.unlink()
    host.request("/free", {"unload_models": True})
    assert "model.safetensors" in run(seed=1).message
    assert run(seed=1).status == "success"
    assert weights.is_file()


def test_cancel_stops_a_take_that_would_never_end(host, tmp_path):
    graph = Graph(host)
    pipe = graph.add("MossTTSModelLoader", **endless_model(tmp_path / "endless"))
    events = []

    def cancel():
        events.append(1)
        if len(events) == 10:
            host.request("/interrupt", {})

    link = graph.add(
        "MossTTSGenerate", moss_pipe=pipe, text="Hello.", temperature=0.0, max_new_tokens=16384, mode="single take"
    )
    assert graph.run(link, on_progress=cancel).status == "interrupted"
    assert words(speak(host, text="Thank you.").values[0])[0] == "thank you"


def test_comfyui_can_evict_every_part_and_freeing_leaves_nothing(host):
    weights = {"DelayNetwork", "LocalNetwork", "Encoder", "Decoder", "KVCache"}
    before = process(host)
    speak(host, text="One.", reference_audio=MALE)
    loaded = process(host, keep_demo=True)
    assert all(loaded["managed"][name] > 0 for name in (catalog.DEMO.label, "codec encoder", "codec decoder"))
    assert loaded["settings"] == before["settings"] and torch.equal(loaded["random"], before["random"])

    host.request("/free", {"unload_models": True})
    assert eventually(lambda: not weights & set(process(host, keep_demo=True)["alive"]))
    assert words(speak(host, text="Two.", reference_audio=MALE).values[0]) == ("two", ["male"])

    host.request("/free", {"free_memory": True})
    assert eventually(lambda: not {"CodecEngine", "Part", *weights} & set(process(host)["alive"]))


def test_comfyui_evicts_whole_parts_to_make_room_on_a_gpu(comfyui):
    script = ROOT / "tests" / "support" / "eviction_on_a_second_device.py"
    run = subprocess.run([comfyui.python, "-B", script, ROOT], cwd=comfyui.folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout.splitlines()[-1]) == [[True, False], [True, True], [True, True], [False, False]]


def test_every_node_is_described(host):
    ours = {name: info for name, info in host.node_info.items() if name.startswith("MossTTS")}
    assert len(ours) == 22
    for info in ours.values():
        assert info["category"] == "audio/MOSS-TTS" and info["description"]
        tooltips = info.get("output_tooltips", [])  # the Save nodes have no outputs
        assert len(tooltips) == len(info["output"]) and all(tooltips)
        assert all(
            options["tooltip"]
            for group in ("required", "optional")
            for _, options in info["input"].get(group, {}).values()
        )
