"""Directing and delivering on the canvas: the Book node, the list of takes, and the Save nodes."""

import base64

import pytest
from playwright.sync_api import expect
from support import examples, shop
from support.books import write_novel
from support.browser import open_canvas
from support.cases import demo_voice
from support.comfy_host import Graph
from support.nodes import demo_pipe
from support.speech_server import SpeechServer

from mosstts import Take
from mosstts.engine import catalog

# Nodes of the Audiobook template, and of the Demo template.
LISTENER = 7
BOOK = 8
GENERATE = 3
MARKUP = '<img src=x onerror="window.wasMarkup = true">'


@pytest.fixture(scope="module")
def page_of_module(host):
    examples.supply_files(host)
    with open_canvas(host) as canvas:
        canvas.page.set_viewport_size({"width": 1600, "height": 1200})
        yield canvas


@pytest.fixture
def canvas(page_of_module):
    yield page_of_module
    assert page_of_module.errors == []


def rows_of(canvas):
    return canvas.page.locator(".moss-tts-row:visible")


def test_an_epub_is_planned_read_retaken_and_delivered(host, canvas, tmp_path):
    graph = canvas.open(examples.template("Audiobook"))
    canvas.on_node(LISTENER, "void app.graph.remove(node)")
    del graph[str(LISTENER)]
    for key, values in examples.for_demo(graph, None).items():
        canvas.set(key, **values)
    with canvas.page.expect_file_chooser() as chooser:
        canvas.on_node(BOOK, "widget('upload a file').callback()")
    chooser.value.set_files(write_novel(tmp_path / "studio.epub"))
    canvas.page.get_by_label("3. Three <img src=x>").uncheck()
    folder = host.base / "output" / "audiobooks" / "studio"

    canvas.set(BOOK, plan_only=True)
    assert canvas.run() == "success" and not folder.exists()
    expect(canvas.page.get_by_text("Plan. Segments: 6, left out: 1")).to_be_visible()
    canvas.set(BOOK, plan_only=False)
    assert canvas.run() == "success"

    for index in (1, 3):
        rows_of(canvas).nth(index).get_by_role("button", name="Retake").click()
        expect(canvas.page.locator(".moss-tts-choice")).to_have_count(2)
        assert "Takes: 6, with 0 retries; 5 from an earlier run" in canvas.report(BOOK)
    assert shop.assert_audiobook(folder / "001 One.mp3").cover
    assert sorted(path.name for path in folder.glob("*.srt")) == ["001 One.srt", "002 Two.srt"]

    rows_of(canvas).nth(1).click()
    with canvas.page.expect_response("**/moss-tts/takes/*") as sound:
        canvas.page.locator(".moss-tts-choice").first.get_by_label("Play").click()
    assert sound.value.ok
    canvas.page.get_by_role("button", name="Keep", exact=True).click()
    canvas.wait_for_report(BOOK, "6 from an earlier run")
    choices = canvas.open(canvas.saved())[str(BOOK)]["inputs"]["retakes"].splitlines()
    assert [line.partition(" = ")[2] for line in choices] == ["2  # Two", "1  # Hello world, this is a test."]


def test_5000_segments_take_few_elements_show_text_as_text_and_lead_to_their_doubt(canvas):
    def segment(index):
        facts = {"id": f"{index:010x}", "chapter": None, "speaker": MARKUP, "start": index, "end": index + 1}
        doubt = MARKUP if index == 3750 else ""
        peaks = base64.b64encode(bytes([index % 256] * 32)).decode()
        return facts | {"text": f"{MARKUP} line {index}.", "take": 1, "doubt": doubt, "stored": {}, "peaks": peaks}

    listed = {"version": 1, "seed": 0, "isPlan": False, "leftOut": [], "segments": list(map(segment, range(5000)))}
    page = canvas.page
    page.route("**/moss-tts/take-lists/*", lambda route: route.fulfill(json=listed), times=1)
    canvas.open(examples.template("Demo (no download)"))
    assert canvas.run() == "success"
    expect(page.get_by_text("Segments: 5,000, doubtful: 1")).to_be_visible()

    waveform = page.locator(".moss-tts-waveform:visible")
    waveform.click(position={"x": 0.75 * waveform.bounding_box()["width"], "y": 10})
    expect(page.locator(".moss-tts-selected .moss-tts-text")).to_have_text(f"{MARKUP} line 3750.")
    expect(page.get_by_text("This take is not in the resume folder")).to_be_visible()
    assert page.locator(".moss-tts-takes:visible *").count() < 100
    page.locator(".moss-tts-search:visible").fill("line 4999")
    expect(rows_of(canvas)).to_have_count(1)
    assert page.locator(".moss-tts-takes img").count() == 0 and not page.evaluate("window.wasMarkup")


def test_a_new_loader_has_the_recommended_model_and_shows_its_download(canvas):
    script = """() => {
        const menu = LiteGraph.createNode("MossTTSModelLoader").widgets[0];
        return [menu.value, menu.options.getOptionLabel(menu.value)];
    }"""
    assert canvas.page.evaluate(script) == [catalog.LOCAL_V15.label, f"{catalog.LOCAL_V15.label} · 18 GB"]


def test_in_chinese_notes_and_reports_are_chinese_and_a_named_input_gets_its_label(canvas):
    set_locale = "(locale) => app.extensionManager.setting.set('Comfy.Locale', locale)"
    canvas.page.evaluate(set_locale, "zh")
    try:
        canvas.reload()  # so that the frontend's own change of language cannot overlap with the run
        canvas.open(examples.template("Demo (no download)"))
        assert canvas.on_node(GENERATE, "node.widgets[0].label") == "文本"
        assert canvas.on_node(1, "node.widgets[0].value").startswith("### 安装成功了吗")
        canvas.set(GENERATE, text="Hello world.", retakes="gone = 2")
        assert canvas.run() == "success"
        _, legend, *facts = canvas.wait_for_report(GENERATE, "录音：1 条").splitlines()
        assert legend.startswith("retakes 即“重录”") and not any(line[0].isascii() for line in facts)
    finally:
        canvas.page.evaluate(set_locale, "en")
        canvas.reload()


def test_a_plan_saves_nothing_and_a_render_saves_a_podcast_with_named_tracks(host):
    def run(**inputs):
        graph = Graph(host)
        script = "Ann: Good morning.\nBob: Hello world.\nCy: Thank you."
        key, _ = graph.add("MossTTSScript", moss_pipe=demo_pipe(graph), script=script, **inputs)
        links = {"audio": [key, 0], "subtitles": [key, 1], "tracks": [key, 3]}
        graph.add("MossTTSSaveAudio", filename_prefix="studio/show", preset="podcast", **links)
        graph.add("MossTTSSaveSubtitles", filename_prefix="studio/words", subtitles=[key, 1])
        assert graph.run().status == "success"
        return sorted(path.name for path in host.base.glob("output/studio/*"))

    assert run(plan_only=True) == []
    tracks = [f"show_00001_{track}.mp3" for track in ("1 Ann", "2 Bob", "3 Cy")]
    assert run() == ["show_00001.mp3", "show_00001.srt", *tracks, "words_00001.srt"]
    shop.assert_podcast(host.base / "output/studio/show_00001.mp3")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"filename_prefix": "../outside"}, "is not a name inside ComfyUI's output folder"),
        ({"filename_prefix": " "}, "filename_prefix is empty"),
        ({"bitrate": 100}, "bitrate is '100'. Choose one of"),
    ],
)
def test_save_audio_refuses_a_bad_setting(host, inputs, message):
    graph = Graph(host)
    speech = graph.add("MossTTSGenerate", moss_pipe=demo_pipe(graph), text="Yes.")
    graph.add("MossTTSSaveAudio", audio=speech, **inputs)
    assert message in graph.run().message and not list(host.base.glob("outside*"))


def test_a_server_that_comes_back_with_another_model_or_kind_is_asked_again(host):
    examples.supply_files(host)
    take = Take(demo_voice("male").audio, "natural", 30, "")
    with SpeechServer("sglang-omni", fixed=take) as server:

        def requests_after_a_run():
            graph = Graph(host)
            pipe = graph.add("MossTTSRemote", url=server.url, model_variant=catalog.DEMO.label)
            voice = graph.add("LoadAudio", audio="my_voice.wav")
            speech = graph.add(
                "MossTTSGenerate", moss_pipe=pipe, text="Hello world, this is a test.", reference_audio=voice
            )
            assert graph.run(speech).message == ""
            return len(server.bodies)

        assert requests_after_a_run() == requests_after_a_run() == 1
        server.model = "another-model"
        assert requests_after_a_run() == 2
        server.kind, server.owner = "vllm-omni", "vllm"
        assert requests_after_a_run() == 3
