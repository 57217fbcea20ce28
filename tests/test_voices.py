"""Checking references, and the voice library."""

import errno
import os

import pytest
import torch
from support.cases import demo_voice
from support.paths import ROOT
from support.speech import listen, said

import mosstts
from mosstts import Audio, InputError, Request, Voice, VoiceLibrary
from mosstts.audio.signal import resample
from mosstts.voices.continuation import close_last_word
from mosstts.voices.inspection import inspect

MALE, FEMALE = demo_voice("male", "Good morning, how are you today?"), demo_voice("female")
GOOD = MALE.audio.samples.repeat(1, 4)
NOISE = torch.randn(GOOD.shape, generator=torch.Generator().manual_seed(0)) * 0.08


def chords(below_db):
    """A new triad every half second, that much quieter than GOOD."""
    seconds = torch.arange(GOOD.shape[1], dtype=torch.float64) / 24000
    roots = torch.tensor([262.0, 349.0, 392.0, 330.0])[(seconds * 2).long() % 4]
    notes = sum(torch.sin(2 * torch.pi * roots * ratio * seconds) for ratio in (1, 1.25, 1.5))
    return (notes / notes.std() * GOOD.std() * 10 ** (-below_db / 20)).float()


@pytest.mark.parametrize(
    ("audio", "transcript", "note"),
    [
        (Audio(GOOD, 24000), "", None),
        (MALE.audio, "", "s of speech"),
        (Audio((GOOD * 9).clamp(-1, 1), 24000), "", "is clipped"),
        (Audio(GOOD * 0.02, 24000), "", "very quiet"),
        (Audio(GOOD * 0.5 + NOISE, 24000), "", "noise or music"),
        (Audio(GOOD + chords(below_db=22), 24000), "", "music or a hum"),
        (Audio(GOOD + chords(below_db=60), 24000), "", None),
        (Audio(GOOD + NOISE / 20, 24000), "", None),
        (Audio(torch.cat([GOOD[:, :150000], torch.zeros(1, 500000)], 1), 24000), "", "mostly silence"),
        (Audio(resample(GOOD, 24000, 8000), 8000), "", "only 8000 Hz"),
        (Audio(torch.cat([GOOD, -GOOD]), 24000), "", "cancel each other"),
        (Audio(GOOD, 24000), "Hi.", "does not fit its transcript"),
    ],
)
def test_what_makes_clones_fail_is_named(audio, transcript, note):
    voice = Voice(audio, transcript)
    assert [note in found for found in inspect(voice)[1]] == [True] * bool(note)
    assert inspect(voice, mend=False)[0] is voice


def test_a_long_reference_is_cut_at_a_pause_in_auto_and_only_named_in_a_single_take(demo):
    long = Voice(Audio(GOOD.repeat(1, 3), 24000), name="reference_audio")
    cut, _ = inspect(long)
    assert 12 <= cut.audio.seconds <= 20 and cut.audio.samples[:, -1200:].abs().max() < 0.01
    assert "up to a pause" in mosstts.render(demo, Request("Yes.", voices=(long,))).warnings[0]
    assert "Use 10 to 20 s" in mosstts.render(demo, Request("Yes.", voices=(long,)), single_take=True).report


@pytest.mark.parametrize(("seconds", "transcript"), [(1.62, "Good morning, how are"), (2.36, MALE.transcript)])
def test_a_broken_off_word_is_not_finished_by_the_continuation(demo, seconds, transcript):
    prefix = Voice(Audio(MALE.audio.samples[:, : round(seconds * 24000)], 24000), transcript)
    request = Request("Red green blue.", prefix=prefix)
    result = mosstts.render(demo, request)
    words = listen(result.audio)
    assert [word.text for word in words] == ["red", "green", "blue"] and words[0].start < 0.08
    assert "middle of a word, so a pause was added" in result.report
    assert "will finish first" in mosstts.render(demo, request, single_take=True).report


def test_a_dialogue_closes_the_last_word_of_a_reference_only_if_it_continues_it(demo):
    broken = Audio(MALE.audio.samples[:, : round(2.36 * 24000)], 24000)
    for transcript in (MALE.transcript, ""):
        result = mosstts.render(demo, Request("[S1]Red green.", "dialogue", (Voice(broken, transcript),)))
        assert ("middle of a word" in result.report) == bool(transcript)
        assert listen(result.audio)[0].start < 0.08


@pytest.mark.parametrize("samples", [GOOD, GOOD + NOISE / 8, GOOD[:, :-6000]], ids=["pause", "noise", "trimmed"])
def test_a_recording_whose_last_word_is_whole_is_continued_as_it_is(samples):
    voice = Voice(Audio(samples, 24000))
    assert close_last_word(voice) == (voice, [])


def test_a_reference_of_ten_hours_is_examined_only_at_its_start():
    endless = torch.tensor([[0.1]]).expand(1, 1000 * 3600 * 8000)  # no memory would hold a copy of it
    voice, warnings = inspect(Voice(Audio(endless, 8000)))
    assert voice.audio.seconds <= 20 and "10 minutes or more" in warnings[0]


def test_a_saved_voice_comes_back_whole_under_any_spelling(tmp_path, demo):
    library = VoiceLibrary(tmp_path / "我的 voices")
    assert library.save(MALE, " Zoë  O'Neil ") == [] == library.save(MALE, "zoë o'neil")
    voice = library.load("ZOE\u0308 O’NEIL")
    assert library.names() == ["Zoë O'Neil"] and voice.transcript == MALE.transcript
    assert torch.equal(voice.audio.samples, MALE.audio.samples)
    assert listen(mosstts.render(demo, Request("Yes.", voices=(voice,))).audio)[0].voice == "male"


def test_saving_never_loses_a_voice(tmp_path, monkeypatch):
    library = VoiceLibrary(tmp_path)
    library.save(MALE, "Sam")
    assert "Sam (earlier 1)" in library.save(FEMALE, "sam")[0]
    lengths = {name: library.load(name).audio.seconds for name in library.names()}
    assert lengths == {"Sam": FEMALE.audio.seconds, "Sam (earlier 1)": MALE.audio.seconds}

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        library.save(MALE, "Sam")
    assert {path.stem: mosstts.read_voice(path).audio.seconds for path in tmp_path.glob("[!.]*")} == lengths


@pytest.mark.parametrize("name", ["", "../up", "a/b", "a\\b", "C:x", "NUL", "con.txt", "dot.", "x" * 61])
def test_a_name_is_never_a_path(tmp_path, name):
    with pytest.raises(InputError, match="cannot name a file"):
        VoiceLibrary(tmp_path / "voices").save(MALE, name)
    with pytest.raises(InputError, match="library has no"):
        VoiceLibrary(tmp_path / "voices").load(name)


def test_a_file_of_format_1_opens_and_a_damaged_or_later_one_is_refused(tmp_path):
    sample = ROOT / "tests/data/formats/voice-v1.mossvoice"
    voice, data = mosstts.read_voice(sample), sample.read_bytes()
    assert (said(voice.audio), voice.transcript, voice.audio.rate) == (["yes"], "Yes. 是。", 24000)
    for changed, message in [
        (b"", "damaged"),
        (data[:-40], "damaged"),
        (data[:-400] + b"\1" * 400, "damaged"),
        (data.replace(b'"version":"1"', b'"version":"2"'), "newer than this release"),
    ]:
        (tmp_path / "x.mossvoice").write_bytes(changed)
        with pytest.raises(InputError, match=message):
            VoiceLibrary(tmp_path).load("x")
