"""Bad requests are refused before anything loads, and unusable inputs are named."""

import pytest
import torch
from support.cases import demo_voice, job_of
from support.families import tiny
from support.folders import copy, edit_config
from support.paths import MODELS

import mosstts
from mosstts import Audio, InputError, Request, Sampling, Voice
from mosstts.engine import catalog
from mosstts.engine.adapting import adapt_request

MALE = demo_voice("male", "Good morning.")


def reference(samples, rate=24000):
    return Request("Hello.", voices=(Voice(Audio(samples, rate), name="reference_audio"),))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request(" \n"), "^text is empty"),
        (Request("…?!"), "^text has no words"),
        (Request("", task="sound"), "^ambient_sound is empty"),
        (Request("Hello.", task="design"), "^instruction is empty"),
        (Request("Hello \ud83d"), "^text has a broken character at position 7"),
        (Request("a" * 50000), "^text has 50,000 characters without a space"),
        (Request("Hello.", task="dialogue"), "^dialogue_text needs speaker tags"),
        (Request("[S0] Hello.", task="dialogue"), "count from 1"),
        (Request("[S1] [S2]", task="dialogue"), "tags but no words"),
        (Request("[S1] Hello. [S3] Yes.", task="dialogue"), r"\[S3\], but speaker_count is 2"),
        (Request("Hello.", prefix=demo_voice("male")), "^prefix_text is empty"),
        (Request("Hello.", language="Klingon"), "^language: 'Klingon' is not known"),
        (Request("Hello.", seed=-1), "^seed is -1"),
        (Request("Hello.", sampling=Sampling(float("nan"), 1, 1)), "^temperature is nan"),
        (Request("Hello.", max_new_tokens=32), "^max_new_tokens is 32, .* needs 33"),
        (Request("Hello there. " * 9000, voices=(MALE,)), "^text and the references take .* has 40,960"),
        (reference(torch.full((1, 1919), 0.1)), "^reference_audio is too short"),
        (reference(torch.zeros(0, 48000)), "^reference_audio is too short"),
        (reference(torch.full((1, 48000), torch.inf)), "^reference_audio has samples that are not finite"),
        (reference(torch.zeros(1, 48000)), "^reference_audio is silent"),
        (reference(torch.ones(1, 48000), rate=0), "sample rate of reference_audio is 0"),
    ],
)
def test_refused_before_any_weights_load(request_, message):
    with pytest.raises(InputError, match=message):
        tiny("delay").generate([request_], lambda progress: pytest.fail(f"it got as far as {progress}"))


@pytest.mark.parametrize(
    ("model", "request_", "warning"),
    [
        (catalog.TTS, Request("Hi.", task="design", instruction="Deep."), "not voice design"),
        (
            catalog.VOICE_GENERATOR,
            Request("Hi.", task="design", instruction="Deep.", voices=(MALE,)),
            "male was ignored",
        ),
        (catalog.SOUND_EFFECT, Request("Rain.", task="sound", prefix=MALE), "cannot continue"),
        (catalog.TTSD, Request("[S1] Hi.", task="dialogue", frames=50), "Duration control was ignored"),
        (catalog.TTSD, Request("[S1] Hi.", task="dialogue", voices=(None, None, MALE)), "speaker_count is 2"),
        (catalog.TTS, Request("Hi.", frames=50, prefix=MALE), "while it continues"),
        (catalog.TTS, Request("Hi.", codebooks=8), "n_vq_for_inference was ignored"),
        (catalog.TTS, Request("Hi.", language="th"), "not trained on Thai"),
        (catalog.LOCAL, Request("Hi.", voices=(MALE, MALE)), "only one reference"),
        (catalog.DEMO, Request("Hello Bob."), "skips bob"),
    ],
)
def test_what_a_model_cannot_use_is_named(model, request_, warning):
    (given,) = adapt_request(request_, model)[1]
    assert warning in given


def test_demo_refuses_a_text_of_which_it_knows_nothing(demo):
    with pytest.raises(InputError, match="knows none of these words"):
        demo.generate([Request("Guten Tag.")])


def test_a_take_that_fills_the_context_says_so(tmp_path):
    folder = copy(MODELS / "local", tmp_path / "model")
    request = Request("A text that takes a while to say.", sampling=Sampling(0, 1, 1))
    context = len(job_of(tiny("local"), request).prompt) + 1
    edit_config(folder, lambda config: config["language_config"].update(max_position_embeddings=context))
    engine = mosstts.load(folder, codec=MODELS / "codec-v1", device="cpu")
    assert "filled the model's context" in mosstts.render(engine, request, single_take=True).warnings[0]


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        (Request("", task="sound"), "ambient_sound"),
        (Request("Hello.", task="design"), "instruction"),
        (Request("Hello.", negative_prompt="\ud83d"), "negative_prompt"),
        (Request("[S3] Hello.", task="dialogue"), "dialogue_text"),
        (Request("Hello.", prefix=demo_voice("male")), "prefix_text"),
        (Request("Hello.", seconds=0), "duration_seconds"),
        (Request("Hello.", sampling=Sampling(1, 2, 1)), "top_p"),
        (reference(torch.ones(1, 48000), rate=0), None),
    ],
)
def test_a_refusal_knows_its_field(request_, field):
    with pytest.raises(InputError) as refusal:
        adapt_request(request_, catalog.TTS)
    assert refusal.value.field == field


def test_a_speaker_beyond_the_limit_gets_advice_that_can_be_followed(demo):
    with pytest.raises(InputError, match=r"has \[S7\], but a dialogue has at most 5 speakers"):
        demo.generate([Request("[S1] Yes. [S7] No.", task="dialogue", speaker_count=5)])


def test_an_error_takes_any_arguments_like_other_exceptions():
    assert [(error.field, error.message) for error in (InputError(), InputError("{a}", 1))] == [
        (None, ""),
        (None, "('{a}', 1)"),
    ]
