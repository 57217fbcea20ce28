"""The pack on the canvas, in Chromium."""

import pytest
from support import examples
from support.browser import open_canvas
from support.speech_server import SpeechServer
from support.workflows import to_api_graph

from mosstts.engine import catalog

SAMPLING = {"seed": 7, "temperature": 1.2, "top_p": 0.7, "top_k": 30, "repetition_penalty": 1.05, "max_new_tokens": 900}
HANDLES = {"head_handle": 0.3, "tail_handle": 1.5}
# Each node's widgets in the order of richservo/comfyui-moss-tts.
EARLIER_PACK = {
    "MossTTSGenerate": {
        "language": "en",
        "text": "Hello.",
        **SAMPLING,
        "enable_duration_control": True,
        "duration_tokens": 20,
        **HANDLES,
    },
    "MossTTSVoiceDesign": {"language": "auto", "text": "Hello.", "instruction": "A man.", **SAMPLING, **HANDLES},
    "MossTTSSoundEffect": {"ambient_sound": "A beep.", "duration_seconds": 2.5, **SAMPLING, **HANDLES},
    "MossTTSDialogue": {
        **{"language": "zh", "dialogue_text": "[S1] Yes. [S2] No.", "speaker_count": 2, "normalize_text": False},
        **{
            **SAMPLING,
            **HANDLES,
            "s1_prompt_text": "Good morning, how are you today?",
            "s2_prompt_text": "Hello world.",
        },
    },
}


@pytest.fixture(scope="module")
def canvas(host):
    examples.supply_files(host)
    with open_canvas(host) as canvas:
        yield canvas


def saved_node(number, kind, values, inputs=(), output=None):
    """`inputs` are (name, type, link), and `output` is (type, link)."""
    return {
        **{
            "id": number,
            "type": kind,
            "pos": [420 * number, 0],
            "size": [400, 300],
            "flags": {},
            "order": number,
            "mode": 0,
        },
        "inputs": [{"name": name, "type": socket, "link": link} for name, socket, link in inputs],
        "outputs": [{"name": output[0], "type": output[0], "links": [output[1]]}] if output else [],
        "properties": {},
        "widgets_values": values,
    }


@examples.every_example
def test_an_example_opens_with_its_values_and_runs(host, canvas, demo, path):
    workflow = examples.read(path)
    graph, saved = canvas.open(workflow), to_api_graph(workflow, host.node_info)
    assert {key: node["class_type"] for key, node in graph.items()} == {
        key: node["class_type"] for key, node in saved.items()
    }
    assert all(graph[key] == node for key, node in saved.items() if node["class_type"].startswith("MossTTS"))
    with SpeechServer("sglang-omni", demo) as server:
        for key, values in examples.for_demo(graph, server).items():
            canvas.set(key, **values)
        assert (canvas.run(), canvas.errors) == ("success", [])


@pytest.mark.parametrize("kind", EARLIER_PACK)
def test_a_workflow_of_the_earlier_pack_opens_with_every_value_in_place(canvas, kind):
    inputs, voiced = (
        EARLIER_PACK[kind],
        {"MossTTSGenerate": "reference_audio", "MossTTSDialogue": "s2_reference_audio"}.get(kind),
    )
    values = [each for name, value in inputs.items() for each in ([value, "increment"] if name == "seed" else [value])]
    sockets = [
        ("moss_pipe", "MOSS_TTS_PIPE", 1),
        *[("s1_reference_audio", "AUDIO", None)] * (kind == "MossTTSDialogue"),
    ]
    sockets += [(voiced, "AUDIO", 3)] * bool(voiced)
    nodes = [
        saved_node(1, "MossTTSModelLoader", [catalog.LOCAL.label, "", ""], output=("MOSS_TTS_PIPE", 1)),
        saved_node(2, kind, values, sockets, ("AUDIO", 2)),
        saved_node(3, "PreviewAudio", [], [("audio", "AUDIO", 2)]),
        *[saved_node(4, "LoadAudio", ["my_voice.wav"], output=("AUDIO", 3))] * bool(voiced),
    ]
    links = [
        [1, 1, 0, 2, 0, "MOSS_TTS_PIPE"],
        [2, 2, 0, 3, 0, "AUDIO"],
        *[[3, 4, 0, 2, len(sockets) - 1, "AUDIO"]] * bool(voiced),
    ]
    opened = canvas.open({"last_node_id": 4, "last_link_id": 3, "nodes": nodes, "links": links, "version": 0.4})["2"][
        "inputs"
    ]

    expected = {name: {"en": "English", "zh": "Chinese"}.get(value, value) for name, value in inputs.items()}
    expected |= {"mode": "auto", "moss_pipe": ["1", 0], **({voiced: ["4", 0]} if voiced else {})}
    assert {name: opened[name] for name in expected} == expected
    canvas.set(1, model_variant=catalog.DEMO.label)
    assert canvas.run() == "success"
    opened["seed"] += 1
    assert (
        canvas.open(canvas.page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))"))["2"]["inputs"] == opened
    )


def test_warnings_and_the_report_show_on_the_node(canvas):
    graph = canvas.open(examples.read(next(path for path in examples.EXAMPLES if "Demo" in path.stem)))
    key = next(key for key, node in graph.items() if node["class_type"] == "MossTTSGenerate")
    canvas.set(key, text="Hello Bob.")
    assert canvas.run() == "success"
    assert "skips bob" in canvas.page.locator(".moss-tts-warning").text_content()
    assert "steps a second" in canvas.page.locator(".moss-tts-report", has_text="Takes:").text_content()


def test_the_first_view_is_simple_but_hides_no_changed_value(canvas):
    canvas.open({"nodes": [saved_node(1, "MossTTSGenerate", ["Hello.", 0, "fixed", 0.9])], "links": [], "version": 0.4})
    shown = "app.graph.getNodeById(1).widgets.filter((widget) => !widget.hidden).map((widget) => widget.name)"
    first_view = canvas.page.evaluate(shown)
    assert first_view == ["text", "seed", "control_after_generate", "temperature", "language", "moss_more"]
    canvas.page.evaluate("app.graph.getNodeById(1).widgets.at(-1).callback()")
    assert {"top_k", "loudness", *first_view} < set(canvas.page.evaluate(shown))


def test_a_new_nodes_seed_stays_fixed(canvas):
    assert canvas.page.evaluate("LiteGraph.createNode('MossTTSScript').widgets[2].value") == "fixed"


def test_load_text_uploads_a_file(host, canvas):
    canvas.open({"nodes": [saved_node(1, "MossTTSLoadText", ["chapter.txt"])], "links": [], "version": 0.4})
    with canvas.page.expect_file_chooser() as chooser:
        canvas.page.evaluate("app.graph.getNodeById(1).widgets.find((widget) => widget.type === 'button').callback()")
    chooser.value.set_files({"name": "我的 notes.md", "mimeType": "text/markdown", "buffer": b"# Hello"})
    canvas.page.wait_for_function("app.graph.getNodeById(1).widgets[0].value === '我的 notes.md'")
    assert (host.base / "input" / "我的 notes.md").read_bytes() == b"# Hello"
    assert canvas.graph()["1"]["inputs"] == {"file": "我的 notes.md", "chapters": "", "encoding": "auto"}
