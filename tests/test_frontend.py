"""The pack on the canvas, in Chromium."""

import pytest
from playwright.sync_api import expect
from support import examples
from support.browser import open_canvas
from support.speech import said, sentences, words_of
from support.speech_server import SpeechServer
from support.workflows import to_api_graph

from mosstts import read_audio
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

# Our nodes that have grown over another node.
OVERLAPS = """() => {
  const overlap = (a, b) => a !== b && LiteGraph.overlapBounding(a.getBounding(), b.getBounding());
  const ours = app.graph.nodes.filter((node) => node.type.startsWith("MossTTS"));
  return ours.filter((node) => app.graph.nodes.some((other) => overlap(node, other))).map((node) => node.type);
}"""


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
    assert canvas.page.evaluate("app.graph.nodes.filter((node) => node.has_errors).map((node) => node.type)") == []
    with SpeechServer("sglang-omni", demo) as server:
        for key, values in examples.for_demo(graph, server).items():
            canvas.set(key, **values)
        assert (canvas.run(), canvas.errors) == ("success", [])
    canvas.settle()
    assert canvas.page.evaluate(OVERLAPS) == []


def test_a_transcript_arrives_in_the_box_and_a_correction_is_never_overwritten(canvas):
    graph = canvas.open(examples.template("Revoice a Video"))
    changes = examples.for_demo(graph, None)
    (box,) = (key for key, node in graph.items() if node["class_type"] == "MossTTSCorrectText")
    for key in changes.keys() - {box}:
        canvas.set(key, **changes[key])
    assert canvas.run() == "success" and "--> 00:00:0" in canvas.on_node(box, 'widget("text").value')
    canvas.set(box, **changes[box])
    assert canvas.run() == "success" and canvas.on_node(box, 'widget("text").value') == examples.SUBTITLES


def earlier_workflow(kind, voice_input):
    """A loader, a node of the earlier pack and a preview, with a recording at `voice_input` if there is one."""
    values = []
    for name, value in EARLIER_PACK[kind].items():
        values += [value, "increment"] if name == "seed" else [value]
    sockets = [("moss_pipe", "MOSS_TTS_PIPE", 1)]
    if kind == "MossTTSDialogue":
        sockets.append(("s1_reference_audio", "AUDIO", None))
    nodes = [
        saved_node(1, "MossTTSModelLoader", [catalog.LOCAL.label, "", ""], output=("MOSS_TTS_PIPE", 1)),
        saved_node(3, "PreviewAudio", [], [("audio", "AUDIO", 2)]),
    ]
    links = [[1, 1, 0, 2, 0, "MOSS_TTS_PIPE"], [2, 2, 0, 3, 0, "AUDIO"]]
    if voice_input:
        nodes.append(saved_node(4, "LoadAudio", ["my_voice.wav"], output=("AUDIO", 3)))
        links.append([3, 4, 0, 2, len(sockets), "AUDIO"])
        sockets.append((voice_input, "AUDIO", 3))
    nodes.append(saved_node(2, kind, values, sockets, ("AUDIO", 2)))
    return {"last_node_id": 4, "last_link_id": 3, "nodes": nodes, "links": links, "version": 0.4}


@pytest.mark.parametrize("kind", EARLIER_PACK)
def test_a_workflow_of_the_earlier_pack_opens_with_every_value_in_place(canvas, kind):
    inputs = EARLIER_PACK[kind]
    voiced = {"MossTTSGenerate": "reference_audio", "MossTTSDialogue": "s2_reference_audio"}.get(kind)
    opened = canvas.open(earlier_workflow(kind, voiced))["2"]["inputs"]

    expected = {name: {"en": "English", "zh": "Chinese"}.get(value, value) for name, value in inputs.items()}
    expected |= {"mode": "auto", "moss_pipe": ["1", 0], **({voiced: ["4", 0]} if voiced else {})}
    assert {name: opened[name] for name in expected} == expected
    canvas.set(1, model_variant=catalog.DEMO.label)
    assert canvas.run() == "success"
    opened["seed"] += 1
    assert canvas.open(canvas.saved())["2"]["inputs"] == opened


def test_the_first_view_is_simple_but_hides_no_changed_value(canvas):
    canvas.open({"nodes": [saved_node(1, "MossTTSGenerate", ["Hello.", 0, "fixed", 0.9])], "links": [], "version": 0.4})
    shown = "app.graph.getNodeById(1).widgets.filter((widget) => !widget.hidden).map((widget) => widget.name)"
    first_view = canvas.page.evaluate(shown)
    assert first_view == ["text", "seed", "control_after_generate", "temperature", "language", "plan_only", "moss_more"]
    canvas.page.evaluate("app.graph.getNodeById(1).widgets.at(-1).callback()")
    assert {"top_k", "loudness", *first_view} < set(canvas.page.evaluate(shown))


def test_an_advanced_value_that_is_changed_elsewhere_comes_into_view(canvas):
    canvas.open(examples.template("Demo (no download)"))
    assert canvas.on_node(3, "widget('top_k').hidden")
    canvas.set(3, top_k=9)
    assert not canvas.on_node(3, "widget('top_k').hidden")


def test_more_settings_leaves_no_height_behind(canvas):
    canvas.open(examples.template("Demo (no download)"))
    folded_height = canvas.on_node(3, "node.size[1]")
    for _ in range(2):
        canvas.on_node(3, "widget('moss_more').callback()")
        canvas.settle()
        assert canvas.on_node(3, "node.size[1]") > folded_height + 200
        canvas.open(canvas.saved())
        assert canvas.on_node(3, "node.size[1]") == folded_height


@pytest.mark.parametrize(("kind", "text_boxes"), [("MossTTSModelLoader", 0), ("MossTTSGenerate", 1)])
def test_a_new_node_has_spare_room_only_for_its_text(canvas, kind, text_boxes):
    script = "(kind) => { const node = LiteGraph.createNode(kind); return node.size[1] - node.computeSize()[1] }"
    assert 0 <= canvas.page.evaluate(script, kind) <= 100 * text_boxes


def test_the_arrows_of_loudness_give_only_valid_values(canvas):
    canvas.open(examples.template("Demo (no download)"))
    values = []
    for arrow in ("decrementValue", "decrementValue", "incrementValue", "incrementValue"):
        canvas.on_node(3, f"widget('loudness').{arrow}({{ node, canvas: app.canvas }})")
        values.append(canvas.graph()["3"]["inputs"]["loudness"])
    assert values == [-14, -14.5, -14, 0]


def test_the_search_box_finds_generate_by_what_it_does(canvas):
    canvas.open({"nodes": [], "links": [], "version": 0.4})
    canvas.page.mouse.dblclick(800, 600)
    search = canvas.page.get_by_role("dialog")
    result = search.get_by_role("option").filter(has_text="Generate").filter(has_text="MOSS-TTS")
    for words in ("text to speech", "speech", "speak", "voice clone", "克隆", "文本转语音"):
        search.locator("input").first.fill("KSampler")
        expect(result).to_have_count(0)
        search.locator("input").first.fill(words)
        expect(result).to_have_count(1)
    canvas.page.keyboard.press("Escape")


def open_for_listening(canvas, lines):
    """Gives the player's bar. `window.played` collects what it has played to the end."""
    canvas.open(examples.template("Demo (no download)"))
    canvas.set(3, text="\n\n".join(lines))
    bar = canvas.page.locator(".moss-tts-player")
    note_played = """(audio) => {
        const played = (window.played = []);
        audio.addEventListener("ended", () => played.push(audio.src), { capture: true });
    }"""
    bar.locator("audio").evaluate(note_played)
    return bar


def words_played(canvas, tmp_path):
    words = []
    for url in canvas.page.evaluate("window.played"):
        (tmp_path / "segment.wav").write_bytes(canvas.page.request.get(url).body())
        words.append(said(read_audio(tmp_path / "segment.wav")))
    return words


def test_finished_segments_play_while_the_rest_renders_and_cancel_stops_both(canvas, tmp_path):
    lines = sentences(1000, words=(2, 2))
    bar = open_for_listening(canvas, lines)
    canvas.queue()
    bar.get_by_role("button", name="Listen").click()
    canvas.page.wait_for_function("window.played.length >= 2")
    assert words_played(canvas, tmp_path)[:2] == [words_of(line) for line in lines[:2]]
    canvas.command("Comfy.Interrupt")
    canvas.wait_for_report(3, "Cancelled.")
    expect(bar).to_be_hidden()
    assert bar.locator("audio").evaluate("(audio) => audio.paused") and canvas.errors == []


def test_always_plays_without_a_click_and_to_the_end_unless_a_take_is_played(canvas, tmp_path):
    choose = "(always) => app.extensionManager.setting.set('MossTTS.PlayWhileRendering', always)"
    bar = open_for_listening(canvas, ["Yes.", "Thank you."])
    canvas.page.evaluate(choose, True)
    try:
        assert canvas.run() == "success"
        expect(bar).to_be_hidden()
        assert words_played(canvas, tmp_path) == [["yes"], ["thank", "you"]]

        bar.locator("audio").evaluate("(audio) => (audio.loop = true)")  # so that it outlasts any render
        canvas.set(3, text="No.\n\nHello world.")
        assert canvas.run() == "success"
        expect(bar).to_be_visible()
        canvas.page.locator(".moss-tts-takes:visible").get_by_label("Play").first.dispatch_event("click")
        expect(bar).to_be_hidden()
        assert bar.locator("audio").evaluate("(audio) => audio.paused")
    finally:
        canvas.page.evaluate(choose, False)


def test_a_new_nodes_seed_stays_fixed(canvas):
    assert canvas.page.evaluate("LiteGraph.createNode('MossTTSScript').widgets[2].value") == "fixed"


def choose_file(canvas, name, content):
    """Opens a Load Text node and chooses a file with its button."""
    canvas.open({"nodes": [saved_node(1, "MossTTSLoadText", ["chapter.txt"])], "links": [], "version": 0.4})
    with canvas.page.expect_file_chooser() as chooser:
        canvas.on_node(1, "widget('upload a file').callback()")
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def test_load_text_refuses_a_kindle_file_before_uploading_it(host, canvas):
    choose_file(canvas, "novel.mobi", b"BOOKMOBI")
    expect(
        canvas.page.get_by_text("novel.mobi is of a kind that cannot be read. Save it as one of .txt")
    ).to_be_visible()
    assert canvas.graph()["1"]["inputs"]["file"] == "chapter.txt"
    assert not (host.base / "input" / "novel.mobi").exists()


def test_load_text_uploads_a_file(host, canvas):
    choose_file(canvas, "我的 notes.md", b"# Hello")
    canvas.page.wait_for_function("app.graph.getNodeById(1).widgets[0].value === '我的 notes.md'")
    assert (host.base / "input" / "我的 notes.md").read_bytes() == b"# Hello"
    assert canvas.graph()["1"]["inputs"] == {"file": "我的 notes.md", "chapters": "", "encoding": "auto"}
