"""What would exhaust memory or the disk is refused before any work."""

import os
from dataclasses import replace

import pytest
import torch
from support.buzzer import Buzzer, buzzing_voice

import mosstts
from mosstts import Audio, CheckpointError, InputError, Request, Voice, VoiceLibrary
from mosstts.checkpoints.config import Config
from mosstts.documents.chapter import Chapter
from mosstts.engine import catalog
from mosstts.rendering.book import render_book

ENDLESS_PAUSES = "[pause 600s]" * 100_000
CUE = "1\n00:00:01,000 --> 00:00:02,000\nYes. {} No.\n"


def recording_of(hours):
    return Voice(Audio(torch.tensor([[0.1]]).expand(1, round(hours * 3600 * 8000)), 8000), "Yes. " * 4000)


def fail(*_):
    raise AssertionError("audio was written")


def render_chapters(engine, request, write):
    return list(render_book(engine, request, [Chapter(1, "One", request.text)] * 2, write))


@pytest.mark.parametrize(
    ("render", "text"),
    [
        (mosstts.render, f"Yes. {ENDLESS_PAUSES}"),
        (mosstts.render_script, "Ann: Yes. [pause 600s]\n" * 145),
        (render_chapters, "Yes. [pause 600s]" * 73),
        (mosstts.render_dub, CUE.format(ENDLESS_PAUSES)),
        (mosstts.render_dub, CUE.format("[pause 600s] [pause 1s]")),
    ],
    ids=["text", "script", "book", "subtitles", "one cue"],
)
def test_too_many_pauses_are_refused(render, text):
    engine = Buzzer(catalog.TTS)
    with pytest.raises(InputError, match=r"pauses.* Remove some"):
        render(engine, Request(text, voices=(buzzing_voice(),)), write=fail)
    assert engine.requests == []


def test_a_night_of_pauses_is_written_as_it_goes():
    lengths = []
    request = Request("Sleep." + " [pause 600s]" * 60, voices=(buzzing_voice(),))
    mosstts.render(Buzzer(catalog.TTS), request, write=lambda audio: lengths.append(audio.seconds))
    assert sum(lengths) == pytest.approx(10 * 3600, abs=2)


def test_a_recording_that_would_be_used_whole_has_a_limit():
    request = Request("Yes.", voices=(recording_of(1.01),))
    with pytest.raises(InputError, match="lasts 61 minutes, and the limit is 60"):
        mosstts.render(Buzzer(catalog.TTS), request, single_take=True)
    prefix = replace(recording_of(1.01), transcript="It rained all day. " * 2500)
    with pytest.raises(InputError, match="lasts 61 minutes, and the limit is 60"):
        mosstts.render(Buzzer(catalog.TTS), Request("Yes.", prefix=prefix))


def test_a_voice_file_of_4_gb_is_neither_read_nor_written(tmp_path):
    library = VoiceLibrary(tmp_path)
    library.save(buzzing_voice(), "Sam")
    with pytest.raises(InputError, match="limit of a voice file is 250 MB"):
        library.save(recording_of(35), "Sam")
    assert library.names() == ["Sam"]
    os.truncate(library.path("Sam"), 4 * 10**9)
    with pytest.raises(InputError, match="has 4,000 MB, and the limit"):
        library.load("Sam")


def test_a_config_of_4_gb_is_not_read(tmp_path):
    path = tmp_path / "config.json"
    path.touch()
    os.truncate(path, 4 * 10**9)
    with pytest.raises(CheckpointError, match="over 100 MB"):
        Config.read(path)


def test_a_token_id_that_no_tensor_holds_is_refused(tmp_path):
    with pytest.raises(CheckpointError, match="`im_end_token_id` is too large"):
        Config({"im_end_token_id": 2**63}, tmp_path / "config.json").integer("im_end_token_id")
