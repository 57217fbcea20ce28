"""Convert Voice: where a recording is cut, and how the pieces are put back."""

from dataclasses import replace

import pytest
import torch
from support.buzzer import Buzzer, buzzing_voice

import mosstts
from mosstts import Audio, GenerationError, InputError, Progress, cli, convert_voice
from mosstts.audio.signal import conform
from mosstts.cli.commands import opening
from mosstts.engine import catalog
from mosstts.rendering import conversion

RATE = 24000
VOICE = buzzing_voice()


class Inverter(Buzzer):
    """Gives each piece back upside down. Like the real models it adds `noise`, fades in, and misses the length."""

    sample_rate = RATE

    def __init__(self, info=catalog.CHATTERBOX, extra_seconds=0.0, noise=0.0):
        super().__init__(info)
        self.extra = round(extra_seconds * RATE)
        self.noise = noise
        self.pieces, self.made, self.voices = [], [], []

    def convert(self, pieces, voice, seed, on_progress):
        self.voices.append(voice)
        for piece in pieces:
            on_progress(Progress("decoding", 0, 1))
            samples = self.noise - conform(piece, RATE, 1).samples
            samples[:, :480] = 0
            self.pieces.append(piece)
            self.made.append(torch.nn.functional.pad(samples, (0, self.extra)))
            yield Audio(self.made[-1], RATE)


def recording(seconds, pauses=(), rate=RATE):
    """A gliding tone, so that a piece which is out of place does not match."""
    time = torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    samples = 0.3 * torch.sin(2 * torch.pi * (100 + 0.2 * time) * time)
    for start, end in pauses:
        samples *= (torch.maximum(start - time, time - end) / 0.02).clamp(0, 1)
    return Audio(samples.float()[None], rate)


def test_a_short_recording_is_one_piece_and_comes_out_as_the_model_made_it():
    engine, audio = Inverter(extra_seconds=0.04, noise=0.01), recording(19, [(0, 2), (8, 12)])
    result = convert_voice(engine, audio, VOICE)
    assert engine.pieces == [audio] and torch.equal(result.audio.samples, engine.made[0])
    assert "Pieces: 1\nModel: buzzer\nSettings: seed 0, the given voice\nLength: 19.04 s" in result.report


@pytest.mark.parametrize("extra_seconds", [-0.06, 0.06])
@pytest.mark.parametrize("pauses", [(), [(15, 15.4), (31, 31.5), (40, 43), (44, 46), (58, 58.4)]])
def test_every_sample_stays_in_its_place_and_no_join_shows(extra_seconds, pauses):
    engine, audio = Inverter(extra_seconds=extra_seconds), recording(80.123, pauses)
    result = convert_voice(engine, audio, VOICE).audio
    assert result.samples.shape == audio.samples.shape and len(engine.pieces) > 3
    assert max(piece.seconds for piece in engine.pieces) <= 20.4
    ends = round(0.1 * RATE)
    assert (result.samples + audio.samples)[:, ends:-ends].abs().max() < 1e-6
    assert result.samples[:, -ends:].diff().abs().max() <= 1.2 * audio.samples.diff().abs().max()


def test_cuts_fall_in_pauses():
    engine = Inverter()
    convert_voice(engine, recording(45, [(14, 14.4), (31, 31.4)]), VOICE)
    assert [piece.seconds for piece in engine.pieces] == pytest.approx([14.4, 17.4, 14.0], abs=0.1)


def test_long_pauses_stay_silent_and_cost_nothing():
    engine = Inverter(noise=0.1)
    result = convert_voice(engine, recording(200, [(-1, 50), (53, 56), (60, 190), (195, 201)]), VOICE).audio
    assert [round(piece.seconds) for piece in engine.pieces] == [11, 6] and result.seconds == 200
    for start, end in [(0, 49.7), (53.3, 55.7), (60.3, 189.7), (195.3, 200)]:
        assert not result.samples[:, round(start * RATE) : round(end * RATE)].any()
    assert result.samples.diff().abs().max() < 0.02


def test_a_stereo_recording_at_another_rate_keeps_its_length_and_can_be_written_as_it_comes():
    audio = recording(50.01, [(17, 17.3), (30, 34)], rate=44100)
    written = []
    result = convert_voice(Inverter(), replace(audio, samples=audio.samples.expand(2, -1)), write=written.append)
    samples = torch.cat([piece.samples for piece in written], 1)
    assert not result.audio.seconds and "the built-in voice" in result.report
    assert (samples + conform(audio, RATE, 1).samples)[:, 2400:-2400].abs().max() < 0.01


def test_progress_only_rises_and_cancel_stops_the_work():
    seen = []
    convert_voice(Inverter(), recording(45, [(14, 14.4), (31, 31.4)]), on_progress=seen.append)
    done = [each.done for each in seen]
    assert done == sorted(done) and str(seen[-1]) == "Converting: 100%, piece 3 of 3"

    def cancel(progress):
        if progress.done:
            raise KeyboardInterrupt

    engine = Inverter()
    with pytest.raises(KeyboardInterrupt):
        convert_voice(engine, recording(60), on_progress=cancel)
    assert len(engine.pieces) == 1


@pytest.mark.parametrize(
    ("name", "audio", "voice", "message"),
    [
        ("nano", recording(2), VOICE, "Nano .* cannot convert a voice. Load Chatterbox Turbo"),
        ("cosyvoice3", recording(2), None, "has no voice of its own"),
        ("chatterbox", recording(2), buzzing_voice(0.3), "too short: 0.30 s"),
        ("chatterbox", recording(0.01), VOICE, "^audio is too short"),
        ("chatterbox", Audio(torch.zeros(1, RATE), RATE), VOICE, "^audio is silent"),
        ("chatterbox", Audio(torch.full((1, RATE), torch.nan), RATE), VOICE, "^audio has samples that are not finite"),
        ("chatterbox", Audio(torch.ones(1, 1).expand(1, 3601_000 * conversion.MAX_HOURS), 1000), VOICE, "over 6 hours"),
    ],
)
def test_refused_before_any_download(name, audio, voice, message):
    engine = mosstts.load(name, device="cpu", defer_download=True)
    with pytest.raises(InputError, match=message):
        convert_voice(engine, audio, voice, on_progress=lambda progress: pytest.fail(f"it got as far as {progress}"))


def test_a_long_reference_is_cut_and_a_broken_result_is_an_error():
    engine = Inverter(catalog.COSYVOICE3)
    result = convert_voice(engine, recording(2), buzzing_voice(40, "Words that do not matter."))
    assert engine.voices[0].audio.seconds <= 20 and "longer than the 30 s" in result.warnings[0]
    with pytest.raises(GenerationError, match="no usable audio"):
        convert_voice(Inverter(noise=torch.nan), recording(2))


def test_the_command_writes_the_converted_file(tmp_path, monkeypatch, capsys):
    engine, loaded = Inverter(), {}
    monkeypatch.setattr(opening, "load", lambda name, **settings: loaded.update(settings, name=name) or engine)
    mosstts.write_audio(recording(30), tmp_path / "talk.wav")
    mosstts.VoiceLibrary.default().save(VOICE, "Ann")
    output = tmp_path / "ann.flac"
    assert cli.main(["convert", str(tmp_path / "talk.wav"), "--voice", "Ann", "-o", str(output), "--no-watermark"]) == 0
    assert (loaded["name"], loaded["watermark"], engine.voices[0].audio.seconds) == ("chatterbox", False, 6)
    assert mosstts.read_audio(output).seconds == 30 and "Pieces: 2" in capsys.readouterr().err
    assert cli.main(["convert", str(output), "-o", str(output)]) == 2
