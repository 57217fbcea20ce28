"""One engine under several callers, its prompts, and a decoder that overflows."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from support.cases import assert_close, demo_voice, job_of
from support.families import every_family, tiny
from support.speech import said, words_of

import mosstts
from mosstts import Audio, GenerationError, Request, Voice
from mosstts.core.types import ignore_progress
from mosstts.models.moss.codec.network import DecoderStream
from mosstts.models.moss.references import DraftJob
from mosstts.runtime.computing import computing

TEXTS = ["Yes.", "One two three four five.", "Red green blue.", "Thank you."]
REQUESTS = [Request(text) for text in TEXTS]
TIMEOUT_SECONDS = 120


def torch_settings():
    backend = torch.backends.cuda
    return (
        backend.cudnn_sdp_enabled(),
        backend.matmul.allow_fp16_accumulation,
        backend.fp16_bf16_reduction_math_sdp_allowed(),
    )


@pytest.fixture
def comfyuis_settings():
    backend = torch.backends.cuda
    _, in_products, in_attention = torch_settings()
    backend.matmul.allow_fp16_accumulation = True
    backend.allow_fp16_bf16_reduction_math_sdp(True)
    yield
    backend.matmul.allow_fp16_accumulation = in_products
    backend.allow_fp16_bf16_reduction_math_sdp(in_attention)


def test_comfyuis_16_bit_sums_are_off_during_our_calls_only(comfyuis_settings):
    with pytest.raises(KeyError), computing():
        assert torch_settings() == (False, False, False)
        raise KeyError
    assert torch_settings() == (True, True, True)


def test_threads_that_generate_at_once_get_their_own_takes_and_leave_torch_as_it_was(demo, comfyuis_settings):
    with ThreadPoolExecutor(len(REQUESTS)) as pool:
        results = list(pool.map(lambda request: demo.generate([request] * 2), REQUESTS, timeout=TIMEOUT_SECONDS))
    for text, takes in zip(TEXTS, results, strict=True):
        assert [said(take.audio) for take in takes] == [words_of(text)] * 2
    assert torch_settings() == (True, True, True)


def test_a_suspended_generator_blocks_nobody_and_another_thread_can_finish_it(demo):
    suspended = demo.takes(REQUESTS, ignore_progress)
    takes = dict([next(suspended)])
    with ThreadPoolExecutor(1) as pool:
        (other,) = pool.submit(demo.generate, [Request("Good morning.")]).result(TIMEOUT_SECONDS)
        takes.update(pool.submit(list, suspended).result(TIMEOUT_SECONDS))
    assert said(other.audio) == ["good", "morning"]
    assert [said(takes[index].audio) for index in range(len(TEXTS))] == list(map(words_of, TEXTS))


def test_a_generator_that_is_dropped_in_the_middle_of_anothers_step_takes_only_its_own_jobs_along(demo):
    dropped = demo.takes(REQUESTS, ignore_progress)
    next(dropped)

    def drop(progress):
        if progress.stage == "reading":
            dropped.close()

    (take,) = demo.generate([Request("Good morning.")], drop)
    assert said(take.audio) == ["good", "morning"]
    assert demo.scheduler.is_idle


def test_a_prompt_is_built_once_even_for_a_new_voice(monkeypatch):
    engine = mosstts.load("demo", device="cpu")
    built = []
    build = engine.family.job
    monkeypatch.setattr(engine.family, "job", lambda *arguments: built.append(1) or build(*arguments))
    engine.generate([Request("Yes.", voices=(demo_voice("male"),))])
    assert len(built) == 1


@every_family
def test_a_draft_with_its_codes_filled_in_equals_the_job_built_from_them(family):
    engine = tiny(family)
    noise = torch.randn(1, 30011, generator=torch.Generator().manual_seed(0)) / 10
    voice = Voice(Audio(noise, 24000))
    prefix = Voice(Audio(noise[:, 9000:], 24000), "Before.")
    for request in (Request("Hello.", voices=(voice,)), Request("Hello.", voices=(voice,), prefix=prefix)):
        expected = job_of(engine, request)
        with computing():
            job = DraftJob(engine.family, engine.prepare(request)[0], engine.codec.spec.hop).finish(engine.encode)
        assert torch.equal(job.prompt, expected.prompt) and torch.equal(job.history, expected.history)


def test_a_decoder_that_overflows_float16_decodes_again_in_float32(demo, monkeypatch):
    engine = mosstts.load("demo", device="cpu")
    decoder = engine.codec.decoder
    decoder.change_placement(replace(decoder.placement, dtype=torch.float16, storage="float16"))
    overflowing = {torch.float16}
    feed = DecoderStream.feed

    def overflow(stream, codes, on_layer):
        if stream.decoder.placement.dtype in overflowing:
            return torch.full((1, len(codes)), torch.inf)
        return feed(stream, codes, on_layer)

    (expected,) = demo.generate(REQUESTS[:1])
    monkeypatch.setattr(DecoderStream, "feed", overflow)
    assert_close(engine.generate(REQUESTS[:1])[0].audio.samples, expected.audio.samples, 0.01)
    overflowing.add(torch.float32)
    with pytest.raises(GenerationError, match="not finite"):
        engine.generate(REQUESTS[:1])
