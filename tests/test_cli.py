import re
import subprocess
import sys

import pytest
from support.hear import heard
from support.paths import DEMO, ROOT

from mosstts import read_audio
from mosstts.cli import main

MALE, FEMALE = (str(DEMO / "voices" / f"{name}.wav") for name in ("male", "female"))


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
    audio = read_audio("out.flac")
    assert heard(audio.samples, audio.rate) == ("hello world", voices)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: COMMAND"),
        (["say", " "], "text is empty"),
        (["say", "Hello.", "--seed", "x"], "--seed: invalid int"),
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
        "sys.exit(mosstts.cli.main(['say', 'Hello.', '--model', 'demo']))"
    )
    subprocess.run([sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {script}"], check=True)
    assert read_audio("speech.wav").seconds > 0.5
