"""Reading a file's sound as a player plays it."""

import io
import wave

import pytest
import torch
from support.buzzer import buzz
from support.fuzzing import ROUNDS_FACTOR, damaged_bytes, damaged_text, fuzz
from support.paths import ROOT
from support.speech import listen, said

from mosstts import Audio, InputError, read_audio, write_audio
from mosstts.audio import reading
from mosstts.audio.reading import Soundtrack
from mosstts.audio.silence import MAX_SEARCH_SECONDS
from mosstts.cli.commands.opening import open_voice

FILES = ROOT / "tests" / "data" / "soundtracks"


def encoded(audio, path):
    write_audio(audio, path)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "word", "start"), [("late-sound.mkv", "hello", 1.5), ("gap-in-sound.mkv", "test", 2.2)]
)
def test_sound_stays_where_the_picture_has_it(name, word, start):
    starts = {each.text: each.start for each in listen(read_audio(FILES / name))}
    assert starts[word] == pytest.approx(start, abs=0.08)


def test_the_default_track_is_read():
    assert {word.voice for word in listen(read_audio(FILES / "second-track-default.mkv"))} == {"female"}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("joined.mp3", "hello world this is a test hello world this is a test"),
        ("padded.mp3", "hello world this is a test"),
    ],
)
def test_bytes_that_are_no_audio_are_skipped(name, words):
    soundtrack = Soundtrack(FILES / name)
    assert " ".join(said(soundtrack.read())) == words and soundtrack.warnings == []


def test_joined_files_may_differ_in_rate_and_channels(tmp_path):
    stereo = Audio(buzz(2, 44100).samples.expand(2, -1), 44100)
    data = encoded(buzz(1, 32000), tmp_path / "a.mp3") + encoded(stereo, tmp_path / "b.mp3")
    audio = Soundtrack(io.BytesIO(data)).read()
    assert audio.seconds == pytest.approx(3, abs=0.15) and audio.samples[:, -audio.rate :].std() > 0.1


def test_damage_leaves_a_gap_and_a_warning(tmp_path):
    data = bytearray(encoded(buzz(10, 24000), tmp_path / "a.m4a"))
    data[len(data) // 3 : len(data) // 2] = b"\x01" * (len(data) // 2 - len(data) // 3)
    soundtrack = Soundtrack(io.BytesIO(data))
    audio = soundtrack.read()
    assert audio.seconds == pytest.approx(10, abs=0.1) and audio.samples[0, 9 * 24000 :].std() > 0.1
    assert "is damaged from 0:00:03" in soundtrack.warnings[0]


def test_only_the_start_of_a_long_reference_is_read_and_too_long_a_file_is_refused(tmp_path, monkeypatch):
    with wave.open(str(tmp_path / "long.wav"), "wb") as file:
        file.setparams((1, 1, 1000, 0, "NONE", ""))
        file.writeframes(bytes(3_600_000))
    monkeypatch.setattr(reading, "MAX_SECONDS", 1800)
    assert open_voice(str(tmp_path / "long.wav")).audio.seconds == MAX_SEARCH_SECONDS
    with pytest.raises(InputError, match="is longer than"):
        read_audio(tmp_path / "long.wav")


def test_a_playlist_cannot_have_other_files_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(buzz(1), "private.wav")
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(InputError, match="holds no audio"):
        read_audio("list.wav")


def test_an_empty_file_is_refused_without_a_traceback(tmp_path, capfd):
    for suffix in (".mp3", ".wav", ".flac", ".m4a", ".ogg"):
        (tmp_path / f"a{suffix}").touch()
        with pytest.raises(InputError, match="holds no audio"):
            read_audio(tmp_path / f"a{suffix}")
    assert capfd.readouterr().err == ""


def test_damaged_files_are_read_or_refused(tmp_path, capfd):
    samples = [path.read_bytes() for path in sorted(FILES.iterdir())]
    samples += [encoded(buzz(0.2), tmp_path / f"a{suffix}") for suffix in (".wav", ".flac", ".m4a", ".opus")]

    def attempt(chance):
        data = damaged_text(chance.choice(samples), [b"\0", b"\xff", b"\x7f", b"\x01"], chance)
        data = damaged_bytes(data, chance, reach=chance.choice([60, 1000]))
        (tmp_path / "damaged").write_bytes(data)
        assert Soundtrack(tmp_path / "damaged").read(30).samples.dtype == torch.float32

    assert 0 < fuzz("sound", 150, attempt) < 150 * ROUNDS_FACTOR
    assert capfd.readouterr().err == ""
