"""How segments reach the engine: admitted once, warned of early, retried, and laid out in order."""

from dataclasses import replace
from itertools import pairwise

import pytest
from support.buzzer import Buzzer, buzzing_voice
from support.documents import srt
from support.speech import Meddled

import mosstts
from mosstts import GenerationError, InputError, Progress, Request, Sampling
from mosstts.documents.chapter import Chapter
from mosstts.engine import adapting, catalog
from mosstts.engine.model_info import Ability
from mosstts.rendering.book import render_book

VOICES = (buzzing_voice(),)
TEXT = "It rained all day.\n\nNobody came to the house."
DIALOGUE = "[S1] It rained. [S2] All day. [pause 1s] [S1] Nobody came. [S2] Nobody at all."
SCRIPT = "Ann: It rained.\nBob: All day.\nBob: Nobody came."
SUBTITLES = srt((0, 1, "ANN: It rained."), (2, 3, "Nobody came."), (4, 5, "Nobody at all."))


def lines(count):
    return [f"This is line {number}." for number in range(count)]


def read_book(engine, request, **options):
    chapters = [Chapter(1, "One", request.text), Chapter(2, "Two", "The end.")]
    return next(render_book(engine, request, chapters, lambda index, audio: None, **options))[1]


def render_single_take(engine, request, **options):
    return mosstts.render(engine, request, single_take=True, **options)


JOBS = {
    "speech": (mosstts.render, Request(TEXT)),
    "single take": (render_single_take, Request(TEXT)),
    "sound": (mosstts.render, Request("Rain.", "sound", seconds=1)),
    "design": (mosstts.render, Request(TEXT, "design", instruction="Calm.")),
    "dialogue": (mosstts.render, Request(DIALOGUE, "dialogue")),
    "script": (mosstts.render_script, Request(SCRIPT)),
    "dub": (mosstts.render_dub, Request(SUBTITLES)),
    "book": (read_book, Request(TEXT)),
}


class NotDownloaded(Buzzer):
    """Stands for an engine that downloads its model on first use."""

    @property
    def fingerprint(self):
        raise ConnectionError

    def takes(self, requests, on_progress):
        raise ConnectionError


def test_a_request_is_validated_once_however_many_segments_it_has(demo, monkeypatch):
    validated = []
    monkeypatch.setattr(adapting, "validate_request", validated.append)
    assert "Takes: 20," in mosstts.render(demo, Request("Yes.\n\n" * 20)).report
    assert len(validated) == 1
    mosstts.render(demo, Request("Yes."), single_take=True)
    assert len(validated) == 2
    demo.generate([Request("Yes."), Request("No.")])
    assert len(validated) == 4


@pytest.mark.parametrize("job", JOBS)
def test_what_the_engine_gets_would_pass_its_checks_unchanged(job):
    render, request = JOBS[job]
    variants = [{}, {"voices": VOICES, "seconds": 3}, {"prefix": buzzing_voice(2, "It was a long, dark day.")}]
    options = {"cast": {"Ann": buzzing_voice()}} if job in ("script", "dub") else {}
    for model in (
        catalog.TTS,
        catalog.TTSD,
        catalog.LOCAL_V15,
        catalog.NANO,
        catalog.REALTIME,
        catalog.VOICE_GENERATOR,
    ):
        if options and not model.can(Ability.CLONE):
            continue
        engine = Buzzer(model)
        for variant in variants:
            render(engine, replace(request, **variant), **options)
        for sent in engine.requests:
            assert isinstance(sent, adapting.AdmittedRequest)
            adapted, _ = adapting.adapt_request(Request(**vars(sent)), model)
            assert adapted == sent, model.name


@pytest.mark.parametrize("job", JOBS)
def test_warnings_come_before_the_model_is_touched_and_once_in_the_result(job, tmp_path):
    render, request = JOBS[job]
    request = replace(request, language="French")
    early = []
    with pytest.raises(ConnectionError):
        render(NotDownloaded(catalog.NANO), request, resume=tmp_path, on_progress=lambda p: early.extend(p.warnings))
    assert "language" in [getattr(warning, "field", None) for warning in early]
    result = render(Buzzer(catalog.NANO), request)
    assert [warning for warning in result.warnings if warning in early] == early


@pytest.mark.parametrize("job", JOBS)
def test_a_bad_request_is_refused_before_the_model_is_touched(job, tmp_path):
    render, request = JOBS[job]
    with pytest.raises(InputError) as refusal:
        render(NotDownloaded(catalog.NANO), replace(request, seed=-1), resume=tmp_path)
    assert refusal.value.field == "seed"


def test_too_few_steps_for_a_frame_are_refused_before_the_model_is_touched(tmp_path):
    engine = NotDownloaded(catalog.TTS)
    engine.extra_steps = 32
    with pytest.raises(InputError, match=r"max_new_tokens is 32, .* needs 33"):
        mosstts.render(engine, Request(TEXT, max_new_tokens=32), resume=tmp_path)


def test_the_download_that_a_resume_key_needs_is_the_renders_own_progress(tmp_path):
    engine = NotDownloaded(catalog.TTS)

    def download(on_progress):
        on_progress(Progress("downloading", 1, 2))
        raise ConnectionError

    engine.fingerprints = download
    reports = []
    with pytest.raises(ConnectionError):
        mosstts.render(engine, Request(TEXT), resume=tmp_path, on_progress=reports.append)
    assert reports == [Progress("downloading", 1, 2)]


def test_a_bad_resume_setting_is_refused_before_the_model_is_touched(tmp_path, monkeypatch):
    monkeypatch.setenv("MOSSTTS_RESUME_GB", "plenty")
    with pytest.raises(InputError, match="MOSSTTS_RESUME_GB"):
        mosstts.render(NotDownloaded(catalog.NANO), Request(TEXT), resume=tmp_path)


@pytest.mark.parametrize(
    ("model", "request_", "recommended"),
    [
        (catalog.NANO, JOBS["sound"][1], catalog.SOUND_EFFECT_V2),
        (catalog.NANO, JOBS["design"][1], catalog.VOICE_GENERATOR),
        (catalog.VOICE_GENERATOR, replace(JOBS["design"][1], voices=VOICES), catalog.LOCAL_V15),
    ],
)
def test_a_model_that_cannot_do_the_job_is_warned_of_with_one_that_can(model, request_, recommended):
    assert recommended.label in mosstts.render(Buzzer(model), request_).warnings[0]


def test_a_dialogue_warns_where_its_voices_cannot_be_held():
    result = mosstts.render(Buzzer(catalog.VOICE_GENERATOR), JOBS["dialogue"][1])
    assert any("cannot hold a voice" in warning for warning in result.warnings)


def test_takes_that_arrive_in_any_order_are_laid_out_in_the_texts():
    texts = lines(200)
    engine = Buzzer(catalog.TTS, seconds=lambda request: 1.2 + 0.08 * (texts.index(request.text) % 10))
    reports = []
    result = mosstts.render(engine, Request("\n\n".join(texts), voices=VOICES), on_progress=reports.append)
    assert [cue.text for cue in result.cues] == texts
    lengths = [cue.end - cue.start for cue in result.cues]
    assert lengths == pytest.approx([1.2 + 0.08 * (index % 10) for index in range(200)], abs=0.01)
    assert max(map(len, engine.calls)) == 4 * engine.batch_size
    bar = [report for report in reports if report.stage == "speaking"]
    assert all(before.done <= after.done for before, after in pairwise(bar))
    assert bar[-1].done == bar[-1].total
    assert "segment 100 of 200" in " ".join(map(str, bar))


def test_a_retry_shares_its_call_with_the_next_segments():
    texts = lines(7)
    engine = Buzzer(catalog.TTS, lambda request: 0.1 if request.text == texts[1] and len(engine.calls) == 1 else 1.2)
    engine.batch_size = 1
    result = mosstts.render(engine, Request("\n\n".join(texts), voices=VOICES))
    assert [[request.text for request in call] for call in engine.calls] == [texts[:4], [texts[1], *texts[4:]]]
    assert [cue.text for cue in result.cues] == texts
    assert "Takes: 7, with 1 retries" in result.report


def test_audio_is_written_while_the_engine_runs_and_a_failed_write_stops_it():
    events = []

    class InOrder(Buzzer):
        def takes(self, requests, on_progress):
            try:
                for pair in sorted(super().takes(requests, on_progress), key=lambda pair: pair[0]):
                    events.append("take")
                    yield pair
            finally:
                events.append("stopped")

    def write(audio):
        raise OSError("The disk is full.")

    with pytest.raises(OSError) as failure:
        mosstts.render(InOrder(catalog.TTS), Request(TEXT, voices=VOICES), write=write)
    assert events == ["take", "stopped"], failure


def test_an_engine_that_drops_a_request_fails_the_render():
    engine = Buzzer(catalog.TTS)
    engine.takes = lambda requests, on_progress: iter(())
    with pytest.raises(GenerationError, match="without a take"):
        mosstts.render(engine, Request(TEXT))


@pytest.mark.parametrize("frame_rate", [12.5, 25])
def test_a_runaway_is_stopped_soon_after_twice_its_length_and_a_retry_may_run_longer(frame_rate):
    model = replace(catalog.TTS, frame_rate=frame_rate)
    engine = Buzzer(model, seconds=lambda request: 3600)
    text = "It rained all day, and nobody came to the old house by the river, where the two of us sat and waited."
    result = mosstts.render(engine, Request(text))
    acceptable_seconds = 2 * model.expected_frames(text) / frame_rate + 1.5
    stopped_seconds = [request.max_new_tokens / frame_rate for request in engine.requests]
    assert stopped_seconds == pytest.approx([margin * acceptable_seconds for margin in (1.1, 1.4, 1.7)], abs=0.08)
    (doubt,) = result.warnings
    assert "was cut off, in the best of 3 takes" in doubt


def test_a_slow_voice_gets_through_on_a_retry():
    engine = Buzzer(catalog.TTS, seconds=lambda request: 5.2)
    result = mosstts.render(engine, Request("It rained all day."))
    assert result.cues[0].end == pytest.approx(5.2, abs=0.01)
    assert "cut off" not in result.report


def test_greedy_takes_are_not_retried():
    engine = Buzzer(catalog.TTS, seconds=lambda request: 3600)
    result = mosstts.render(engine, Request("It rained.", sampling=Sampling(0, 1, 1)))
    assert len(engine.requests) == 1
    assert "in its only take" in result.warnings[0]


@pytest.mark.parametrize("single_take", [False, True])
def test_the_report_has_doubts_then_warnings_and_the_speed_last(single_take):
    engine = Buzzer(catalog.NANO, seconds=lambda request: 3600)
    result = mosstts.render(engine, Request("It rained.", language="en", max_new_tokens=20), single_take=single_take)
    assert [warning.field for warning in result.warnings] == ["max_new_tokens", "language"]
    labels = [line.split(":")[0] for line in result.report.splitlines()]
    assert labels == ["Warning", "Warning", "Takes", "Model", "Settings", "Length", "Speed"]


def test_a_warning_that_an_engine_gains_on_first_use_is_reported():
    def gain_warning(request, take, times):
        engine.warnings = ("Only int4 fits.",)
        return take

    engine = Meddled(Buzzer(catalog.TTS), gain_warning)
    assert mosstts.render(engine, Request(TEXT)).warnings == ("Only int4 fits.",)


def test_each_warning_of_a_book_comes_with_one_chapter():
    engine = Buzzer(catalog.NANO, seconds=lambda request: 3600 if "end" in request.text else 1)
    chapters = [Chapter(1, "One", "It rained."), Chapter(2, "Blank", "* * *"), Chapter(3, "Two", "The end.")]
    results = dict(render_book(engine, Request("", language="en"), chapters, lambda index, audio: None))
    assert list(results) == [0, 2]
    assert [warning.field for warning in results[0].warnings] == ["language"]
    (doubt,) = results[2].warnings
    assert "“The end.” was cut off" in doubt
