"""Speech on the timeline of subtitles."""

import pytest
import torch
from support.buzzer import Buzzer
from support.cases import demo_voice
from support.documents import srt
from support.speech import Meddled, listen, said, words_of

import mosstts
from mosstts import Audio, Request
from mosstts.audio.stretch import faster
from mosstts.engine import catalog

SIX = "One two three four five six."
FEMALE = (demo_voice("female"),)


def dub(engine, *cues, **options):
    return mosstts.render_dub(engine, Request(srt(*cues), voices=FEMALE), **options)


def tone(seconds, rate, channels=1):
    return Audio(
        0.2 * torch.sin(torch.arange(round(seconds * rate)) * (2 * torch.pi * 3000 / rate)).expand(channels, -1), rate
    )


def test_the_gap_is_used_before_any_stretching_and_the_overrun_is_reported(demo):
    result = dub(demo, (1, 1.8, SIX), (5, 6, "Yes."))
    assert said(result.audio) == [*words_of(SIX), "yes"] and result.warnings == ()
    assert f"runs {result.cues[0].end - 1.8:.2f} s over, into the gap" in result.report
    assert result.audio.seconds == 6


def test_stretching_stops_at_a_fifth_and_the_next_cue_is_still_on_time(demo):
    natural = dub(demo, (0, 9, SIX)).cues[0].end
    fitting = dub(demo, (0, 1, SIX), (natural / 1.1, 9, "Yes."))
    assert (
        fitting.cues[0].end < fitting.cues[1].start and fitting.warnings == () and "times its speed" in fitting.report
    )

    crowded = dub(demo, (0, 0.8, SIX), (1, 2, "Yes."), (4, 5, "No."))
    assert crowded.cues[0].end == pytest.approx(natural / 1.2, abs=0.01)
    assert f"{natural / 1.2 - 1:.2f} s of it into what follows" in crowded.warnings[0]
    assert listen(crowded.audio)[-1].start == pytest.approx(4, abs=0.02)


def test_stretching_keeps_the_pitch_and_the_end():
    stretched = faster(tone(1.2, 24000), 1.2)
    assert stretched.seconds == 1 and int(torch.fft.rfft(stretched.samples[0]).abs().argmax()) == pytest.approx(
        3000, abs=3
    )
    assert stretched.samples[0, -1200:-600].abs().max() > 0.15


def test_to_fill_the_model_is_asked_for_the_slots_length_within_reason(demo):
    engine = Meddled(demo, abilities=catalog.TTS.abilities)
    dub(engine, (0, 2.4, SIX), (10, 10.1, SIX), (20, 40, SIX), pace="fill")
    natural = demo.info.expected_frames(SIX)
    assert [request.frames for request in engine.requests] == [30, round(natural * 0.5), round(natural * 1.5)]


def test_at_a_natural_pace_a_line_is_never_drawled_and_hurried_only_before_the_next():
    engine = Buzzer(catalog.TTS)
    natural = catalog.TTS.expected_frames(SIX)
    tight = natural / 12.5 / 1.1
    times = [(0, 9), (10, 10.1), (20, 20 + tight), (20 + tight, 20.5 + tight), (20.5 + tight, 40)]
    dub(engine, *((start, end, SIX.replace("six", f"si{'vwxyz'[n]}")) for n, (start, end) in enumerate(times)))
    hurried = [round(natural / 1.1), round(natural / 1.3)]
    assert [request.frames for request in engine.requests] == [None, None, *hurried, None]


def test_the_background_stays_down_to_the_end_of_the_cue(demo):
    audio = dub(demo, (1, 5, "Yes."), background=tone(8, 24000), duck=20).audio
    levels = [audio.samples[0, start * 24000 :][:24000].abs().max() for start in (3, 6)]
    assert levels == pytest.approx([0.02, 0.2], abs=0.001)


def test_named_speakers_get_their_cast_voices(demo):
    result = dub(demo, (0, 1, "ANN: Yes."), (2, 3, "No."), (4, 5, "ZED: Stop."), cast={"Ann": demo_voice("male")})
    assert [(word.text, word.voice) for word in listen(result.audio)] == [
        ("yes", "male"),
        ("no", "female"),
        ("stop", "female"),
    ]


def test_a_slip_in_a_cast_name_is_refused(demo):
    with pytest.raises(mosstts.InputError, match=r"0:00:02.0 has Ann, and the cast Anne"):
        dub(demo, (0, 1, "Yes."), (2, 3, "Ann: No."), cast={"Anne": demo_voice("male")})


def test_the_background_is_ducked_and_sets_the_length(demo):
    audio = dub(demo, (2, 5, SIX), background=tone(40, 44100, 2)).audio
    assert (audio.rate, audio.samples.shape) == (44100, (2, 40 * 44100)) and said(audio) == words_of(SIX)
    levels = [torch.fft.rfft(audio.samples[0, start * 44100 :][:44100])[3000].abs() / 22050 for start in (0, 3, 30)]
    assert levels == pytest.approx([0.2, 0.05, 0.2], abs=0.005)


def test_no_word_is_lost_beyond_the_background(demo):
    result = dub(demo, (3, 6, SIX), background=tone(2, 24000))
    assert said(result.audio) == words_of(SIX) and "longer than background" in result.warnings[0]


@pytest.mark.parametrize(("voices", "fallback"), [(FEMALE, "connected voice"), ((), "made up")])
def test_the_report_says_whose_voice_each_speaker_got(tmp_path, voices, fallback):
    library = mosstts.VoiceLibrary(tmp_path)
    library.save(demo_voice("male"), "Anna")
    subtitles = srt((0, 1, "Anna: Yes."), (2, 3, "Bob: No."), (4, 5, "ZED: Stop."), (6, 7, "Hello."))
    cast = {"Bob": demo_voice("male")}
    result = mosstts.render_dub(Buzzer(catalog.DEMO), Request(subtitles, voices=voices), cast, library)
    assert result.summary.splitlines()[0] == (
        f"Speakers: Anna (library), Bob (cast), ZED ({fallback}), cues without a name ({fallback})"
    )


def test_cues_that_overlap_in_the_file_sound_together_at_their_own_speed():
    engine = Buzzer(catalog.DEMO, seconds=lambda request: 2.4)
    result = dub(engine, (0, 2, SIX), (1, 4, f"BOB: {SIX}"), (9, 12, SIX))
    assert [cue.end - cue.start for cue in result.cues] == pytest.approx([2.4] * 3, abs=0.01)
    assert result.warnings == ()
