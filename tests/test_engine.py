"""Speaking, batches, seeds, progress, memory and failures, through the Python entry."""

import weakref
from dataclasses import replace

import pytest
import torch
from support.cases import assert_close, demo_voice
from support.families import every_family, tiny
from support.folders import copy, edit_tensors
from support.hear import heard
from support.paths import DEMO

import mosstts
from mosstts import Audio, GenerationError, Request, Sampling, Voice
from mosstts.audio.signal import resample
from mosstts.core.types import ignore_progress
from mosstts.decode import network
from mosstts.decode.job import Job
from mosstts.decode.sampling import Sampler, settings_of
from mosstts.layers.cache import WindowCache
from mosstts.models.moss.codec import network as codec_network
from mosstts.runtime.plan import WORKING_BYTES


class Cancel(BaseException):
    pass


def say(engine, request):
    audio = mosstts.render(engine, request).audio
    return heard(audio.samples, audio.rate)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("voice", ["male", "female"])
def test_cloning(voice, precision):
    engine = mosstts.load("demo", device="cpu", precision=precision)
    assert say(engine, Request("Red green blue.", voices=(demo_voice(voice),))) == ("red green blue", [voice] * 3)


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44100, 2), (44101, 1), (96000, 6)])
def test_a_reference_may_have_any_rate_and_channels(demo, rate, channels):
    samples = resample(demo_voice("male").audio.samples, 24000, rate).expand(channels, -1)
    assert say(demo, Request("Yes no.", voices=(Voice(Audio(samples, rate)),))) == ("yes no", ["male"] * 2)


def test_continuing_returns_only_the_new_part(demo):
    prefix = demo_voice("female", "Hello world, this is a test. ")
    words, voices = say(demo, Request("Yellow one two three.", prefix=prefix))
    assert words.endswith("one two three") and "test" not in words
    assert set(voices) == {"female"}


def test_dialogue_takes_tags_as_people_type_them(demo):
    voices = (demo_voice("male", "Good morning, how are you today?"), demo_voice("female"))
    request = Request("[s1] Please, one two.\n【S2】 Three four.", task="dialogue", voices=voices)
    words, speakers = say(demo, request)
    assert words.endswith("one two three four") and speakers[-4:] == ["male", "male", "female", "female"]


@every_family
def test_a_batch_gives_each_request_what_it_gets_alone(family):
    engine = tiny(family)
    requests = [
        Request("Short.", seed=5, max_new_tokens=35, sampling=Sampling(1.0, 0.9, 10, 1.5)),
        Request("A much longer text than the first one is.", seed=6, max_new_tokens=45, voices=(demo_voice("male"),)),
        Request("Greedy.", max_new_tokens=40, sampling=Sampling(0, 1, 1, 1.2), codebooks=4),
    ]
    for request, together in zip(requests, engine.generate(requests), strict=True):
        (alone,) = engine.generate([request])
        assert (alone.ending, alone.steps) == (together.ending, together.steps)
        assert_close(together.audio.samples, alone.audio.samples, 1e-5)


@every_family
def test_prompt_chunks_and_cache_growth_change_nothing(family, monkeypatch):
    engine, request = tiny(family), Request("Some words to say.", max_new_tokens=50)
    (expected,) = engine.generate([request])
    monkeypatch.setattr(network, "PREFILL_CHUNK", 7)
    monkeypatch.setattr(Job, "planned_positions", property(lambda job: len(job.prompt) + 1))
    assert_close(engine.generate([request])[0].audio.samples, expected.audio.samples, 1e-5)


def test_every_bit_of_a_seed_counts_and_repeats():
    engine = tiny("delay")
    seeds = [0, 2**32, 2**64 - 1]
    first, again = ([engine.generate([Request("Hi.", seed=s, max_new_tokens=40)])[0] for s in seeds] for _ in range(2))
    assert all(torch.equal(a.audio.samples, b.audio.samples) for a, b in zip(first, again, strict=True))
    assert len({take.audio.samples.sum().item() for take in first}) == 3


def test_draws_follow_the_chances():
    count, chances = 10000, torch.tensor([0.1, 0.6, 0.0, 0.3])
    sampler = Sampler(settings_of(Sampling(1.0, 1.0, 500)))
    uniforms = torch.cat([(torch.arange(count - 1) + 0.5) / count, torch.tensor([1 - 2**-24])])
    draws = sampler.draw(chances.log().expand(1, count, 4), uniforms[None])
    assert draws[0].bincount().tolist() == [1000, 6000, 0, 3000]


def test_torch_is_left_as_it_was():
    def settings():
        return torch.get_rng_state().tolist(), torch.backends.cuda.cudnn_sdp_enabled(), torch.is_grad_enabled()

    before, inside = settings(), set()
    engine = mosstts.load("demo", device="cpu")
    engine.generate([Request("Hello.")], lambda _: inside.add(torch.backends.cuda.cudnn_sdp_enabled()))
    assert settings() == before
    assert inside == {False}


@pytest.mark.parametrize("stage", ["loading", "encoding", "reading", "generating", "decoding"])
def test_cancelling_stops_at_once_and_the_next_run_is_right(stage):
    engine, seen = mosstts.load("demo", device="cpu"), []
    request = Request("Thank you.", voices=(demo_voice("male"),))

    def cancel(progress):
        seen.append(progress.stage)
        if seen.count(stage) == 2:
            raise Cancel

    with pytest.raises(Cancel):
        engine.generate([request], cancel)
    assert seen[-1] == stage and seen.count(stage) == 2
    assert say(engine, request) == ("thank you", ["male"] * 2)


def test_progress_is_reported_at_every_step(demo):
    seen = []
    (take,) = demo.generate([Request("One two three four five six.")], seen.append)
    steps = [progress for progress in seen if progress.stage == "generating"]
    assert [progress.done for progress in steps] == list(range(1, take.steps + 1))
    assert all(progress.done <= progress.total for progress in seen)


def test_weights_load_on_first_use_and_the_encoder_only_for_audio():
    engine = mosstts.load("demo", device="cpu")
    loaded = lambda: [part.resident for part in (engine.main_module, engine.codec.decoder, engine.codec.encoder)]  # noqa: E731
    assert loaded() == [False, False, False]
    engine.generate([Request("Hello.")])
    assert loaded() == [True, True, False]


def test_evicting_frees_the_weights_and_the_next_run_works():
    engine = mosstts.load("demo", device="cpu")
    expected = say(engine, Request("Hello."))
    weight = weakref.ref(next(engine.main_module.load(ignore_progress).buffers()))
    engine.main_module.evict()
    assert weight() is None
    assert say(engine, Request("Hello.")) == expected


def test_parts_take_turns_when_memory_is_short(monkeypatch):
    engine, most = mosstts.load("demo", device="cpu"), []
    all_parts = (engine.main_module, engine.codec.decoder, engine.codec.encoder)
    monkeypatch.setattr("mosstts.runtime.memory.free_bytes", lambda _: 0)
    monkeypatch.setattr(engine.memory, "capacity", lambda _: WORKING_BYTES + engine.codec.decoder.size)
    request = Request("Hello.", voices=(demo_voice("male"),))
    (take,) = engine.generate([request], lambda _: most.append(sum(part.resident for part in all_parts)))
    assert max(most) == 1
    assert heard(take.audio.samples, take.audio.rate) == ("hello", ["male"])


@every_family
def test_the_codec_streams_in_bounded_chunks_and_equals_one_pass(family, monkeypatch):
    codec = tiny(family).codec
    decoder, encoder = codec.decoder.load(ignore_progress), codec.encoder.load(ignore_progress)
    codes = torch.randint(64, (140, 8), generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(codec_network, "CHUNK_FRAMES", 140)
    monkeypatch.setattr(codec_network, "CHUNK_STEPS", 10**6)
    whole = decoder.decode(codes, ignore_progress)
    latents = encoder.latents(whole, ignore_progress)

    beyond_window, extend = [], WindowCache.extend

    def spy(self, *arguments):
        keys, values = extend(self, *arguments)
        beyond_window.append(keys.shape[2] - self.window)
        return keys, values

    monkeypatch.setattr(WindowCache, "extend", spy)
    monkeypatch.setattr(codec_network, "CHUNK_FRAMES", 9)
    monkeypatch.setattr(codec_network, "CHUNK_STEPS", 50)
    assert_close(decoder.decode(codes, ignore_progress), whole, 1e-5)
    assert_close(encoder.latents(whole, ignore_progress), latents, 5e-5)
    assert max(beyond_window) == 49


def test_a_cut_off_take_says_so(demo):
    result = mosstts.render(demo, Request("One two three four five.", max_new_tokens=16), single_take=True)
    assert "max_new_tokens (16)" in result.warnings[0] and result.warnings[0] in result.report


def test_handles_add_silence_and_move_the_cue(demo):
    request = Request("Hello\r\n\r\nworld.")
    for single_take in (False, True):
        plain = mosstts.render(demo, request, single_take=single_take)
        padded = mosstts.render(demo, request, single_take=single_take, head_handle=1.5, tail_handle=0.25)
        assert torch.equal(padded.audio.samples, torch.nn.functional.pad(plain.audio.samples, (36000, 6000)))
    assert padded.subtitles == "1\n00:00:01,500 --> 00:00:02,780\nHello world.\n"


@pytest.mark.parametrize(
    ("part", "tensor", "value", "message"),
    [
        ("model", "language_model.norm.weight", torch.nan, "model computed values that are not finite"),
        ("codec", "decoder.2.output_proj.weight", torch.nan, "codec gave samples that are not finite"),
        ("codec", "decoder.2.output_proj.weight", 0.0, "gave no audio"),
    ],
)
def test_a_failure_never_comes_back_as_silence(tmp_path, part, tensor, value, message):
    folders = {name: DEMO / name for name in ("model", "codec")}
    folders[part] = copy(folders[part], tmp_path / part)
    edit_tensors(folders[part], lambda tensors: tensors[tensor].fill_(value))
    with pytest.raises(GenerationError, match=message):
        mosstts.render(mosstts.load(folders["model"], codec=folders["codec"], device="cpu"), Request("Hello."))


def test_an_empty_take_is_an_error(demo, monkeypatch):
    (take,) = demo.generate([Request("Hello.")])
    empty = replace(take, ending="empty", audio=Audio(torch.zeros(1, 0), 24000))
    monkeypatch.setattr(demo, "generate", lambda *_: [empty])
    with pytest.raises(GenerationError, match="no audio"):
        mosstts.render(demo, Request("Hello."), single_take=True)
