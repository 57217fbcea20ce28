"""A dub under a video's own picture."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from support.buzzer import Buzzer
from support.comfy_host import Graph
from support.documents import picture_of, srt, write_video
from support.nodes import demo_pipe
from support.speech import listen

import mosstts
from mosstts import Request, Video, read_audio
from mosstts.cli import main
from mosstts.engine import catalog

FRAME_TIMES = [0, 0.04, 0.08, 1, 1.04, 2.52, 4, 4.04, 4.08, 4.12]  # a variable frame rate


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("film.srt").write_text(srt((1, 2, "Hello."), (3, 4, "Yes.")))


def write_silent_film(path, codec="libx264", first_second=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, width=64, height=48)
        for number, seconds in enumerate(FRAME_TIMES):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 20 * number, np.uint8), "rgb24")
            frame.pts, frame.time_base = round(25 * (first_second + seconds)), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def dub(*flags):
    return main(["dub", "film.srt", "--model", "demo", *flags])


def tone_level(path, second):
    audio = read_audio(path)
    return float(torch.fft.rfft(audio.samples[0, second * audio.rate :][: audio.rate])[3300].abs()) * 2 / audio.rate


@pytest.mark.parametrize(("film", "first_second", "output"), [("a.mp4", 0, "b.mkv"), ("a.mkv", 100, "b.mp4")])
def test_the_picture_keeps_its_bytes_and_its_times_and_the_speech_is_in_step(film, first_second, output):
    write_silent_film(film, first_second=first_second)
    assert dub("--video", film, "-o", output) == 0
    assert [data for _, data in picture_of(output)] == [data for _, data in picture_of(film)]
    times = sorted(seconds for seconds, _ in picture_of(output))
    assert [seconds - times[0] for seconds in times] == pytest.approx(FRAME_TIMES, abs=0.002) and times[0] < 0.03
    assert [word.start for word in listen(read_audio(output))] == pytest.approx([1, 3], abs=0.05)


@pytest.mark.parametrize(
    ("flags", "levels"),
    [
        (["--background", "a.mp4"], [0.0125, 0.05]),
        (["--video", "a.mp4", "--duck", "6"], [0.025, 0.05]),
        (["--video", "a.mp4", "--mute-video"], [0, 0]),
    ],
)
def test_the_films_own_sound_is_ducked_or_muted(flags, levels):
    write_video("a.mp4", 6)
    assert dub(*flags, "-o", "b.mp4") == 0 and picture_of("b.mp4") == picture_of("a.mp4")
    assert [tone_level("b.mp4", second) for second in (1, 5)] == pytest.approx(levels, abs=0.003)


def test_wide_pixels_that_only_the_container_states_are_kept():
    write_silent_film("square.mp4")
    with av.open("square.mp4") as source, av.open("a.mov", "w") as wide:
        stream = wide.add_stream_from_template(source.streams.video[0])
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            wide.mux(packet)
    assert dub("--video", "a.mov", "-o", "b.mp4") == 0
    with av.open("b.mp4") as result:
        assert result.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_speech_after_the_picture_is_kept_with_a_warning(capsys):
    write_video("a.mp4", 2)
    assert dub("--video", "a.mp4", "-o", "b.mp4") == 0
    assert [word.text for word in listen(read_audio("b.mp4"))] == ["hello", "yes"]
    assert "after the picture of --video ends" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["film.srt", "-o", "b.mp4"], "Name the film with --video"),
        (["film.srt", "--video", "film.srt", "-o", "b.mp4"], "holds no picture"),
        (["film.srt", "--video", "a.mkv", "-o", "a.mkv"], "is also an input"),
        (
            ["film.srt", "--video", "a.mkv", "-o", "b.mp4"],
            "cannot hold the vp8 picture of a.mkv. End the output's name",
        ),
        (["a.mkv"], "dub takes subtitles first"),
        (["film.srt", "--pace", "slow"], "Choose natural or fill"),
        (["film.srt", "--duck", "-3"], "--duck"),
    ],
)
def test_a_refusal_names_the_remedy_and_writes_nothing(arguments, message, capsys):
    write_silent_film("a.mkv", "libvpx")
    assert main(["dub", *arguments, "--model", "demo"]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().glob("*.*")) == ["a.mkv", "film.srt"]


def test_unbroken_speech_over_a_film_is_written_as_it_goes():
    write_video("a.mp4", 2)
    seconds = []
    subtitles = srt(*((4 * n, 4 * n + 4, f"Line {n}.") for n in range(75)))
    engine = Buzzer(catalog.NANO, seconds=lambda request: 4)
    request = Request(subtitles, voices=(mosstts.Voice(read_audio("a.mp4")),))
    mosstts.render_dub(engine, request, video=Video("a.mp4"), write=lambda audio: seconds.append(audio.seconds))
    assert sum(seconds) == pytest.approx(300, abs=0.1) and max(seconds) < 130


def test_the_nodes_stop_at_a_draft_and_name_a_missing_video(host):
    def run(**inputs):
        graph = Graph(host)
        draft = graph.add("PrimitiveString", value="Helo.")
        graph.add("PreviewAny", source=graph.add("MossTTSCorrectText", draft=draft, **inputs))
        return graph.run()

    first = run()
    assert [shown.get("moss_draft") for shown in first.shown] == [["Helo."]]
    second = run(text="Hello.", draft_id=first.shown[0]["moss_draft_id"][0])
    assert second.shown[-1]["text"] == ["Hello."] and second.warnings == []
    assert "draft has changed" in run(text="Hello.", draft_id="another").warnings[0]

    graph = Graph(host)
    node, _ = graph.add("MossTTSDub", moss_pipe=demo_pipe(graph), subtitles=srt((0, 1, "Yes.")))
    graph.add("PreviewAny", source=[node, 4])
    assert "Connect Load Video" in graph.run().message
