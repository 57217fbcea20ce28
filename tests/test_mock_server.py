"""The main job from end to end: the Voice Cloning template in a real ComfyUI, with Local v1.5 on the mock card."""

import shutil
import uuid

from support import examples, mock_card
from support.comfy_host import Graph, Host
from support.paths import DEMO, ROOT
from support.workflows import to_api_graph

TEMPLATE = ROOT / "example_workflows" / "MOSS-TTS Voice Cloning.json"
PROSE = "The ferry left at six. Nobody waved.\n\n“Will it come back?” she asked."


def read_aloud(host, text, seed=0, **loader_inputs):
    """Runs the template on `my_voice.wav`. Gives the audio, the subtitles, the report and the card's counts."""
    graph = Graph(host)
    graph.nodes = {f"t{key}": node for key, node in to_api_graph(examples.read(TEMPLATE), host.node_info).items()}
    keys = {node["class_type"]: key for key, node in graph.nodes.items()}
    for node in graph.nodes.values():
        node["inputs"] = {name: [f"t{v[0]}", v[1]] if isinstance(v, list) else v for name, v in node["inputs"].items()}
    generate = keys["MossTTSGenerate"]
    graph.nodes[keys["MossTTSModelLoader"]]["inputs"] |= loader_inputs
    graph.nodes[keys["LoadAudio"]]["inputs"]["audio"] = "my_voice.wav"
    # The mock never ends a take, and a greedy take is not retried.
    graph.nodes[generate]["inputs"] |= {"text": text, "seed": seed, "temperature": 0}
    outputs = [[generate, index] for index in range(3)]
    if "CardCounts" in host.node_info:
        outputs.append(graph.add("CardCounts", run=uuid.uuid4().hex, after=outputs[0]))
    result = graph.run(*outputs, timeout=3600)
    assert result.status == "success", result.message
    return result.values


def test_voice_cloning_on_an_8_gb_card(comfyui, real_size_models, empty_hub):
    card = mock_card.Card(sm=75, vram=8192)
    with Host(comfyui, ROOT, card=card, HF_ENDPOINT=empty_hub.url, MOSSTTS_RESUME_DIR="") as host:
        (host.base / "models").mkdir()
        (host.base / "models" / "moss-tts").symlink_to(real_size_models)
        shutil.copyfile(DEMO / "voices" / "male.wav", host.base / "input" / "my_voice.wav")
        audio, subtitles, report, first = read_aloud(host, PROSE)
        *_, second = read_aloud(host, PROSE, seed=1)

    assert audio["sample_rate"] == 48000 and audio["waveform"].shape[1] == 2 and "Will it come back?" in subtitles
    assert "on cuda:0, int8" in report and "graphs" not in report and "slow" not in report
    assert first["captures"] > 0 and first["graph_allocations"] == 0
    assert second["replays"] > 0 and second["captures"] == 0 and second["bytes_to_card"] < 20e6
