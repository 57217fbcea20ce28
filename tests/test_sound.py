"""Sound effects of an exact length, and loops."""

from dataclasses import replace

import pytest
import torch
from support.cases import demo_voice
from support.families import tiny_diffusion

import mosstts
from mosstts import InputError, Request

BEEP = Request("A beep.", task="sound")


@pytest.fixture(scope="module")
def diffusion():
    return tiny_diffusion()


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("seconds", [0.5, 2.3, 4.1, 12.34])
def test_auto_gives_exactly_the_length_on_both_kinds_of_model(demo, diffusion, seconds, loop):
    for engine, steps in ((demo, Request.steps), (diffusion, 1)):
        audio = mosstts.render(engine, replace(BEEP, seconds=seconds, steps=steps), loop=loop).audio
        assert audio.samples.shape[1] == round(seconds * audio.rate)


@pytest.mark.parametrize("seconds", [1.0003, 2.0007, 14.0])
def test_a_loop_has_no_click_and_no_gap(demo, seconds):
    samples = mosstts.render(demo, replace(BEEP, seconds=seconds), loop=True).audio.samples[0]
    across = torch.cat([samples[-2400:], samples[:2400]])
    middle = samples[len(samples) // 2 :][:2400]
    assert across.diff().abs().max() <= 1.1 * middle.diff().abs().max()
    assert across.view(-1, 240).std(1).min() > 0.5 * middle.std()


def test_a_sound_that_the_model_ends_early_is_reported(demo):
    (warning,) = mosstts.render(demo, replace(BEEP, seconds=30)).warnings
    assert "followed by silence up to 30 s" in warning


def test_a_single_take_cannot_outlast_the_diffusion_model(diffusion):
    with pytest.raises(InputError, match="use the auto mode"):
        mosstts.render(diffusion, replace(BEEP, seconds=60), single_take=True)


def test_what_a_sound_model_cannot_use_is_named(demo, diffusion):
    request = replace(BEEP, seconds=0.5, steps=1, voices=(demo_voice("male"),), guidance=1, negative_prompt="Music.")
    assert [warning.split(":")[0] for warning in mosstts.render(diffusion, request).warnings] == [
        "male was ignored",
        "negative_prompt was ignored",
    ]
    assert "steps was ignored" in mosstts.render(demo, replace(BEEP, steps=1)).report


def test_the_diffusion_models_parts_take_turns(monkeypatch):
    engine, most = tiny_diffusion(), []
    monkeypatch.setattr("mosstts.runtime.memory.free_bytes", lambda _: 0)
    all_parts = (engine.text_encoder, engine.main_module, engine.decoder)
    engine.generate([replace(BEEP, seconds=1, steps=1)], lambda _: most.append(sum(p.resident for p in all_parts)))
    assert max(most) == 1
