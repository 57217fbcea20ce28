"""`mosstts.stream` and `say -o -`."""

import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from support.cases import demo_voice
from support.families import every_family, tiny
from support.null_cuda.bookkeeping import bookkeeping
from support.paths import ROOT
from support.served import decoded
from support.speech import Meddled, listen, said, sentences, words_of

import mosstts
from mosstts import Audio, GenerationError, InputError, Request, cli
from mosstts.audio.live.leveller import Leveller
from mosstts.audio.loudness import CEILING, loudness
from mosstts.core.types import ignore_progress
from mosstts.decode import prefix_cache
from mosstts.decode.network import Network
from mosstts.engine.model_info import Ability
from mosstts.models.moss.take_decoder import TakeDecoder
from mosstts.rendering.streaming.pieces import wait_for
from mosstts.runtime.plan import WORKING_BYTES

LONG = " ".join(sentences(12))
MALE = (demo_voice("male"),)


def joined(pieces):
    pieces = list(pieces)
    return Audio(torch.cat([piece.samples for piece in pieces], 1), pieces[0].rate)


@every_family
@pytest.mark.parametrize("continues", [False, True])
def test_a_streamed_take_has_the_samples_of_the_whole_one(family, continues):
    engine = tiny(family)
    noise = torch.randn(1, 12000, generator=torch.Generator().manual_seed(0)) / 10
    voice = mosstts.Voice(Audio(noise, 24000), "Before.")
    recording = {"prefix": voice} if continues else {"voices": (voice,)}
    candidates = [
        Request("Some words.", seed=seed, max_new_tokens=engine.extra_steps + 11, **recording) for seed in range(6)
    ]
    # Random weights may end a take at once.
    take, request = max(zip(engine.generate(candidates), candidates, strict=True), key=lambda pair: pair[0].steps)
    pieces = list(mosstts.stream(engine, request, single_take=True))
    assert len(pieces) > 1
    torch.testing.assert_close(joined(pieces).samples, take.audio.samples, atol=1e-4, rtol=1e-4)


def test_the_first_sound_comes_after_a_few_frames_and_leaving_frees_the_row(demo):
    with mosstts.stream(demo, Request(LONG, voices=MALE)) as stream:
        assert next(stream).samples.abs().max() > 0.01
        (job,) = demo.scheduler.running
        assert len(demo.scheduler.so_far(job, 1).tokens) == demo.extra_steps + 3
        while len(demo.scheduler.running) < 2:  # the next segment starts before this one has ended
            next(stream)
    assert demo.scheduler.is_idle and stream.result is None


@pytest.mark.parametrize(
    "request_",
    [
        Request(LONG, voices=MALE),
        Request(LONG, seed=1),
        Request(f"Hello.\n\n{LONG} [pause 2s] Stop.", seed=2),
        Request(f"[S1] {sentences(4, 1, (6, 6))[0]} [S2] {LONG} [S1] Thank you. [S2] Yes.", task="dialogue"),
    ],
    ids=["cloned", "held", "heading", "dialogue"],
)
def test_a_long_text_streams_with_the_words_voices_times_and_level_of_its_render(demo, request_):
    options = {"head_handle": 0.5, "tail_handle": 0.7, "loudness": -24}
    rendered = mosstts.render(demo, request_, **options)
    stream = mosstts.stream(demo, request_, **options)
    audio = joined(stream)
    heard, expected = listen(audio), listen(rendered.audio)
    assert [(word.text, word.voice) for word in heard] == [(word.text, word.voice) for word in expected]
    assert request_.task == "dialogue" or len({word.voice for word in heard}) == 1
    assert audio.seconds == pytest.approx(rendered.audio.seconds, abs=0.15)
    assert [cue.text for cue in stream.result.cues] == [cue.text for cue in rendered.cues]
    assert [take.id for take in stream.result.segments] == [take.id for take in rendered.segments]
    for take in stream.result.segments:
        samples = audio.samples[:, round(take.start * audio.rate) : round(take.end * audio.rate)]
        assert loudness(samples, audio.rate) == pytest.approx(-24, abs=1.5)


def test_pieces_grow_from_3_frames_to_2_seconds(demo):
    request = Request(sentences(1, words=(20, 20))[0], voices=MALE)
    lengths = [piece.seconds for piece in mosstts.stream(demo, request, single_take=True)][:-1]
    assert lengths == sorted(lengths) and (lengths[0], lengths[-1]) == (0.24, 2)


def test_a_model_that_cannot_clone_goes_on_from_the_first_segment(demo, monkeypatch):
    monkeypatch.setattr(demo, "info", replace(demo.info, abilities=demo.info.abilities & ~Ability.CLONE))
    heard = listen(joined(mosstts.stream(demo, Request(LONG, task="design", instruction="A female voice."))))
    assert [word.text for word in heard] == words_of(LONG) and {word.voice for word in heard} == {"female"}


def test_speed_changes_the_length(demo):
    request = Request("Good morning, how are you today?", voices=MALE)
    usual, fast = (joined(mosstts.stream(demo, request, speed=speed)).seconds for speed in (1, 2))
    assert fast == pytest.approx(usual / 2, rel=0.03)


def test_a_runaway_is_stopped_and_reported_and_the_text_goes_on(demo, monkeypatch):
    job = demo.family.job
    talkative = lambda request, encode: job(replace(request, text=request.text.replace("Yes.", LONG[:120])), encode)  # noqa: E731
    monkeypatch.setattr(demo.family, "job", talkative)
    told = []
    stream = mosstts.stream(demo, Request("Yes.\n\nThank you.", voices=MALE), on_progress=told.append)
    audio = joined(stream)
    assert audio.seconds < 6 and said(audio)[-2:] == ["thank", "you"]
    assert "“Yes.” was cut off, in its only take" in stream.warnings[0]
    assert any(stream.warnings[0] in progress.warnings for progress in told)


def test_a_take_that_sticks_on_silence_is_stopped_and_its_silence_never_leaves(demo, monkeypatch):
    read = TakeDecoder.read

    def mute(decoder, *arguments):
        return read(decoder, *arguments) * (decoder.frames <= 45)

    monkeypatch.setattr(TakeDecoder, "read", mute)
    monkeypatch.setattr("mosstts.rendering.streaming.recorder.MAX_SILENCE_SECONDS", 1.2)
    stream = mosstts.stream(demo, Request(sentences(1, words=(15, 15))[0], voices=MALE))
    assert joined(stream).seconds < 3.7 and "got stuck on silence" in stream.warnings[0] and demo.scheduler.is_idle


def test_a_take_without_sound_is_made_again_and_segments_come_whole_from_an_engine_that_cannot_stream(demo):
    def silent_twice(request, take, times):
        return replace(take, audio=Audio(take.audio.samples * (times > 2), take.audio.rate))

    engine = Meddled(demo, silent_twice)
    stream = mosstts.stream(engine, Request(LONG, voices=MALE))
    first = next(stream)
    assert first.seconds > 3
    assert said(joined([first, *stream])) == words_of(LONG) and not stream.warnings
    mute = Meddled(demo, lambda request, take, times: silent_twice(request, take, 0))
    with pytest.raises(GenerationError, match="no audio"):
        list(mosstts.stream(mute, Request("Hello.")))


def test_segments_come_whole_where_model_and_decoder_must_take_turns(monkeypatch):
    engine = mosstts.load("demo", device="cpu")
    monkeypatch.setattr(engine.memory, "capacity", lambda _: engine.main_module.size + WORKING_BYTES + (2 << 20))
    first = next(mosstts.stream(engine, Request("Good morning, how are you today?")))
    assert said(first) == words_of("Good morning, how are you today?")


def test_a_sound_comes_whole(demo):
    request = Request("beep", task="sound", seconds=1.5)
    assert torch.equal(joined(mosstts.stream(demo, request)).samples, mosstts.render(demo, request).audio.samples)


def test_bad_input_is_refused_before_the_first_piece_is_asked_for(demo):
    with pytest.raises(InputError, match="is empty"):
        mosstts.stream(demo, Request(""))
    with pytest.raises(InputError, match="no write option"):
        mosstts.stream(demo, Request("Hello."), write=print)


@pytest.mark.parametrize("kv_cache", ["auto", "int8"])
def test_a_voices_prompt_is_read_once_and_gives_the_same_samples(monkeypatch, kv_cache):
    engine, lengths, read = mosstts.load("demo", device="cpu", kv_cache=kv_cache), [], Network.read

    def noting(network, cache, row, job, part, *rest, **options):
        lengths.append(len(part))
        return read(network, cache, row, job, part, *rest, **options)

    def speak(text, name):
        lengths.clear()
        return joined(mosstts.stream(engine, Request(text, voices=(demo_voice(name),))))

    monkeypatch.setattr(Network, "read", noting)
    first = speak("Hello world.", "male")
    assert sum(lengths) > 90
    assert {word.voice for word in listen(speak("Hello world.", "female"))} == {"female"}
    assert said(speak("Thank you.", "male")) == ["thank", "you"] and sum(lengths) < 25
    assert torch.equal(speak("Hello world.", "male").samples, first.samples)
    monkeypatch.setattr(prefix_cache, "MAX_BYTES", 0)
    list(mosstts.stream(engine, Request("Yes.")))
    speak("Thank you.", "male")
    assert sum(lengths) > 90


def stream_twice_on_the_card():
    engine = mosstts.load("demo")
    request = Request("Hello.", voices=MALE, max_new_tokens=engine.extra_steps + 30)
    streams = [mosstts.stream(engine, request, single_take=True) for _ in range(2)]
    with bookkeeping():
        lengths = [[piece.seconds for piece in stream] for stream in streams]
    return {"lengths": lengths, "replays": engine.scheduler.graphs.replays, "warnings": engine.scheduler.warnings}


def test_a_stream_on_a_card_replays_graphs_and_comes_in_pieces(on_card):
    seen = on_card(stream_twice_on_the_card)
    first, second = seen["lengths"]
    assert len(first) > 3 and first == second and seen["replays"] and not seen["warnings"]


@pytest.mark.parametrize("diverges", [False, True])
def test_a_take_that_had_to_start_again_goes_on_or_is_cut_off_but_is_never_spliced(demo, diverges):
    request = Request("Good morning, how are you today?", voices=MALE)
    batch = demo.live_batch()
    take = batch.add(request, ignore_progress)
    while take.read(6) is None:
        batch.step(ignore_progress)
    (job,) = demo.scheduler.running
    with torch.inference_mode():
        demo.scheduler.cancel(job)
        if diverges:
            other = demo.live_job(demo.prepare(Request("Stop, stop, stop.", voices=MALE))[0], ignore_progress)
            object.__setattr__(job, "prompt", other.prompt)
        demo.scheduler.add(job)
    for _ in wait_for(take):
        batch.step(ignore_progress)
    assert take.result.ending == ("limit" if diverges else "natural") and demo.scheduler.is_idle
    assert said(take.result.audio) == (["good"] if diverges else words_of(request.text))


@pytest.mark.parametrize("level", [0.02, 0.5])
def test_the_leveller_settles_without_a_step_and_limits_across_pieces(level):
    tone = level * torch.sin(torch.arange(48000) * 0.05)[None]
    tone[:, 30010] = 8 * level  # just after a cut
    leveller = Leveller(24000, 1, -14, -20)
    result = torch.cat([*map(leveller.feed, tone.split(6000, 1)), leveller.finish()], 1)
    assert result.shape == tone.shape and result.abs().max() <= CEILING
    assert loudness(result[:, 36000:], 24000) == pytest.approx(-14, abs=1)
    audible = tone[0].abs() > level / 10
    gains = (result[0] / tone[0])[audible]
    assert max(abs(after - before) for before, after in pairwise(gains.tolist())) < 0.05 * gains.max()


@pytest.mark.parametrize("format_name", ["wav", "opus"])
def test_say_writes_only_audio_to_standard_output(capfdbinary, tmp_path, format_name):
    flags = ["--model", "demo", "-o", "-", "--format", format_name, "--subtitles", str(tmp_path / "a.srt")]
    assert cli.main(["say", "Hello world. Thank you.", *flags]) == 0
    printed = capfdbinary.readouterr()
    assert said(decoded(printed.out, format_name)) == words_of("Hello world. Thank you.")
    assert b"Length:" in printed.err and "Thank you." in (tmp_path / "a.srt").read_text()


def test_say_refuses_a_closed_standard_output(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert cli.main(["say", "Hello.", "--model", "demo", "-o", "-"]) == 2
    assert "which is closed" in capsys.readouterr().err


def test_say_writes_as_it_goes_and_ends_quietly_when_its_reader_does():
    command = [sys.executable, "-m", "mosstts", "say", " ".join(sentences(300)), "--model", "demo", "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT) as process:
        assert process.stdout.read(10000)[36:40] == b"data"
        process.stdout.close()
        assert process.stderr.read().decode().strip() == "Stopped, because the program that read the audio has ended."
    assert process.returncode == 0


def test_a_listener_on_the_canvas_gets_each_finished_segment_and_the_first_one_early(demo):
    engine, finished = Meddled(demo), []
    result = mosstts.render(
        engine,
        Request(LONG, voices=MALE),
        on_finished=lambda audio: finished.append((len(engine.requests), audio)),
        first_alone=True,
    )
    assert [asked for asked, _ in finished[:2]] == [1, len(result.segments)]
    assert torch.equal(
        joined(audio for _, audio in finished).samples[:, : result.audio.samples.shape[1]], result.audio.samples
    )
