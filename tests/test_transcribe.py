"""Timed subtitles from a recording, with a real Whisper and with a stand-in that knows where the words are."""

import pytest
import torch
from support.cases import demo_voice, pack
from support.paths import whisper_folder

import mosstts
from mosstts import Audio, InputError
from mosstts.audio import silence
from mosstts.cli import main
from mosstts.core.cues import Cue
from mosstts.core.types import TimedWords
from mosstts.listening.cueing import MAX_CUE_SECONDS

RATE = 8000


class Counter:
    """Hears each burst of a constant level as the word that the level numbers. Every `length`th ends a sentence."""

    def __init__(self, length):
        self.length = length

    def time_words(self, audio, language, on_progress):
        words = []
        for start, end in silence.sounds(audio):
            number = round(float(audio.samples[0, round((start + end) / 2 * audio.rate)]) * 1000) - 100
            words.append(Cue(start, end, f" W{number}" + ("." if (number + 1) % self.length == 0 else "")))
        return TimedWords(words, "en")


def bursts(starts):
    samples = torch.zeros(1, round((starts[-1] + 0.6) * RATE))
    for number, start in enumerate(starts):
        samples[0, round(start * RATE) : round((start + 0.4) * RATE)] = (number + 100) / 1000
    return Audio(samples, RATE)


@pytest.mark.parametrize("length", [1, 7, 1000])
def test_each_word_of_a_long_recording_is_written_once_at_its_time(length):
    starts = [3 + 0.7 * number + (100 if number >= 70 else 0) for number in range(210)]
    transcript = mosstts.transcribe(Counter(length), bursts(starts))
    assert transcript.text.replace(".", "").split() == [f"W{number}" for number in range(210)]
    for cue in transcript.cues:
        numbers = [int(word.strip("W.")) for word in cue.text.split()]
        assert (cue.start, cue.end) == pytest.approx((starts[numbers[0]], starts[numbers[-1]] + 0.4), abs=0.02)
        assert cue.end - cue.start <= MAX_CUE_SECONDS + 0.02
    if length < 1000:
        assert len(transcript.cues) == 210 // length


@pytest.mark.parametrize(("loop", "step"), [([" W1."], 0.02), ([" W0.", " W1."], 0.02), ([" Thanks."], 0)])
def test_a_loop_is_left_out_and_the_speech_after_it_is_heard_again(loop, step):
    class Looper(Counter):
        def time_words(self, audio, language, on_progress):
            words, code, _ = super().time_words(audio, language, on_progress)
            if words[0].text == " W0.":
                end = words[1].end
                words[2:] = [Cue(end + (n - 1) * step, end + n * step, text) for n, text in enumerate(loop * 9)]
            return TimedWords(words, code)

    assert mosstts.transcribe(Looper(1), bursts([0.3, 2, 4, 6])).text == "W0. W1. W2. W3."


def test_speech_after_a_loop_at_the_start_of_a_window_is_not_skipped():
    class Looper(Counter):
        def time_words(self, audio, language, on_progress):
            heard = super().time_words(audio, language, on_progress)
            return TimedWords([], "en", loop_end=3.0) if heard.words[0].text == " W0." else heard

    assert mosstts.transcribe(Looper(1), bursts([0.3, 2, 4, 6])).text == "W2. W3."


def test_the_node_names_a_wrong_language_and_a_video_without_sound():
    node = pack().NODE_CLASS_MAPPINGS["MossTTSTranscribe"]()
    assert node.VALIDATE_INPUTS("zh") is True and "not known" in node.VALIDATE_INPUTS("Elvish")
    with pytest.raises(ValueError, match="a video may have no sound"):
        node.transcribe(Counter(1), None)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (torch.zeros(1, 0), "No speech"),
        (torch.zeros(2, 90 * RATE), "No speech"),
        (torch.full((1, 9), torch.nan), "finite"),
    ],
)
def test_a_recording_without_speech_is_refused(samples, message):
    with pytest.raises(InputError, match=message):
        mosstts.transcribe(Counter(1), Audio(samples, RATE))


def test_the_command_times_real_speech(tmp_path):
    speech = silence.trimmed(demo_voice("female").audio)
    gap = torch.zeros(1, 5 * speech.rate)
    mosstts.write_audio(Audio(torch.cat([gap, speech.samples, gap], 1), speech.rate), tmp_path / "in.flac")
    arguments = ["transcribe", str(tmp_path / "in.flac"), "--listener", str(whisper_folder()), "--device", "cpu"]
    assert main([*arguments, "-o", str(tmp_path / "out.mp3")]) == 2
    assert main([*arguments, "-o", str(tmp_path / "out.srt")]) == 0
    subtitles = (tmp_path / "out.srt").read_text()
    times = [line.split(" --> ") for line in subtitles.splitlines() if "-->" in line]
    start, end = (float(time[-6:].replace(",", ".")) for time in (times[0][0], times[-1][1]))
    assert "hello world" in subtitles.lower()
    assert (start, end) == pytest.approx((5, 5 + speech.seconds), abs=0.1)
