import io
import re
import signal
import subprocess
import sys
from pathlib import Path

import av
import pytest
from support.books import paragraph, run, word_files, write_zip
from support.documents import srt, write_epub, write_video
from support.folders import copy, edit_config
from support.hear import heard
from support.paths import DEMO, ROOT
from support.pdfs import column, pdf_bytes
from support.speech import listen
from support.speech_server import SpeechServer

from mosstts import Progress, read_audio
from mosstts.cli import main
from mosstts.cli.commands.status import StatusLine
from mosstts.documents.subtitles import read_subtitles

MALE, FEMALE = (str(DEMO / "voices" / f"{name}.wav") for name in ("male", "female"))


def words_in(path):
    audio = read_audio(path)
    return heard(audio.samples, audio.rate)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "voices"),
    [
        (["Hello world.", "--voice", MALE], ["male", "male"]),
        (["Hello world.", "--instruction", "A woman.", "--seed", "3", "--temperature", "1"], ["female", "female"]),
        (["[S1] Hello. [S2] World.", "--voice", FEMALE, "--voice", MALE], ["female", "male"]),
    ],
)
def test_say(arguments, voices):
    assert main(["say", *arguments, "--model", "demo", "-o", "out.flac"]) == 0
    assert words_in("out.flac") == ("hello world", voices)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: COMMAND"),
        (["say", str(ROOT / "README.md")], "Write --file"),
        (["say", " "], "text is empty"),
        (["say", "Hello.", "--seed", "x"], "--seed: invalid int"),
        (["say", "Hello.", "--model", "demo", "--top-p", "2"], "--top-p is 2"),
        (["say", "Hello.", "--seconds", "0"], "--seconds is 0"),
        (["say", "Hello.", "--voice", "absent.wav"], "absent.wav cannot be read"),
        (["say", "Hello.", "-o", "out.txt"], "no known audio format"),
        (["say", "Hello.", "-o", "absent/out.wav"], "cannot be written"),
        (["say", "Hello.", "--model", "./absent"], "--model: there is no folder"),
        (["say", "Hello.", "--model", "demo", "--max-new-tokens", "2"], "--max-new-tokens is 2"),
        (["say", "Hello."], "OpenMOSS-Team/MOSS-TTS-(Nano-100M|Local-Transformer-v1.5) could not be downloaded"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(arguments, message, capsys, tmp_path):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert not list(tmp_path.glob("*.wav*"))


def test_the_engine_needs_neither_transformers_nor_torchaudio():
    script = (
        "import sys; import mosstts.cli; assert 'torch' not in sys.modules;"
        "sys.modules.update(dict.fromkeys(['transformers', 'torchaudio', 'comfy', 'huggingface_hub']));"
        "sys.modules.update(dict.fromkeys(['unicode_rbnf', 'pypinyin', 'markdown_it']));"
        "sys.exit(mosstts.cli.main(['say', 'Hello.', '--model', 'demo']))"
    )
    subprocess.run([sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {script}"], check=True)
    assert read_audio("speech.wav").seconds > 0.5


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "opus"])
def test_a_file_is_read_into_each_format_with_subtitles(suffix):
    Path("text.txt").write_text("Hello Bob.\r\n\r\nThank you.", "utf-16")
    Path("words.txt").write_text("Bob = world", "utf-8-sig")
    assert main(["voices", "--add", "My Voice", MALE]) == 0
    flags = ["--voice", "my voice", "--pronunciations", "words.txt", "--subtitles", "out.srt", "--model", "demo"]
    assert main(["say", "--file", "text.txt", "-o", f"out.{suffix}", *flags]) == 0
    assert words_in(f"out.{suffix}") == ("hello world thank you", ["male"] * 4)
    assert [cue.text for cue in read_subtitles(Path("out.srt").read_text())] == ["Hello Bob.", "Thank you."]


def test_script_writes_aligned_tracks():
    Path("play.txt").write_text("Ann: Yes.\nBob: No.\nAnn: Stop.")
    cast = ["--cast", f"Ann={FEMALE}", "--cast", f"bob = {MALE}"]
    assert main(["script", "play.txt", *cast, "--tracks", "tracks", "--model", "demo"]) == 0
    assert words_in("tracks/001 Ann.wav") == ("yes stop", ["female"] * 2) and words_in("tracks/002 bob.wav") == (
        "no",
        ["male"],
    )
    assert len({read_audio(path).seconds for path in Path().rglob("*.wav")}) == 1


def test_dub_over_a_video_and_never_over_its_input(capsys):
    Path("film.srt").write_text(srt((1, 2, "Yes."), (3, 4, "No.")))
    write_video(Path("film.mp4"), 5)
    arguments = ["dub", "film.srt", "--voice", MALE, "--background", "film.mp4", "--model", "demo"]
    assert main(arguments) == 0
    assert words_in("dub.wav") == ("yes no", ["male"] * 2) and read_audio("dub.wav").seconds == pytest.approx(
        5, abs=0.05
    )
    assert main([*arguments, "--subtitles", "film.srt"]) == 2 and "would be lost" in capsys.readouterr().err


def test_a_book_as_files_and_as_one_m4b(capsys):
    pages = {f"p{n}": f"<h1>{title}</h1><p>Thank you.</p>" for n, title in enumerate(["One/Two", "Three", "Four"])}
    write_epub(Path("novel.epub"), pages)
    assert main(["book", "novel.epub", "--list"]) == 0 and "2. Three" in capsys.readouterr().out
    assert main(["book", "novel.epub", "--chapters", "1,3", "--model", "demo"]) == 0
    (first, voices), (last, later_voices) = (words_in(f"novel/{name}.mp3") for name in ("001 One Two", "003 Four"))
    assert (first, last) == ("one two thank you", "four thank you") and len({*voices, *later_voices}) == 1

    assert main(["book", "novel.epub", "-o", "novel.m4b", "--model", "demo"]) == 0
    with av.open("novel.m4b") as book:
        marks = [(mark["metadata"]["title"], float(mark["start"] * mark["time_base"])) for mark in book.chapters()]
    starts = [word.start for word in listen(read_audio("novel.m4b")) if word.text in ("one", "three", "four")]
    assert marks == [
        (title, pytest.approx(at, abs=0.1)) for title, at in zip(["One/Two", "Three", "Four"], starts, strict=True)
    ]


def test_a_server_takes_the_models_place(demo):
    with SpeechServer("vllm-omni", demo) as server:
        assert main(["say", "Yes.", "--voice", MALE, "--server", server.url, "--model", "demo"]) == 0
    assert words_in("speech.wav") == ("yes", ["male"]) and server.spoken == ["Yes."]


def test_doctor_says_what_fits_and_shows_no_secret(capsys, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "s3cret")
    monkeypatch.setattr("mosstts.cli.diagnostics.machine.free_bytes", lambda _: 4.8 * 2**30)
    assert main(["doctor", "--device", "cpu"]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"\ntts +does not fit.*not downloaded", shown) and re.search(r"\nlocal-v1.5 +fits in int8", shown)
    assert "HF_TOKEN" in shown and "s3cret" not in shown


def test_doctor_names_a_kernel_setting_and_a_kernel_folder_that_cannot_work(capsys, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MOSSTTS_KERNELS", "pytorch")
    monkeypatch.setenv("MOSSTTS_KERNELS_DIR", str(tmp_path / "file" / "kernels"))
    assert main(["doctor", "--device", "cpu"]) == 0
    shown = capsys.readouterr().out
    assert "MOSSTTS_KERNELS is ignored" in shown and re.search(r"Folder for kernels: .* \(NOT A FOLDER\)", shown)


CTRL_C_IN_AN_IMPORT = """
import signal, sys
from mosstts.cli import main

class Finder:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            sys.meta_path.remove(self)
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
sys.exit(main(["doctor"]))
"""


def test_ctrl_c_while_numpy_is_imported_is_not_swallowed_by_torch():
    command = [sys.executable, "-c", CTRL_C_IN_AN_IMPORT, "numpy.linalg"]
    ended = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert (ended.returncode, ended.stderr) == (130, "mosstts: cancelled\n")


def test_ctrl_c_that_a_library_turns_into_another_error_still_cancels(capsys, monkeypatch):
    def importing(device):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None

    monkeypatch.setattr("mosstts.cli.diagnostics.machine.describe", importing)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(["doctor"]) == 130 and capsys.readouterr().err == "mosstts: cancelled\n"
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_verify_runs_a_checkpoints_code_only_with_consent(tmp_path, capsys):
    model, codec = (copy(DEMO / name, tmp_path / name) for name in ("model", "codec"))
    arguments = ["verify", str(model), "--codec", str(codec), "--variant", "sound-effect", "--device", "cpu"]
    assert main([*arguments, "--run-checkpoint-code"]) == 2 and "has no code" in capsys.readouterr().err
    for folder in (model, codec):
        (folder / "modeling_x.py").write_text("raise SystemExit('the code ran')")
        edit_config(folder, lambda config: config.update(auto_map={"AutoModel": "modeling_x.Model"}))
    assert main(arguments) == 0
    assert main([*arguments, "--run-checkpoint-code"]) == 2 and "the code ran" in capsys.readouterr().err


def test_fields_are_spelled_as_flags_and_users_words_stay(capsys):
    Path("kv_cache.md").write_text("# The url\n\nHello.\n\n# max_new_tokens\n\nYes.")
    assert main(["book", "kv_cache.md", "--model", "demo", "--format", "wav"]) == 0
    shown = capsys.readouterr().err
    assert "Read 001 The url" in shown and "Read 002 max new tokens" in shown and "Wrote kv_cache" in shown
    assert main(["say", "Yes.", "--model", "demo", "--codebooks", "2"]) == 0
    assert "Warning: --codebooks was ignored" in capsys.readouterr().err


def test_a_warning_is_printed_before_the_work_and_not_again(capsys, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    arguments = ["say", "Hello Bob.", "--model", "demo"]
    assert main(arguments) == 0
    assert capsys.readouterr().err.count("skips bob") == 1
    monkeypatch.setattr("mosstts.models.moss.engine.MossEngine.takes", interrupt)
    assert main(arguments) == 130
    assert "skips bob" in capsys.readouterr().err


def test_a_terminal_gets_a_bar_that_makes_way_for_messages(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    status = StatusLine()
    status(Progress("speaking", 1, 2, note="segment 2 of 4"))
    status.say("Done")
    *drawn, erased, message = filter(None, terminal.getvalue().split("\r"))
    assert re.fullmatch(r"\|\S{10} {10}\| Speaking: 50%, segment 2 of 4", drawn[0])
    assert erased.isspace() and message == "Done\n"


def test_a_bad_request_never_starts_the_listeners_download(hub, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    flags = ["--model=demo", "--listener=tiny", f"--output={tmp_path / 'out.wav'}"]
    assert main(["say", "...", *flags]) == 2
    assert "has no words" in capsys.readouterr().err and hub.requests == []
    assert main(["say", "Hello.", *flags]) == 2
    assert "whisper-tiny could not be downloaded" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [["--list"], ["--model", "demo", "--format", "wav"]])
def test_escape_codes_in_a_title_or_a_name_do_not_reach_the_terminal(flags, capsys):
    Path("\x1b[2Jbook.md").write_text("# Yes\x1b]0;title\x07\x9b2J\n\nHello.\n\n# No\n\nYes.", "utf-8")
    assert main(["book", "\x1b[2Jbook.md", *flags]) == 0
    shown = "".join(capsys.readouterr())
    assert "Yes" in shown and not set(shown) & set("\x1b\x07\x9b")


@pytest.mark.parametrize("name", ["play.docx", "play.pdf", "play.html"])
def test_script_reads_documents_as_load_text_does(name, capsys):
    lines = ["Ann: Hello world.", "Bob: Good morning."]
    write_zip(Path("play.docx"), word_files("".join(map(paragraph, [*lines, run("Cut this.", "<w:vanish/>")]))))
    Path("play.pdf").write_bytes(pdf_bytes([column(lines)]))
    Path("play.html").write_text(f"<p>{lines[0]}</p><p>{lines[1]}</p><p hidden>Cut this.</p>")
    assert main(["script", name, "--model", "demo", "--plan"]) == 0
    printed = capsys.readouterr()
    assert re.findall(r"(?m)^\w{10} +(\w+) .* s +(.*)", printed.out) == [tuple(line.split(": ")) for line in lines]
    assert ("hidden text: Cut this." in printed.err) == (name != "play.pdf")
