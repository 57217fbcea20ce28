"""The parts of SoundEffect v2.0 that the recordings of the official code do not reach."""

from dataclasses import replace

import pytest
import torch
from support.cases import assert_close
from support.families import tiny_diffusion
from support.paths import MODELS

from mosstts import GenerationError, InputError, Request
from mosstts.core.types import ignore_progress
from mosstts.models.sound_effect import vae
from mosstts.models.sound_effect.caption import clean_caption
from mosstts.models.sound_effect.dit import MAX_TEXT_TOKENS

RAIN = Request("Rain.", task="sound", seconds=0.5, steps=1)


@pytest.fixture(scope="module")
def engine():
    return tiny_diffusion()


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("typed", "cleaned"),
    [
        ("雷声，很响！远处、近处。", "雷声,很响!远处、近处。"),
        ("<rain> &amp;amp; wind", "<rain> & wind"),
        ("“It’s ﬁne”", '"It\'s fine"'),
        (" Cafe\u0301\x07\n\t noise\ufeff ", "Café noise"),
    ],
)
def test_a_caption_is_cleaned_as_the_model_expects(typed, cleaned):
    assert clean_caption(typed) == cleaned


def test_long_prompts_are_cut_with_a_warning_and_the_duration_stays(engine):
    warnings = []
    caption, negative = engine.prompts(replace(RAIN, text="rain " * 600, negative_prompt="music " * 600), warnings)
    suffix = engine.tokenizer.encode(" duration: 0.5s")
    assert len(caption) == len(negative) == MAX_TEXT_TOKENS
    assert caption[-len(suffix) :] == suffix
    assert [warning.field for warning in warnings] == ["ambient_sound", "negative_prompt"]


@pytest.mark.parametrize("tokens", [0, 3, MAX_TEXT_TOKENS - 1])
def test_one_key_stands_for_all_of_a_prompts_padding(engine, tokens):
    dit = engine.main_module.load(ignore_progress)
    context = normal(tokens, dit.spec.text_width)
    padded = torch.cat([context, torch.zeros(MAX_TEXT_TOKENS - tokens, dit.spec.text_width)])
    prompts = [dit.cache_text(context), dit.cache_text(padded)]
    assert [prompt[0].keys.shape[2] for prompt in prompts] == [tokens + 1, MAX_TEXT_TOKENS]
    time = dit.embed_times(torch.tensor([500.0]))
    short, full = dit(normal(20, dit.spec.latent_width), time, prompts, lambda: None)
    assert_close(short, full, 1e-4)


def test_the_chunks_of_the_vae_join_without_a_seam(engine, monkeypatch):
    decoder = engine.decoder.load(ignore_progress)
    latents = normal(60, engine.spec.latent_width)
    whole = decoder.decode(latents, 60, ignore_progress)
    monkeypatch.setattr(vae, "CHUNK_FRAMES", 14)
    assert_close(decoder.decode(latents, 45, ignore_progress), whole[:, : 45 * decoder.hop], 3e-5)


def test_errors_and_warnings_carry_their_field(engine):
    with pytest.raises(InputError) as refusal:
        engine.generate([replace(RAIN, seconds=31)])
    assert refusal.value.field == "duration_seconds"
    assert [warning.field for warning in tiny_diffusion(codec=MODELS / "codec-v1").warnings] == ["codec_local_path"]


@pytest.mark.parametrize(("part", "cause"), [("main_module", "model computed"), ("decoder", "decoder gave")])
def test_values_that_are_not_finite_are_an_error(part, cause):
    engine = tiny_diffusion()
    with torch.inference_mode():
        next(getattr(engine, part).load(ignore_progress).buffers()).fill_(torch.nan)
    with pytest.raises(GenerationError, match=cause):
        engine.generate([RAIN])


def test_a_denoising_step_can_be_cancelled_after_every_block(engine):
    seen = []
    engine.generate([replace(RAIN, steps=2)], seen.append)
    steps_done = [progress.done for progress in seen if progress.stage == "generating"]
    assert steps_done == [0] * engine.spec.layers + [1] * (engine.spec.layers + 1) + [2]
