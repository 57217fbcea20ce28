"""Finished files: presets as measured after the encoder, tags, covers, tracks, and a disk that fills."""

import io
import json
import shutil
from pathlib import Path

import av
import pytest
import torch
from PIL import Image
from support import shop
from support.books import picture, write_novel
from support.buzzer import Buzzer, buzzing_voice
from support.cases import demo_voice
from support.disk import disk_with_room_for
from support.paths import DEMO, ROOT
from support.speech import listen

import mosstts
from mosstts import Audio, InputError, Request, read_audio
from mosstts.audio.delivery import FILE_FORMATS, Delivery
from mosstts.audio.saving import Saved, Saver
from mosstts.audio.signal import conform, pad
from mosstts.cli import main
from mosstts.documents.subtitles import read_subtitles
from mosstts.engine import catalog
from mosstts.rendering.receipts import Receipt

MALE, FEMALE = (str(DEMO / "voices" / f"{name}.wav") for name in ("male", "female"))
ON_DEMO = ["--model", "demo", "--device", "cpu"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(audio, name, **settings):
    with Saver(Path(name), Delivery(**settings)) as saver:
        saver.write(audio)
    return saver.saved


def is_mostly(cover, colour):
    return Image.open(io.BytesIO(cover)).getpixel((32, 32)) == pytest.approx(colour, abs=8)


def hard_recording(kind):
    speech = demo_voice("male").audio
    samples = speech.samples.clone()
    if kind == "faint, with long ends":
        return pad(Audio(samples / 100, speech.rate), 2, 6)
    if kind == "clicks and hiss":
        samples = samples / 8 + 0.0005 * torch.randn(samples.shape, generator=torch.Generator().manual_seed(0))
        samples[:, speech.rate :: speech.rate // 2] = 1
        return Audio(samples, speech.rate)
    return conform(Audio((30 * samples).clamp(-1, 1), speech.rate), 48000, 2)


@pytest.mark.parametrize("kind", ["faint, with long ends", "clicks and hiss", "clipped stereo"])
@pytest.mark.parametrize("preset", ["audiobook", "podcast"])
def test_a_preset_holds_on_the_encoded_file(preset, kind):
    assert save(hard_recording(kind), "out.mp3", preset=preset).warnings == ()
    getattr(shop, f"assert_{preset}")(Path("out.mp3"))


def test_silence_is_refused_by_a_preset_and_leaves_no_file():
    with pytest.raises(InputError, match=r"out\.mp3 would be silent"):
        save(Audio(torch.zeros(1, 24000), 24000), "out.mp3", preset="podcast")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("settings", "rate", "bitrate"),
    [({}, 24000, 96), ({"bitrate": 320}, 44100, 320), ({"sample_rate": 16000}, 16000, 96)],
)
def test_an_mp3_has_the_bitrate_and_the_rate_that_were_asked(settings, rate, bitrate):
    save(demo_voice("male").audio, "out.mp3", **settings)
    file = shop.inspect(Path("out.mp3"))
    assert (file.rate, file.bitrates) == (rate, {bitrate})


@pytest.mark.parametrize("name", FILE_FORMATS)
def test_every_format_has_its_tags_and_all_but_wav_a_cover(name):
    cover = picture("blue", "JPEG")
    save(buzzing_voice(1).audio, f"out.{name}", title="Grüße; 你好=\0", author="Anonymous", cover=cover)
    file = shop.inspect(Path(f"out.{name}"))
    assert (file.tags["title"], file.tags["artist"]) == ("Grüße; 你好=", "Anonymous")
    assert file.cover == (None if name == "wav" else cover)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cover", "novel.epub"], "--cover: novel.epub is not a picture"),
        (["--cover", "cut.png"], "--cover: cut.png is not a picture, or is damaged"),
        (["--cover", "gone.png"], "gone.png"),
        (["--preset", "acx"], "Choose one of none, audiobook, podcast"),
        (["--bitrate", "192", "--sample-rate", "24000"], "--sample-rate is too low for 192 kb/s"),
        (["--retake", "abc=0"], "names a take that does not exist"),
    ],
)
def test_a_bad_setting_is_refused_before_any_download(flags, message, capsys):
    write_novel(Path("novel.epub"))
    Path("cut.png").write_bytes(picture("red")[:60])
    assert main(["book", "novel.epub", "--model", "nano", "--device", "cpu", *flags]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1] and not list(Path().glob("novel/*"))


def test_an_epub_is_planned_read_in_two_voices_retaken_and_saved_for_a_shop(capsys):
    write_novel(Path("novel.epub"))
    command = ["book", "novel.epub", *ON_DEMO, "--voice", MALE, "--quote-voice", FEMALE, "--preset", "audiobook"]

    def takes(*flags):
        assert main([*command, "--chapters", "1-2", "--takes", "takes.json", *flags]) == 0
        return json.loads(Path("takes.json").read_text("utf-8"))

    ids = [take["id"] for take in takes("--plan")]
    assert not Path("novel").exists() and [take["id"] for take in takes()] == ids
    capsys.readouterr()
    listed = takes("--retake", f"{ids[1]}=2", "--retake", f"{ids[5]}=2")
    assert [take["take"] for take in listed] == [1, 2, 1, 1, 1, 2]
    assert "Takes: 6, with 0 retries; 4 from an earlier run" in capsys.readouterr().err

    for number, (title, voices) in enumerate([("One", "m" * 7 + "f" * 5), ("Two", "m" * 6 + "f" * 2)], 1):
        path = Path(f"novel/00{number} {title}.mp3")
        file = shop.assert_audiobook(path)
        tags = {"title": title, "album": "Grüße 你好", "artist": "Anonymous", "track": str(number)}
        assert file.tags.items() >= tags.items() and is_mostly(file.cover, (255, 0, 0))
        words = listen(read_audio(path))
        assert "".join(word.voice[0] for word in words) == voices
        cues = read_subtitles(path.with_suffix(".srt").read_text("utf-8"))
        first_take = next(take for take in listed if take["chapter"] == number)
        assert [cues[0].start, first_take["start"]] == pytest.approx([words[0].start] * 2, abs=0.1)


def test_a_script_ends_as_a_podcast_and_named_tracks_that_add_up_to_it():
    Path("play.txt").write_text("Ann: Good morning.\nBob/2: Hello world.\n小明: Thank you.\nAnn: Yes.", "utf-8")
    cast = ["--cast", f"Ann={FEMALE}", "--cast", f"Bob/2={MALE}", "--cast", f"小明={MALE}"]
    assert main(["script", "play.txt", *ON_DEMO, *cast, "--preset", "podcast", "--tracks", "tracks"]) == 0
    mix = shop.assert_podcast(Path("script.mp3")).samples
    paths = sorted(Path("tracks").iterdir())
    assert [path.name for path in paths] == ["001 Ann.mp3", "002 Bob 2.mp3", "003 小明.mp3"]
    tracks = list(map(shop.inspect, paths))
    assert [track.tags["title"] for track in tracks] == ["Ann", "Bob/2", "小明"]
    assert (sum(track.samples for track in tracks) - mix).std() < 0.05 * mix.std()


def write_book(file, target, engine=None, **options):
    engine = engine or Buzzer(catalog.TTS)
    return mosstts.write_book(engine, Request("", voices=(buzzing_voice(),)), file, target, **options)


def test_an_m4b_has_marks_tags_and_subtitles_in_the_time_of_the_whole():
    Path("blue.png").write_bytes(picture("blue"))
    write_book(write_novel(Path("novel.epub")), "novel.m4b", preset="audiobook", title="Mine", cover="blue.png")
    file = shop.inspect(Path("novel.m4b"))
    assert (file.tags["title"], file.tags["artist"]) == ("Mine", "Anonymous") and is_mostly(file.cover, (0, 0, 255))
    with av.open("novel.m4b") as container:
        starts = {mark["metadata"]["title"]: float(mark["start"] * mark["time_base"]) for mark in container.chapters()}
    cues = {cue.text: cue.start for cue in read_subtitles(Path("novel.srt").read_text("utf-8"))}
    assert len(starts) == 3 and [cues[title] - starts[title] for title in ("One", "Two")] == pytest.approx(
        [0.75, 0.75], abs=0.05
    )


def test_a_books_own_cover_that_is_no_picture_is_left_out_with_a_warning():
    result = write_book(write_novel(Path("novel.epub"), cover=b"<html>"), "out")
    assert "own cover cannot be read" in result.report and shop.inspect(Path("out/001 One.mp3")).cover is None


@pytest.mark.parametrize("preset", ["none", "audiobook"])
def test_a_full_disk_keeps_the_finished_chapters_and_every_take(preset):
    long_chapter = "\n\n".join(f"It rained for {number} days." for number in range(20))
    Path("book.md").write_text(f"# One\n\nYes.\n\n# Two\n\n{long_chapter}")
    first, second = Buzzer(catalog.TTS), Buzzer(catalog.TTS)
    with disk_with_room_for(200_000), pytest.raises(InputError, match=r"002 Two\.mp3.* stored takes are kept"):
        write_book("book.md", "out", first, preset=preset, resume="takes")
    assert sorted(path.name for path in Path("out").iterdir()) == ["001 One.mp3", "001 One.srt"]
    stored = len(list(Path("takes").glob("*.segment")))
    write_book("book.md", "out", second, preset=preset, resume="takes")
    assert stored > 2 and len(second.requests) == 23 - stored and Path("out/002 Two.mp3").exists()


def test_only_the_chapters_that_would_change_are_encoded_again():
    Path("book.md").write_text("# One\n\nYes.\n\n# Two\n\nNo.")
    lengths = {}  # each new seed gets another length
    engine = Buzzer(catalog.TTS, seconds=lambda request: lengths.setdefault(request.seed, 0.5 + len(lengths) / 12.5))

    def encoded(**options):
        reports = []
        result = write_book("book.md", "out", engine, resume="takes", on_progress=reports.append, **options)
        return sorted({each.subject[:3] for each in reports if each.stage == "saving"}), result

    _, first = encoded(preset="audiobook")
    names, again = encoded(preset="audiobook")
    assert (names, again.takes) == ([], first.takes)
    choice = {first.segments[3].id: 2}
    assert encoded(preset="audiobook", retakes=choice)[0] == ["002"]
    assert encoded(retakes=choice)[0] == encoded(retakes=choice, author="Anonymous")[0] == ["001", "002"]
    Path("out/001 One.mp3").write_bytes(b"damaged")
    assert encoded(retakes=choice, author="Anonymous")[0] == ["001"]


def test_files_under_a_chapters_earlier_number_are_named_and_kept():
    def warnings(text, **options):
        Path("book.md").write_text(text)
        return [each for each in write_book("book.md", "out", Buzzer(catalog.TTS), **options).warnings if "out" in each]

    text = "# Fog\n\nYes.\n\n# Sun\n\nNo."
    assert warnings(text) == warnings(text, chapters="2") == []
    Path("out/sample.mp3").touch()
    (warning,) = warnings(f"# Rain\n\nWell.\n\n{text}")
    assert "out also holds 001 Fog.mp3, 002 Sun.mp3, perhaps" in warning and Path("out/001 Fog.mp3").exists()


def test_the_track_of_a_character_who_is_gone_is_named(capsys):
    for script, is_named in (("Ann: Yes.\nBob: No.", False), ("Ann: Yes.\nEve: No.", True)):
        Path("show.txt").write_text(script)
        assert main(["script", "show.txt", *ON_DEMO, "--tracks", ".", "-o", "101.wav"]) == 0
        report = capsys.readouterr().err
        assert ("also holds" in report) == ("also holds 002 Bob.wav, perhaps" in report) == is_named


def test_a_retake_in_a_chapter_that_is_not_chosen_is_not_gone():
    text = "# Fog\n\nYes.\n\n# Sun\n\nNo."
    Path("book.md").write_text(text)
    options = {"engine": Buzzer(catalog.TTS), "plan_only": True}
    retakes = {segment.id: 2 for segment in write_book("book.md", "out", **options).segments} | {"0123456789": 2}
    Path("book.md").write_text(f"# Rain\n\n[speed 9] Well.\n\n{text}")
    result = write_book("book.md", "out", chapters="2", retakes=retakes, **options)
    assert "no segment has the id 0123456789, so" in result.report


def test_a_plan_lists_nothing_empty_as_left_out():
    Path("book.md").write_text("# Fog\n\nYes.\n\n# Sun\n\nNo.")
    assert write_book("book.md", "out", Buzzer(catalog.TTS), plan_only=True).left_out == ()


def test_a_file_is_refused_as_a_books_folder():
    Path("book.md").write_text("Yes.")
    with pytest.raises(InputError, match="is a file, but a folder is needed"):
        write_book("book.md", "book.md", Buzzer(catalog.TTS))


def test_a_receipt_of_format_1_opens():
    Path("chapter.mp3").write_bytes(b"audio")
    receipt = Receipt(Path(), Path("chapter.mp3"))
    shutil.copyfile(ROOT / "tests/data/formats/chapter-v1.receipt", receipt.path)
    assert receipt.find("0" * 64) == Saved(8.5, 0.75, "RMS -20.0 dB, peak -4.0 dB") and receipt.find("1" * 64) is None
