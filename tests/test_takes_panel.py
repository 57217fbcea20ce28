"""The list of takes on the canvas, in Chromium."""

import urllib.error

import pytest
from playwright.sync_api import expect
from support import examples
from support.browser import open_canvas
from support.speech import listen

from mosstts import read_audio

NODE = 3
LINES = ["Hello world.", "Good morning, how are you today?", "Thank you."]
MARKUP = '<img src=x onerror="window.wasRun = true"> <b>hello</b>'


@pytest.fixture(scope="module")
def canvas(host):
    with open_canvas(host) as canvas:
        yield canvas


def open_demo(canvas, text, **values):
    canvas.open(examples.template("Demo (no download)"))
    canvas.set(NODE, text=text, **values)
    canvas.page.evaluate("app.canvas.ds.offset = [0, -150]; app.canvas.ds.scale = 0.8; app.canvas.draw(true, true)")
    assert canvas.run() == "success"
    return canvas.page.locator(".moss-tts-takes:visible")


@pytest.mark.parametrize("nodes_2", [False, True], ids=["classic", "nodes 2"])
def test_a_segment_is_played_retaken_compared_and_kept(canvas, tmp_path, nodes_2):
    canvas.use_nodes_2(nodes_2)
    takes = open_demo(canvas, "\n\n".join(LINES), seed=40 + nodes_2, control_after_generate="increment")
    expect(takes.locator(".moss-tts-text")).to_have_text(LINES)
    row = takes.locator(".moss-tts-row").nth(2)

    def play(button):
        with canvas.page.expect_response("**/moss-tts/takes/*") as reply:
            button.click()
        sound = canvas.page.request.get(reply.value.url).body()
        (tmp_path / "take.wav").write_bytes(sound)
        assert [word.text for word in listen(read_audio(tmp_path / "take.wav"))] == ["thank", "you"]
        return reply.value.url

    first = play(row.get_by_label("Play"))
    row.get_by_text("Retake").click()
    canvas.wait_for_report(NODE, "; 2 from an earlier run")
    choices = takes.locator(".moss-tts-choice")
    expect(choices.locator(".moss-tts-keep")).to_have_text(["Keep", "Kept"])
    assert play(choices.nth(1).get_by_label("Play")) != first
    assert canvas.graph()[str(NODE)]["inputs"]["retakes"].endswith(" = 2  # Thank you.")

    choices.nth(0).get_by_text("Keep").click()
    canvas.wait_for_report(NODE, "; 3 from an earlier run")
    expect(choices.locator(".moss-tts-keep")).to_have_text(["Kept", "Keep"])
    assert play(row.get_by_label("Play")) == first
    canvas.command("Comfy.Undo")
    expect(row).to_contain_text("take 2 after the next run")
    assert canvas.errors == []
    canvas.use_nodes_2(False)


def test_a_plan_shows_users_text_as_text_and_runs_nothing_after_it(canvas):
    takes = open_demo(canvas, f"{MARKUP}\n\n♪ ♪\n\nYes.", plan_only=True)
    expect(takes.locator(".moss-tts-text")).to_have_text([MARKUP, "Yes.", "no words: ♪ ♪"])
    takes.locator(".moss-tts-row").first.click()
    expect(takes.locator(".moss-tts-whole-text")).to_have_text(MARKUP)
    assert takes.locator("img, b, button").count() == 0 and canvas.page.evaluate("window.wasRun") is None
    assert not canvas.page.evaluate("Object.values(app.nodeOutputs).some((output) => output.audio)")


def test_a_list_of_5000_segments_draws_a_few_rows_and_finds_its_doubts(canvas):
    segments = [
        {
            "id": f"{n:010x}",
            "chapter": 1 + n // 100,
            "speaker": "Narrator",
            "start": n % 100 * 8,
            "end": n % 100 * 8 + 7,
        }
        | {"text": f"Line {n}.", "take": 1, "doubt": "was cut off" * (n == 2500), "stored": {1: "0" * 64}}
        | {"peaks": "gP9A" * 23}
        for n in range(5000)
    ]
    listed = {"version": 1, "seed": 0, "isPlan": False, "leftOut": [], "segments": segments}
    canvas.page.route("**/moss-tts/take-lists/*", lambda route: route.fulfill(json=listed), times=1)
    takes = open_demo(canvas, "Yes.")
    rows = takes.locator(".moss-tts-text")
    expect(takes).to_contain_text("Segments: 5,000, doubtful: 1")
    takes.locator(".moss-tts-rows").evaluate("(list) => (list.scrollTop = list.scrollHeight)")
    expect(rows.last).to_have_text("Line 4999.")
    assert takes.locator("*").count() < 100

    takes.locator(".moss-tts-waveform").click()  # in its middle
    expect(takes.locator(".moss-tts-selected")).to_contain_text("was cut offLine 2500.")
    expect(takes).to_contain_text("This take is not in the resume folder")
    takes.get_by_placeholder("Search").fill("line 432")
    expect(rows.first).to_have_text("Line 432.")
    takes.get_by_placeholder("Search").fill("")
    takes.get_by_label("only doubts").check()
    expect(rows).to_have_text(["Line 2500."])


@pytest.mark.parametrize("route", ["takes", "take-lists"])
@pytest.mark.parametrize("name", ["0" * 64, "..%2F..%2Fcomfy.settings.json"])
def test_the_routes_give_nothing_but_stored_takes_and_lists(host, route, name):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        host.request(f"/moss-tts/{route}/{name}")
