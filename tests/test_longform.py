"""The auto mode: order, one voice, levels, pauses, checked takes and subtitles."""

from dataclasses import replace

import pyloudnorm
import pytest
import torch
from support.buzzer import Buzzer
from support.cases import demo_voice, job_of
from support.families import tiny
from support.speech import Meddled, listen, said, sentences, words_of

import mosstts
from mosstts import Audio, GenerationError, InputError, Request
from mosstts.audio.loudness import CEILING, loudness
from mosstts.core.types import MAX_TEXT_CHARS, Heard
from mosstts.engine import catalog
from mosstts.engine.model_info import Ability

MALE = (demo_voice("male"),)
THREE = "One two three.\n\nRed green blue yellow, thank you.\n\nHello world."


def silence(seconds):
    return torch.zeros(1, round(seconds * 24000))


def buzzer():
    """Stands in for Demo where no word needs to be heard."""
    engine = Buzzer(catalog.DEMO)
    engine.sample_rate = 24000
    return engine


def with_samples(take, *pieces, **changes):
    return replace(take, audio=Audio(torch.cat(pieces, 1), 24000), **changes)


FAULTS = {
    "is missing": lambda take: with_samples(take, silence(0), ending="empty"),
    "the model gave no audio": lambda take: with_samples(take, silence(3)),
    "was cut off": lambda take: replace(take, ending="limit"),
    "is far too short": lambda take: with_samples(take, take.audio.samples[:, : take.audio.samples.shape[1] // 3]),
    "is far too long": lambda take: with_samples(take, *[take.audio.samples] * 3),
    "got stuck on silence": lambda take: with_samples(take, take.audio.samples, silence(5), ending="limit"),
}


def test_a_long_text_comes_in_order_in_one_voice_with_a_cue_for_each_sentence(demo):
    texts = sentences(40)
    text = "\n\n".join(" ".join(texts[start : start + 10]) for start in range(0, 40, 10))
    engine = Meddled(demo)
    engine.batch_size = 2  # so that the text needs several calls of the engine
    result = mosstts.render(engine, Request(text))
    assert len(engine.requests) > 9
    words = listen(result.audio)
    assert [word.text for word in words] == words_of(text)
    assert len({word.voice for word in words}) == 1 and result.warnings == ()
    assert [cue.text for cue in result.cues] == texts
    for cue in result.cues:
        assert [w.text for w in words if cue.start - 0.05 <= w.start and w.end <= cue.end + 0.05] == words_of(cue.text)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_model_that_cannot_clone_holds_its_voice_by_continuation(demo, seed):
    engine = Meddled(demo, abilities=catalog.VOICE_GENERATOR.abilities)
    text = "\n".join(["Hello.", *sentences(8, words=(6, 9))])
    words = listen(mosstts.render(engine, Request(text, "design", instruction="Calm.", seed=seed)).audio)
    assert [word.text for word in words] == words_of(text) and len({word.voice for word in words}) == 1
    assert [request.prefix is None for request in engine.requests] == [True] + [False] * 8
    assert engine.requests[0].text != "Hello."


def test_a_long_dialogue_holds_both_voices(demo):
    turns = [(1 + n % 2, text) for n, text in enumerate(sentences(24, seed=5))]
    engine = Meddled(demo)
    result = mosstts.render(engine, Request("\n".join(f"[S{n}] {text}" for n, text in turns), "dialogue"))
    words, speakers = listen(result.audio), [n for n, text in turns for _ in words_of(text)]
    assert [word.text for word in words] == words_of(" ".join(text for _, text in turns))
    assert len(set(zip(speakers, (word.voice for word in words), strict=True))) == len({w.voice for w in words}) == 2
    assert 4 < len(engine.requests) < 15 and [cue.text for cue in result.cues] == [text for _, text in turns]


def test_a_model_that_was_not_made_for_dialogue_clones_each_turn(demo):
    engine = Meddled(demo, tasks=("speech",), abilities=Ability.CLONE)
    result = mosstts.render(engine, Request("[S1] Yes. [S2] No.", "dialogue", voices=MALE * 2))
    assert [(word.text, word.voice) for word in listen(result.audio)] == [("yes", "male"), ("no", "male")]
    assert len(result.warnings) == 1 and "each turn on its own" in result.warnings[0]


@pytest.mark.parametrize("target", [None, -30, -14])
def test_takes_14_db_apart_come_out_level_and_unclipped(demo, target):
    engine = Meddled(
        demo, lambda request, take, _: with_samples(take, take.audio.samples * 5.0 ** -("Red" in request.text))
    )
    result = mosstts.render(engine, Request(THREE, voices=MALE), loudness=target)
    for cue in result.cues:
        piece = result.audio.samples[0, round(cue.start * 24000) : round(cue.end * 24000)]
        assert pyloudnorm.Meter(24000).integrated_loudness(piece.numpy()) == pytest.approx(target or -20, abs=0.5)
    assert result.audio.samples.abs().max() <= CEILING + 1e-6


def test_a_pause_is_exact_silence_and_others_fit_the_punctuation(demo):
    result = mosstts.render(demo, Request("[pause 1s]Yes[pause 8s]no.\nOne.\n\nTwo.\n\n* * *\n\nThree. [pause 2s]"))
    edges = [0, *(time for cue in result.cues for time in (cue.start, cue.end)), result.audio.seconds]
    gaps = list(zip(edges[::2], edges[1::2], strict=True))
    assert [end - start for start, end in gaps] == pytest.approx([1, 8, 0.45, 0.7, 1.5, 2])
    assert all(not result.audio.samples[0, max(0, round(a * 24000) - 1) : round(b * 24000) + 1].any() for a, b in gaps)
    assert said(result.audio) == ["yes", "no", "one", "two", "three"] and result.warnings == ()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_take_is_retried_and_one_that_stays_bad_is_named_with_its_time(fault):
    def spoiling(times):
        return Meddled(
            buzzer(), lambda request, take, n: FAULTS[fault](take) if "Red" in request.text and n <= times else take
        )

    mended = mosstts.render(spoiling(2), Request(THREE, voices=MALE))
    assert torch.equal(mended.audio.samples, mosstts.render(spoiling(0), Request(THREE, voices=MALE)).audio.samples)
    assert mended.warnings == () and "2 retries" in mended.report

    engine = spoiling(99)
    result = mosstts.render(engine, Request(THREE, voices=MALE))
    (warning,) = result.warnings
    assert (
        fault in warning and warning.startswith(f"At 0:00:0{int(result.cues[0].end + 0.7)}.") and "Red green" in warning
    )
    assert len(engine.requests) == 5 and len({request.seed for request in engine.requests}) == 5
    assert result.audio.seconds < 15


def test_the_best_of_the_bad_takes_is_kept(demo):
    order = ["is far too short", "got stuck on silence", "is missing"]
    engine = Meddled(demo, lambda request, take, n: FAULTS[order[n - 1]](take))
    assert said(mosstts.render(engine, Request("One two three four five six.")).audio) == words_of(
        "one two three four five six"
    )
    with pytest.raises(GenerationError, match="no audio"):
        mosstts.render(Meddled(buzzer(), lambda _, take, n: FAULTS["is missing"](take)), Request(THREE))


def test_a_bad_take_does_not_become_the_voice(demo):
    engine = Meddled(
        demo,
        lambda request, take, _: (
            take if any(request.voices) or "Red" not in request.text else FAULTS["was cut off"](take)
        ),
    )
    result = mosstts.render(engine, Request(THREE))
    assert said(result.audio) == words_of(THREE) and result.warnings == ()


def test_a_low_max_new_tokens_gives_shorter_segments_and_all_the_words(demo):
    text = " ".join(sentences(6))
    result = mosstts.render(demo, Request(text, voices=MALE, max_new_tokens=40))
    assert said(result.audio) == words_of(text) and result.warnings == ()


def test_a_listener_has_wrong_words_retried(demo):
    class Exact:
        fingerprint = "exact"

        def hear(self, audio, language, on_progress):
            return Heard(" ".join(said(audio)).replace("seven", "7").upper(), "en")

    (wrong,) = demo.generate([Request("Five, six, eight.")])
    engine = Meddled(demo, lambda request, take, n: wrong if n == 1 else take)
    result = mosstts.render(engine, Request("Five, six, seven."), listener=Exact())
    assert said(result.audio) == ["five", "six", "seven"] and len(engine.requests) == 2 and result.warnings == ()


def test_a_duration_is_shared_among_the_segments():
    engine = Buzzer(replace(catalog.DEMO, abilities=catalog.TTS.abilities))
    result = mosstts.render(engine, Request(THREE, voices=MALE, frames=100))
    first, second, third = (request.frames for request in engine.requests)
    assert third < first < second and result.audio.seconds * 12.5 == pytest.approx(100, abs=1.5)
    assert "may garble" in mosstts.render(engine, Request("Yes.", frames=325)).warnings[0]


def test_pronunciations_reach_the_model_and_not_the_subtitles(demo):
    result = mosstts.render(demo, Request("Hello 007."), pronunciations="007 = zero zero seven")
    assert said(result.audio) == ["hello", "zero", "zero", "seven"]
    assert result.cues[0].text == "Hello 007." and result.warnings == ()


@pytest.mark.parametrize("task", ["speech", "dialogue"])
def test_no_official_clean_up_reaches_the_prompt(task, monkeypatch):
    engine, prompts = tiny("delay"), []
    engine.info = engine.family.info = replace(catalog.TTS_V15, tasks=(task,))
    monkeypatch.setattr(
        engine, "takes", lambda requests, _: prompts.append(job_of(engine, requests[0]).prompt) or 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        mosstts.render(engine, Request("[S1] " * (task == "dialogue") + "I don’t know... it was -5\nat 10:30.", task))
    assert "I don't know... it was -5 at 10:30.\n" in engine.tokenizer.decode(prompts[0][:, 0].tolist())


@pytest.mark.parametrize("transcript", ["", "Hello world. " * 30])
def test_a_prefix_with_a_wrong_transcript_is_cloned_and_does_not_leak(demo, transcript):
    result = mosstts.render(demo, Request("One two.", prefix=demo_voice("male", transcript)))
    assert [(word.text, word.voice) for word in listen(result.audio)] == [("one", "male"), ("two", "male")]
    assert "the voice was cloned" in result.warnings[0]


def test_a_continued_recording_sets_the_voice_and_level_of_the_whole_text(demo):
    prefix = demo_voice("male", "Good morning, how are you today?")
    result = mosstts.render(demo, Request(f"Please, {THREE}", prefix=prefix))
    words = listen(result.audio)
    assert [word.text for word in words[-11:]] == words_of(THREE) and {word.voice for word in words} == {"male"}
    assert loudness(result.audio.samples, 24000) == pytest.approx(loudness(prefix.audio.samples, 24000), abs=1)


def test_written_pieces_equal_the_kept_audio():
    pieces, request = [], Request(THREE, voices=MALE)
    streamed = mosstts.render(buzzer(), request, write=pieces.append, tail_handle=1)
    assert streamed.audio.seconds == 0
    assert torch.equal(
        torch.cat([p.samples for p in pieces], 1), mosstts.render(buzzer(), request, tail_handle=1).audio.samples
    )


def test_what_is_too_long_is_refused_before_any_take(demo, monkeypatch):
    engine = Meddled(demo)
    with pytest.raises(InputError, match="the limit is 2,000,000"):
        mosstts.render(engine, Request("a " * MAX_TEXT_CHARS))
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 1 << 20}))
    with pytest.raises(InputError, match="writes as it goes"):
        mosstts.render(engine, Request("Hello [pause 600s]"))
    assert engine.requests == []


@pytest.mark.parametrize(("seconds", "is_stuck"), [(3.8, False), (4.2, True)])
def test_a_silence_of_over_4_seconds_inside_a_take_is_a_fault(seconds, is_stuck):
    engine = Meddled(
        buzzer(), lambda request, take, _: with_samples(take, take.audio.samples, silence(seconds), take.audio.samples)
    )
    assert ("got stuck on silence" in mosstts.render(engine, Request("One two three.")).report) == is_stuck
