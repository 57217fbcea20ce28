"""Errors, warnings, status and reports on the nodes, on the classic canvas and in Nodes 2.0."""

import json
import math
import re
import socket
import sys
from unittest.mock import Mock

import pytest
import torch
import websocket
from playwright.sync_api import expect
from support import examples
from support.browser import open_canvas
from support.cases import pack
from support.comfy_host import Graph
from support.documents import srt, write_epub
from support.nodes import demo_pipe, endless_model, eventually

from mosstts import Audio, Progress, write_audio
from mosstts.engine import catalog

# The nodes of the Demo template.
LOADER = 2
GENERATE = 3
ENDLESS = {"text": "Hello Bob.", "temperature": 0, "max_new_tokens": 16384, "mode": "single take"}


@pytest.fixture(scope="module")
def page_of_module(host):
    examples.supply_files(host)
    with open_canvas(host) as canvas:
        yield canvas


@pytest.fixture(scope="module", params=["classic", "nodes 2.0"])
def renderer(request, page_of_module):
    page_of_module.use_nodes_2(request.param != "classic")
    return request.param


@pytest.fixture
def canvas(host, page_of_module, renderer):
    """A new tab with the Demo template."""
    page_of_module.open(examples.template("Demo (no download)"))
    page_of_module.set(GENERATE, text="Hello world.")
    yield page_of_module
    host.request("/interrupt", {})
    # If a workflow is opened from inside a subgraph, the frontend may go on to a tab that came from the API.
    page_of_module.page.evaluate("app.canvas.setGraph(app.graph)")
    page_of_module.settle()
    assert page_of_module.errors == []


def run_to_report(canvas, **values):
    canvas.set(GENERATE, **values)
    assert canvas.run() == "success"
    return canvas.wait_for_report(GENERATE, "Takes:")


def open_api_graph(canvas, nodes):
    """Opens `{id: (type, inputs)}` in a new tab, with all of it in view."""
    graph = {str(key): {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()}
    canvas.page.evaluate("(graph) => app.loadApiJson(graph, 'from the API')", graph)
    canvas.settle()
    workflow = canvas.saved()
    workflow["extra"]["ds"] = {"scale": 1, "offset": [100, 150]}
    canvas.open(workflow)


def is_in_view(canvas, renderer, node_id, name):
    if renderer == "classic":
        return canvas.on_node(node_id, f"!widget('{name}').hidden")
    canvas.settle()
    return canvas.page.locator(f"[data-node-id='{node_id}']").get_by_text(name, exact=True).is_visible()


def test_an_error_takes_the_place_of_the_last_report_until_a_run_succeeds(canvas):
    report = run_to_report(canvas)
    canvas.set(GENERATE, text="")
    sentence = canvas.run().strip()
    assert canvas.wait_for_report(GENERATE, "text is empty") == sentence
    assert run_to_report(canvas, text="Hello world.").count("\n") == report.count("\n")


def test_a_loaders_error_stands_on_the_loader_and_clears_the_reports_after_it(canvas, tmp_path):
    run_to_report(canvas)
    canvas.set(LOADER, local_model_path=str(tmp_path / "<b>absent"))
    sentence = canvas.run().strip()
    assert canvas.wait_for_report(LOADER, "<b>absent") == sentence
    assert canvas.report(GENERATE) == ""


def test_a_refusing_hub_is_named_on_the_canvas(canvas):
    canvas.set(LOADER, model_variant=catalog.NANO.label)
    sentence = canvas.run().strip()
    assert "download" in sentence
    expect(canvas.page.locator(".moss-tts-error")).to_have_text(sentence)


def test_a_server_that_is_down_is_named_on_its_node(canvas):
    canvas.open(examples.template("Remote Server"))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        canvas.set(2, url=f"http://{address}")
        canvas.set(3, audio="my_voice.wav")
        sentence = canvas.run().strip()
    assert canvas.wait_for_report(2, address) == sentence


def test_the_voice_nodes_show_their_errors_and_not_their_last_results(host, canvas):
    write_audio(Audio(torch.zeros(1, 48000), 24000), host.base / "input" / "silence.wav")
    nodes = {
        1: ("LoadAudio", {"audio": "my_voice.wav"}),
        2: ("MossTTSVoice", {"audio": ["1", 0]}),
        3: ("MossTTSSaveVoice", {"voice": ["2", 0], "name": "Robin"}),
    }
    open_api_graph(canvas, nodes)
    assert canvas.run() == "success"
    canvas.wait_for_report(3, "Saved as")

    canvas.set(3, name="a/b")
    sentence = canvas.run().strip()
    assert canvas.wait_for_report(3, "a/b") == sentence
    assert "Length:" in canvas.report(2)

    canvas.set(1, audio="silence.wav")
    sentence = canvas.run().strip()
    assert canvas.wait_for_report(2, "silent") == sentence
    assert canvas.report(3) == ""


def test_a_refused_run_shows_the_reason_and_unfolds_the_input(canvas, renderer):
    run_to_report(canvas)
    canvas.set(GENERATE, language="Klingon", top_k=0)
    canvas.queue()
    report = canvas.wait_for_report(GENERATE, "is not known")
    assert "top_k" in report
    assert "Takes:" not in report
    assert "validation" not in report
    assert canvas.report(LOADER) == ""
    assert is_in_view(canvas, renderer, GENERATE, "top_k")


def test_an_error_unfolds_the_advanced_input_that_it_names(host, canvas, renderer):
    canvas.open(examples.template("Voice Cloning"))
    canvas.set(LOADER, model_variant=catalog.DEMO.label)
    canvas.set(3, audio="my_voice.wav")
    canvas.on_node(4, "node.disconnectInput(node.findInputSlot('reference_audio'))")
    canvas.on_node(3, "!!node.connect(0, app.graph.getNodeById(4), 'prefix_audio')")
    canvas.set(4, mode="single take")
    assert not is_in_view(canvas, renderer, 4, "prefix_text")
    canvas.run()
    canvas.wait_for_report(4, "prefix_text")
    assert is_in_view(canvas, renderer, 4, "prefix_text")
    assert not is_in_view(canvas, renderer, 4, "top_k")


def test_an_error_unfolds_the_input_of_the_loader_that_it_names(canvas, renderer):
    """Such errors come from a card's memory running out, so this one is handed to the panel directly."""
    assert not is_in_view(canvas, renderer, LOADER, "kv_cache")
    report = json.dumps({"error": "Set kv_cache to int8.", "fields": ["kv_cache"]})
    panel = "import('/extensions/comfyui-moss-tts/report/panel.js')"
    canvas.on_node(GENERATE, f"{panel}.then((panel) => panel.showReports(node, [{report}]))")
    assert is_in_view(canvas, renderer, LOADER, "kv_cache")


def test_dub_says_whose_voice_each_speaker_got(canvas):
    subtitles = srt((1, 2, "Narrator: Hello world."), (3, 4, "Thank you."))
    nodes = {
        1: ("MossTTSModelLoader", {"model_variant": catalog.DEMO.label}),
        2: ("LoadAudio", {"audio": "my_voice.wav"}),
        3: ("MossTTSDub", {"moss_pipe": ["1", 0], "subtitles": subtitles, "reference_audio": ["2", 0]}),
        4: ("PreviewAudio", {"audio": ["3", 0]}),
    }
    open_api_graph(canvas, nodes)
    assert canvas.run() == "success"
    assert re.search(r"Narrator.*library", canvas.wait_for_report(3, "Takes:"))


def test_a_model_that_can_do_the_job_is_named_before_any_download(canvas):
    canvas.open(examples.template("Sound Effect"))
    canvas.set(LOADER, model_variant=catalog.NANO.label)
    assert "download" in canvas.run()
    assert "MOSS-SoundEffect" in canvas.wait_for_report(3, "download")


def test_warnings_show_while_the_node_runs_and_cancel_leaves_no_report(host, canvas, tmp_path):
    run_to_report(canvas)
    canvas.set(LOADER, **endless_model(tmp_path / "endless"))
    canvas.set(GENERATE, **ENDLESS, pronunciations="a = b", prefix_text="Yes.")
    canvas.queue()
    running = canvas.wait_for_report(GENERATE, "Generating")
    assert "pronunciations was ignored" in running  # from the engine
    assert "prefix_text was ignored" in running  # from the node
    assert "Takes:" not in running
    host.request("/interrupt", {})
    assert "Generating" not in canvas.wait_for_report(GENERATE, "Cancelled.")


def height_with_takes(canvas):
    """The list of takes is fetched after the report has arrived."""
    canvas.page.locator(".moss-tts-takes:visible").get_by_text("Segments: 1").wait_for()
    canvas.settle()
    return canvas.on_node(GENERATE, "node.size[1]")


def test_a_report_survives_a_tab_switch_an_undo_and_a_reload(canvas):
    saved_before = canvas.saved()["nodes"]
    report = run_to_report(canvas)
    height = height_with_takes(canvas)
    tab = canvas.tab()
    assert "Takes:" not in json.dumps(canvas.saved())
    assert [node.get("widgets_values") for node in canvas.saved()["nodes"]] == [
        node.get("widgets_values") for node in saved_before
    ]

    canvas.open(examples.template("Demo (no download)"))
    canvas.settle()
    assert canvas.report(GENERATE) == ""
    canvas.switch_to(tab)
    assert canvas.wait_for_report(GENERATE, "Takes:") == report

    canvas.set(GENERATE, text="Thank you.")
    canvas.command("Comfy.Undo")
    assert canvas.wait_for_report(GENERATE, "Takes:") == report
    assert canvas.on_node(GENERATE, "widget('text').value") == "Hello world."

    canvas.page.wait_for_timeout(1500)  # ComfyUI stores its drafts a moment after a change.
    canvas.reload()
    assert canvas.wait_for_report(GENERATE, "Takes:") == report
    assert height_with_takes(canvas) == pytest.approx(height, abs=2)


def test_a_cached_run_brings_its_reports(canvas):
    report = run_to_report(canvas)
    canvas.open(canvas.saved())
    assert canvas.run() == "success"
    assert canvas.wait_for_report(GENERATE, "Takes:") == report
    canvas.wait_for_report(LOADER, "Demo")


def test_a_cached_nodes_old_error_goes_even_if_the_run_fails_elsewhere(canvas):
    run_to_report(canvas)
    canvas.set(GENERATE, text="")
    canvas.run()
    canvas.wait_for_report(GENERATE, "text is empty")
    canvas.set(GENERATE, text="Hello world.")
    add_failing_nodes = """() => {
        const text = app.graph.add(LiteGraph.createNode("MossTTSLoadText"));
        const preview = app.graph.add(LiteGraph.createNode("PreviewAny"));
        text.widgets[0].value = "absent.txt";
        text.connect(0, preview, 0);
    }"""
    canvas.page.evaluate(add_failing_nodes)
    assert "absent.txt" in canvas.run()
    canvas.settle()
    assert "text is empty" not in canvas.report(GENERATE)


def test_a_new_warning_does_not_wait_for_the_next_status(monkeypatch):
    backend = pack().utils.backend
    sent = []
    for name in ("comfy", "comfy.utils"):
        monkeypatch.setitem(sys.modules, name, Mock())
    monkeypatch.setattr(backend, "STATUS_INTERVAL_SECONDS", math.inf)
    monkeypatch.setattr(backend.canvas, "send_status", lambda status, warnings: sent.append(list(warnings)))
    on_progress = backend.NodeProgress("3")
    for warnings in [(), (), ("Wrong model.",), ("Wrong model.",)]:
        on_progress(Progress("checking", 0, 1, warnings=warnings))
    assert sent == [[], ["Wrong model."]]


def test_a_status_and_a_report_wait_on_their_own_workflow(host, canvas, tmp_path):
    endless_tab = canvas.tab()
    canvas.set(LOADER, **endless_model(tmp_path / "endless"))
    canvas.set(GENERATE, **ENDLESS)
    canvas.queue()
    canvas.wait_for_report(GENERATE, "Generating")
    canvas.open(examples.template("Demo (no download)"))
    waiting_tab = canvas.tab()
    canvas.queue()

    canvas.open(examples.template("Demo (no download)"))
    next_event = "new Promise((resolve) => app.api.addEventListener('{}', () => resolve()))"
    canvas.page.evaluate(next_event.format("moss-tts.status"))
    canvas.settle()
    assert canvas.report(GENERATE) == ""
    canvas.page.evaluate(f"Promise.all([{next_event.format('execution_success')}, app.api.interrupt(null)])")
    canvas.settle()
    assert canvas.report(GENERATE) == ""

    canvas.switch_to(waiting_tab)
    canvas.wait_for_report(GENERATE, "Takes:")
    canvas.switch_to(endless_tab)
    assert "Takes:" not in canvas.wait_for_report(GENERATE, "Cancelled.")


def test_a_job_that_ends_while_the_page_is_away_leaves_its_report(host, page_of_module, tmp_path):
    canvas = page_of_module
    canvas.open(examples.template("Demo (no download)"))
    canvas.set(LOADER, **endless_model(tmp_path / "endless"))
    canvas.set(GENERATE, **ENDLESS)
    canvas.queue()
    canvas.wait_for_report(GENERATE, "Generating")
    canvas.set(LOADER, local_model_path="", codec_local_path="")
    canvas.set(GENERATE, seed=41, temperature=1.7)
    canvas.queue()
    canvas.page.wait_for_timeout(1500)  # ComfyUI stores its drafts a moment after a change.

    canvas.page.goto(f"http://{host.address}/system_stats")
    host.request("/interrupt", {})
    assert eventually(lambda: host.request("/prompt")["exec_info"]["queue_remaining"] == 0)
    canvas.page.goto(f"http://{host.address}")
    canvas.wait_until_ready()
    assert "Cancelled" not in canvas.wait_for_report(GENERATE, "seed 41")


def test_a_node_in_a_subgraph_has_its_own_report(canvas):
    canvas.on_node(GENERATE, "void (window.subgraph = app.graph.convertToSubgraph(new Set([node])).subgraph)")
    assert canvas.run() == "success"
    canvas.wait_for_report(LOADER, "Demo")
    assert canvas.page.locator(".moss-tts-report:visible").count() == 1
    canvas.page.evaluate("app.canvas.setGraph(subgraph)")
    canvas.command("Comfy.Canvas.FitView")
    canvas.wait_for_report(canvas.page.evaluate("subgraph.nodes[0].id"), "Takes:")


def test_a_subgraph_that_is_used_twice_shows_a_report_for_each_use(canvas):
    use_twice = """(() => {
        const first = app.graph.convertToSubgraph(new Set([node])).node;
        window.subgraph = first.subgraph;
        const second = app.graph.add(LiteGraph.createNode(subgraph.id));
        app.graph.getNodeById(2).connect(0, second, 0);
        second.connect(0, app.graph.add(LiteGraph.createNode("PreviewAudio")), 0);
        return [first, second].map((use) => `#${use.id}:${subgraph.nodes[0].id}`);
    })()"""
    headings = canvas.on_node(GENERATE, use_twice)
    assert canvas.run() == "success"
    canvas.page.evaluate("app.canvas.setGraph(subgraph)")
    canvas.command("Comfy.Canvas.FitView")
    expect(canvas.page.locator(".moss-tts-heading")).to_have_text(headings)
    expect(canvas.page.locator(".moss-tts-summary:visible", has_text="Takes:")).to_have_count(2)


def test_a_report_stays_when_its_workflow_is_renamed_and_goes_when_it_is_cleared(canvas):
    report = run_to_report(canvas)
    rename = """async (path) => {
        const store = app.extensionManager.workflow;
        await store.renameWorkflow(store.activeWorkflow, path);
    }"""
    canvas.page.evaluate(rename, canvas.tab().replace("Unsaved", "Renamed"))
    canvas.switch_to(canvas.tab())
    assert canvas.wait_for_report(GENERATE, "Takes:") == report

    canvas.page.once("dialog", lambda dialog: dialog.accept())
    canvas.command("Comfy.ClearWorkflow")
    canvas.page.evaluate("for (let i = 0; i < 3; i++) app.graph.add(LiteGraph.createNode('MossTTSGenerate'))")
    canvas.page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.checkState()")
    canvas.switch_to(canvas.tab())
    assert canvas.on_node(GENERATE, "widget('moss_report') === undefined")


@pytest.mark.parametrize("client", [{"client_id": "another"}, {}], ids=["another client", "no client"])
def test_no_status_is_sent_to_a_client_that_did_not_queue_the_job(host, client):
    graph = Graph(host)
    audio = graph.add("MossTTSGenerate", moss_pipe=demo_pipe(graph), text="Good morning.", seed=77 + len(client))
    graph.add("ProbeSave", value=audio, path=host.scratch_file())
    onlooker = websocket.create_connection(f"ws://{host.address}/ws", timeout=120, http_no_proxy=["127.0.0.1"])
    onlooker.recv()
    host.request("/prompt", {"prompt": graph.nodes, **client})
    frames = [onlooker.recv()]
    while '"queue_remaining": 0' not in str(frames[-1]):
        frames.append(onlooker.recv())
    onlooker.close()
    assert [frame for frame in frames if isinstance(frame, bytes) or "moss-tts.status" in frame] == []


def test_warnings_come_first_and_every_line_is_in_view(canvas):
    canvas.set(GENERATE, text="Hello Bob.", prefix_text="Yes.")
    canvas.settle()
    height_before = canvas.on_node(GENERATE, "node.size[1]")
    report = run_to_report(canvas)
    assert report.index("skips bob") < report.index("prefix_text was ignored") < report.index("Model:")
    canvas.settle()
    cut_off = """(() => {
        const panel = widget("moss_report").element;
        const parts = [panel, ...panel.querySelectorAll("div")];
        return parts.filter((part) => part.scrollHeight > part.clientHeight + 1).length;
    })()"""
    assert canvas.on_node(GENERATE, cut_off) == 0
    content_height = canvas.on_node(GENERATE, "widget('moss_report').element.firstChild.offsetHeight")
    growth = canvas.on_node(GENERATE, "node.size[1]") - height_before
    assert content_height <= growth <= content_height + 30
    assert canvas.on_node(GENERATE, "widget('moss_report').options.hideInPanel")


def test_a_long_report_is_text_and_scrolls_from_the_top_after_each_run(host, canvas):
    chapters = {f"c{number}": f"<h1>&lt;i&gt;Part {number}</h1><p>One.</p>" for number in range(40)}
    write_epub(host.base / "input" / "long.epub", chapters)
    nodes = {1: ("MossTTSLoadText", {"file": "long.epub"}), 2: ("PreviewAny", {"source": ["1", 0]})}
    open_api_graph(canvas, nodes)
    canvas.run()
    canvas.wait_for_report(1, "<i>Part 39")
    canvas.settle()
    chapter_list = canvas.on_node(1, "widget('moss_chapters').options.getMaxHeight()")
    assert chapter_list <= 200 and canvas.on_node(1, "node.size[1]") - chapter_list < 450
    details = canvas.page.locator(".moss-tts-details")
    assert details.evaluate("(element) => { element.scrollTop = 100; return element.scrollTop }") == 100
    canvas.set(1, chapters="2-40")
    canvas.run()
    expect(details).not_to_contain_text("Part 0")
    assert details.evaluate("(element) => element.scrollTop") == 0


def test_a_saved_voice_is_in_load_voices_menu_at_once(canvas, renderer):
    name = f"Sam of {renderer}"
    nodes = {
        1: ("LoadAudio", {"audio": "my_voice.wav"}),
        2: ("MossTTSVoice", {"audio": ["1", 0]}),
        3: ("MossTTSSaveVoice", {"voice": ["2", 0], "name": name}),
        4: ("MossTTSLoadVoice", {"name": "Narrator"}),
    }
    open_api_graph(canvas, nodes)
    assert canvas.run() == "success"
    is_listed = "(name) => LiteGraph.createNode('MossTTSLoadVoice').widgets[0].options.values.includes(name)"
    canvas.page.wait_for_function(is_listed, arg=name)
    if renderer == "classic":
        assert name in canvas.on_node(4, "widget('name').options.values")
    else:
        canvas.page.locator("[data-node-id='4']").get_by_text("Narrator").click()
        expect(canvas.page.get_by_role("option", name=name)).to_be_visible()
        canvas.page.keyboard.press("Escape")
