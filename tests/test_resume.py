"""Stopped renders go on, edits stay local, and damaged data is redone."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file
from support.buzzer import Buzzer, buzzing_voice
from support.cases import demo_voice
from support.folders import copy
from support.paths import DEMO, ROOT
from support.resume_jobs import JOBS, digest_of_job
from support.speech import Meddled, said, sentences, words_of

import mosstts
from mosstts import Audio, Request, Sampling, Voice
from mosstts.cli import main
from mosstts.core.messages import Message
from mosstts.core.storage import safetensors_metadata
from mosstts.engine import catalog
from mosstts.rendering.takes.resume import ResumeStore

TEXTS = sentences(6, seed=1, words=(3, 4))
REQUEST = Request("\n\n".join(TEXTS), voices=(demo_voice("female"),))
SAMPLE_REQUEST = Request(
    "Yes.",
    voices=(Voice(Audio(torch.ones(1, 4) / 2, 24000), "No."),),
    sampling=Sampling(1.7, 0.8, 25),
    seed=7,
    verbatim=True,
)


@pytest.fixture
def render(demo, tmp_path):
    """Gives the result and the texts that had to be generated."""

    def run(request=REQUEST, change=None, model=demo, **options):
        engine = Meddled(model, change)
        result = mosstts.render(engine, request, resume=tmp_path / "resume", **options)
        return result, [request.text for request in engine.requests]

    return run


def pieces(result):
    return [result.audio.samples[0, round(cue.start * 24000) : round(cue.end * 24000)].tolist() for cue in result.cues]


def test_after_cancel_only_what_is_missing_is_redone_and_the_audio_is_the_same(demo, render):
    finished = []

    def cancel(request, take, _):
        if len(finished) == 4:
            raise KeyboardInterrupt
        finished.append(request.text)
        return take

    with pytest.raises(KeyboardInterrupt):
        render(change=cancel)
    result, generated = render()
    assert sorted(finished + generated) == sorted(TEXTS) and "4 from an earlier run" in result.report
    assert torch.equal(result.audio.samples, mosstts.render(demo, REQUEST).audio.samples)


def test_a_killed_render_resumes(tmp_path, capsys, monkeypatch):
    (tmp_path / "book.txt").write_text("\n\n".join(sentences(24)))
    arguments = ["say", "--file", str(tmp_path / "book.txt"), "--model", "demo", "--device", "cpu", "-o"]
    output, whole = tmp_path / "out.wav", tmp_path / "whole.wav"
    output.write_bytes(b"an earlier result")
    process = subprocess.Popen([sys.executable, ROOT / "mosstts" / "run", *arguments, output])
    while process.poll() is None and len(list(tmp_path.glob("resume/*.segment"))) < 4:
        time.sleep(0.01)
    process.kill()
    assert process.wait() != 0 and output.read_bytes() == b"an earlier result"

    kept = len(list(tmp_path.glob("resume/*.segment"))) - 1  # one is the made-up voice's anchor
    assert main([*arguments, str(output)]) == 0
    assert f"{kept} from an earlier run" in capsys.readouterr().err
    assert main([*arguments, str(whole), "--no-resume"]) == 0
    assert output.read_bytes() == whole.read_bytes() and not list(tmp_path.glob("*.part"))


def test_editing_a_paragraph_leaves_the_others_as_they_were(render):
    before, _ = render()
    after, generated = render(replace(REQUEST, text="\n\n".join(["Hello again.", *TEXTS[:2], "No.", *TEXTS[3:]])))
    assert generated == ["Hello again.", "No."]
    assert pieces(after)[1:3] + pieces(after)[4:] == pieces(before)[:2] + pieces(before)[3:]


def test_all_that_shapes_a_take_is_in_its_key(render, demo):
    render = partial(render, model=Buzzer(catalog.DEMO))
    render()
    assert render(loudness=-30, head_handle=1)[1] == []
    for change in ({"seed": 1}, {"voices": (demo_voice("male"),)}, {"language": "en"}, {"sampling": Sampling(1, 1, 9)}):
        assert render(replace(REQUEST, **change))[1] == TEXTS
    others = [
        mosstts.load("demo", device="cpu", **options) for options in ({"precision": "int8"}, {"kv_cache": "int8"})
    ]
    assert len({engine.fingerprint for engine in (demo, *others)}) == 3


def test_damaged_data_is_redone(render, tmp_path):
    expected, _ = render()
    paths = sorted(tmp_path.glob("resume/*"))
    data = paths[0].read_bytes()
    for path, damaged in zip(
        paths, [data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], b"", data[:200], data], strict=False
    ):
        path.write_bytes(damaged)
    result, generated = render()
    assert len(generated) == 4 and torch.equal(result.audio.samples, expected.audio.samples)


def test_the_oldest_segments_make_room_and_other_files_stay(render, tmp_path, monkeypatch):
    monkeypatch.setenv("MOSSTTS_RESUME_GB", "0.0008")
    render()
    (tmp_path / "resume" / "notes.txt").write_text("mine")
    for path in tmp_path.glob("resume/*"):
        os.utime(path, (1, 1))
    render(replace(REQUEST, seed=1))
    assert sum(path.stat().st_size for path in tmp_path.glob("resume/*.segment")) <= 800_000
    assert render(replace(REQUEST, seed=1))[1] == [] and (tmp_path / "resume" / "notes.txt").exists()


def test_a_render_that_outgrows_the_cap_keeps_its_start(render, monkeypatch):
    monkeypatch.setenv("MOSSTTS_RESUME_GB", "0.0003")
    finished = []
    result, _ = render(change=lambda request, take, _: finished.append(request.text) or take)
    assert "outgrew" in result.warnings[0]
    _, again = render()
    assert 0 < len(again) < len(TEXTS) and set(again) == set(finished[-len(again) :])


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_does_not_stop_the_render(render, monkeypatch, tmp_path, code):
    def fail(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    result, _ = render()
    assert said(result.audio) == words_of(REQUEST.text) and not list(tmp_path.glob("resume/*"))
    assert len(result.warnings) == 1 and os.strerror(code) in result.warnings[0]


def test_a_segment_of_format_1_is_found_and_opens_whole(tmp_path):
    store = ResumeStore(shutil.copytree(ROOT / "tests/data/formats/resume-v1", tmp_path / "kept"), "sample", 1e9)
    finished = store.get(SAMPLE_REQUEST)
    assert said(finished.audio) == ["yes"]
    assert (finished.fault, finished.attempts, finished.steps, finished.warnings) == (
        "was cut off",
        3,
        40,
        ("A note.",),
    )


# Computed by version 0.1.0. A change here means that users' stored takes would be made again.
RELEASED_DIGESTS = {
    "ties": "0ecda4b3b249",
    "held voice": "cd9251e2679a",
    "prefix": "f33acaefabc0",
    "design": "94a10d03cb1d",
    "dub": "63283089d54d",
}


@pytest.mark.parametrize("job", RELEASED_DIGESTS)
def test_keys_and_seeds_are_those_of_the_first_release(job, tmp_path):
    assert digest_of_job(job, catalog.find, tmp_path / "takes") == RELEASED_DIGESTS[job]


@pytest.mark.parametrize("job", ["duration", "script", "book", "book with a held voice"])
def test_takes_of_the_first_release_are_reused_where_new_ones_would_be_made_otherwise(job, tmp_path):
    """The sample has a folder for each job, which version 0.1.0 filled."""
    shutil.unpack_archive(ROOT / "tests/data/formats/resume-v1-jobs.zip", tmp_path)
    model, render, request = JOBS[job]
    engine = Buzzer(catalog.find(model))
    result = render(engine, request, resume=tmp_path / job)
    assert engine.requests == []
    results = result if isinstance(result, list) else [result]
    used = [segment.stored[1] for each in results for segment in each.segments]
    assert sorted(used) == sorted(path.stem for path in (tmp_path / job).iterdir())


@pytest.mark.parametrize("job", ["dialogue", "dialogue by turns"])
def test_a_dialogue_of_the_first_release_keeps_its_cuts_and_its_voices(job, tmp_path):
    shutil.unpack_archive(ROOT / "tests/data/formats/resume-v1-dialogues.zip", tmp_path)
    model, render, request = JOBS[job]
    engine = Buzzer(catalog.find(model))
    result = render(engine, request, resume=tmp_path / job)
    assert engine.requests == [] and len(result.cues) == 8

    render(engine, request, resume=tmp_path / job, numbers="spell")
    assert "turn number one" in " ".join(asked.text for asked in engine.requests)


def test_takes_of_other_weights_are_not_reused(tmp_path):
    folder = copy(DEMO / "model", tmp_path / "model")

    def resumed_line():
        engine = mosstts.load(folder, codec=DEMO / "codec", variant="demo", device="cpu")
        return mosstts.render(engine, Request("Yes.\n\nNo."), resume=tmp_path / "resume").summary.splitlines()[0]

    resumed_line()
    assert "2 from an earlier run" in resumed_line()
    weights = {name: tensor * 1.01 for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(weights, tmp_path / "tuned.safetensors")
    folder = copy(DEMO / "model", tmp_path / "tuned")
    (tmp_path / "tuned.safetensors").replace(folder / "model.safetensors")
    assert "0 from an earlier run" in resumed_line()


def test_stored_doubts_and_warnings_keep_their_fields_beside_the_facts_of_format_1(tmp_path):
    def add_warning(request, take, times):
        return replace(take, warnings=(Message("{seed} was ignored in {typed}.", typed="{url}"),))

    def render():
        engine = Meddled(Buzzer(catalog.TTS, seconds=lambda request: 60), add_warning)
        request = Request("It rained.\n\nAll day.", voices=(buzzing_voice(),), max_new_tokens=20)
        warnings = mosstts.render(engine, request, resume=tmp_path).warnings
        names = {"seed": "S", "max_new_tokens": "M", "url": "U"}
        return [Message.of(warning).spelled(names) for warning in warnings], engine

    made, _ = render()
    resumed, engine = render()
    assert engine.requests == [] and resumed == made
    assert "cut off by M (20)" in resumed[0] and "S was ignored in {url}." in resumed
    facts = json.loads(safetensors_metadata(next(tmp_path.glob("*.segment")).read_bytes())["facts"])
    assert list(facts) == ["peak", "rate", "fault", "attempts", "steps", "settings", "warnings"]


def test_a_warning_that_the_first_release_stored_is_not_repeated():
    stored = "MOSS-TTS (Delay 8B) was made for plain speech and cloning, not voice design: the result may be poor."
    engine = Meddled(Buzzer(catalog.TTS), lambda request, take, times: replace(take, warnings=(stored,)))
    (warning,) = mosstts.render(engine, Request("It rained.", "design", instruction="Calm.")).warnings
    assert warning == f"{stored} For voice design, choose MOSS-VoiceGenerator."


def test_takes_that_were_used_again_outlive_newer_ones(render, tmp_path, monkeypatch):
    render = partial(render, model=Buzzer(catalog.DEMO))
    for seed in (0, 1):
        render(replace(REQUEST, seed=seed))
        for path in tmp_path.glob("resume/*"):
            os.utime(path, (1, min(path.stat().st_mtime, 1000 + seed)))
    stored_bytes = sum(path.stat().st_size for path in tmp_path.glob("resume/*"))
    monkeypatch.setenv("MOSSTTS_RESUME_GB", str(1.3 * stored_bytes / 1e9))
    assert render()[1] == []
    render(replace(REQUEST, seed=2))
    assert render()[1] == []
    assert render(replace(REQUEST, seed=1))[1] != []
