"""No output replaces an input, another writer's work, or a good file with a broken one."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support.cases import demo_voice
from support.disk import disk_with_room_for
from support.folders import copy
from support.paths import DEMO, ROOT

from mosstts import Audio, InputError, Voice, VoiceLibrary, read_audio, write_audio
from mosstts.audio.files import FORMATS, AudioWriter
from mosstts.cli import main
from mosstts.core.cues import Cue

NOISE = Audio(torch.randn(1, 72000, generator=torch.Generator().manual_seed(0)) / 5, 24000)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "book book.md --voice me.m4b -o me.m4b",
        "book book.md --voice|out/001 Yes.wav|--format wav -o out",
        "script play.txt --cast|Ann=out/001 Yes.wav|-o same.wav",
        "script play.txt --cast|Yes = out/001 Yes.wav|--tracks out",
        "say Yes. --pronunciations words.txt --subtitles words.txt",
        "say Yes. --prefix me.m4b --prefix-text Yes. -o out/../me.m4b",
        "say Yes. --voice Ann --subtitles voices/Ann.mossvoice",
        "say Yes. --codec codec --subtitles codec/config.json",
        "say Yes. --subtitles speech.wav",
    ],
)
def test_no_output_replaces_an_input_or_another_output(command, capsys):
    Path("out").mkdir()
    voice = demo_voice("male")
    write_audio(voice.audio, "me.m4b")
    write_audio(voice.audio, "out/001 Yes.wav")
    os.link("out/001 Yes.wav", "same.wav")
    VoiceLibrary.default().save(voice, "Ann")
    copy(DEMO / "codec", Path("codec"))
    Path("book.md").write_text("# Yes\n\nNo.\n\n# Stop\n\nNo.")
    Path("play.txt").write_text("Yes: Hello.\nYes: No.")
    Path("words.txt").write_text("Bob = world")
    before = contents()
    parts = command.split("|")  # the middle one has a blank in it
    arguments = [*parts[0].split(), *parts[1:2], *"".join(parts[2:]).split()]
    assert main([*arguments, "--model", "demo", "--no-resume"]) == 2
    assert "would be lost" in capsys.readouterr().err
    assert contents() == before


def test_an_earlier_output_is_replaced_and_nothing_stays_protected():
    shutil.copyfile(DEMO / "voices" / "male.wav", "me.wav")
    for name in ("speech.wav", "speech.srt"):
        Path(name).write_text("earlier")
    assert main(["say", "Yes.", "--voice", "me.wav", "--subtitles", "speech.srt", "--model", "demo"]) == 0
    assert "Yes." in Path("speech.srt").read_text()
    write_audio(NOISE, "me.wav")
    assert read_audio("me.wav").seconds == NOISE.seconds


def test_two_writers_of_one_output_each_write_their_own_audio():
    with AudioWriter("out.wav") as first:
        first.write(NOISE)
        write_audio(Audio(torch.zeros(1, 24000), 24000), "out.wav")
        assert read_audio("out.wav").seconds == 1
        first.write(NOISE)
    assert torch.allclose(read_audio("out.wav").samples, NOISE.samples.repeat(1, 2), atol=1e-4)
    assert list(contents()) == [Path("out.wav")]


def test_what_a_killed_writer_left_is_removed_by_the_next():
    Path("mine.part").touch()
    script = (
        f"import os, pathlib, sys; sys.path.append({str(ROOT)!r})\n"
        "from mosstts.core.storage import replacing\n"
        "with replacing(pathlib.Path('out.wav')): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(contents()) == 2
    write_audio(NOISE, "out.wav")
    assert sorted(contents()) == [Path("mine.part"), Path("out.wav")]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_disk_that_fills_at_any_moment_keeps_the_old_file(suffix, capsys):
    path = Path(f"out{suffix}")

    def write():
        with AudioWriter(path) as writer:
            writer.write(NOISE)
            if suffix == ".m4b":
                writer.set_chapters([Cue(0, 1, "One"), Cue(1, 3, "Two")])

    write()
    size = path.stat().st_size
    path.write_bytes(b"old")
    for room in (0, size // 2, size - 1):
        with disk_with_room_for(room), pytest.raises(InputError, match=r"cannot be written .* free space"):
            write()
        assert contents() == {path: b"old"}
    assert capsys.readouterr().err == ""


def test_writers_of_one_voice_keep_all_their_voices():
    def save_ten(writer):
        for number in range(10):
            VoiceLibrary(Path("voices")).save(Voice(Audio(NOISE.samples[:, :2400], 24000), f"{writer}.{number}"), "Sam")

    # The lock is the system's, which treats threads and processes alike.
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(save_ten, range(3)))
    library = VoiceLibrary(Path("voices"))
    assert len({library.load(name).transcript for name in library.names()}) == 30
