import math
import subprocess
import sys

import pytest
import torch
from support.cases import assert_close, demo_voice
from support.hear import heard

from mosstts import Audio, InputError, read_audio, write_audio
from mosstts.audio.loudness import loudness
from mosstts.audio.signal import resample

RATES = [(8000, 24000), (22050, 24000), (44100, 24000), (96000, 24000), (44100, 48000)]
WITH_TORCHAUDIO = f"""
import torch, torchaudio
samples = torch.load("samples.pt").double()
torch.save([torchaudio.functional.resample(samples, *rates).float() for rates in {RATES}], "resampled.pt")
"""


def tone(seconds, rate):
    """BS.1770 defines a full-scale sine of 997 Hz in one channel as -3.01 LUFS. This one is 20 dB lower."""
    return 0.1 * torch.sin(torch.arange(round(seconds * rate)) * (2 * math.pi * 997 / rate))[None]


@pytest.mark.parametrize("channels", [1, 2, 5, 8])
@pytest.mark.parametrize(("seconds", "rate"), [(0.05, 48000), (0.4, 44100), (0.46, 24000), (0.57, 22050), (2, 48000)])
def test_loudness_of_the_standards_tone_at_any_length_and_channel_count(seconds, rate, channels):
    expected = -23.01 + 10 * math.log10(channels)
    assert loudness(tone(seconds, rate).expand(channels, -1), rate) == pytest.approx(expected, abs=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [0, 1, 100, 24000])
def test_silence_has_no_loudness(length):
    assert loudness(torch.zeros(2, length), 24000) == -math.inf


def test_loudness_at_a_rate_too_low_for_the_meters_filter():
    assert loudness(tone(2, 3000), 3000) == pytest.approx(-23, abs=2)


def test_a_missing_meter_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyloudnorm", None)
    with pytest.raises(InputError, match="pip install pyloudnorm"):
        loudness(tone(1, 8000), 8000)


def test_resampling_equals_the_official_processors(comfyui, tmp_path):
    """In ComfyUI's environment, because torchaudio needs a torch build of its own."""
    samples = torch.rand(2, 12345, generator=torch.Generator().manual_seed(0)) - 0.5
    torch.save(samples, tmp_path / "samples.pt")
    run = subprocess.run([comfyui.python, "-c", WITH_TORCHAUDIO], cwd=tmp_path, capture_output=True, text=True)
    if "No module named 'torchaudio'" in run.stderr:
        pytest.skip("this ComfyUI has no torchaudio")
    assert run.returncode == 0, run.stderr
    for rates, expected in zip(RATES, torch.load(tmp_path / "resampled.pt"), strict=True):
        assert_close(resample(samples, *rates), expected, 1e-6)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("suffix", [".wav", ".FLAC", ".mp3", ".opus"])
def test_a_written_file_reads_back(tmp_path, suffix, channels):
    path = tmp_path / f"语音 take{suffix}"
    write_audio(Audio(demo_voice("female").audio.samples.expand(channels, -1), 24000), path)
    audio = read_audio(path)
    assert len(audio.samples) == channels
    assert heard(audio.samples, audio.rate)[0] == "hello world this is a test"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "message"), [(None, "cannot be read"), (b"", "holds no audio"), (b"words", "holds no audio")]
)
def test_a_file_without_audio_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "voice.wav").write_bytes(content)
    with pytest.raises(InputError, match=f"voice.wav {message}"):
        read_audio(tmp_path / "voice.wav")
