"""The language models of Chatterbox and CosyVoice3 against the recordings of their official code."""

import pytest
import torch
from support.language_models import generate, load_network, open_model
from support.other_cases import case, model_folder, needs_cases, node_cases, recorded

from mosstts.core.types import Sampling, ignore_progress
from mosstts.decode.batch import Batch
from mosstts.decode.sampling import Sampler
from mosstts.kernels import wide_sampling
from mosstts.kernels.sampling import Settings
from mosstts.models.chatterbox import t3_multilingual, t3_turbo
from mosstts.models.chatterbox.t3 import STOP
from mosstts.models.cosyvoice.sampling import FIRST_DRAW, draw_avoiding_repeats
from mosstts.runtime.graphs import GraphRunner

pytestmark = needs_cases
CHATTERBOX = [name for name in node_cases("chatterbox") if "convert" not in name]
COSYVOICE = [name for name in node_cases("cosyvoice3") if "convert" not in name]
FAMILIES = {
    "chatterbox-turbo-tiny": "chatterbox-turbo",
    "chatterbox-mtl-tiny": "chatterbox",
    "cosyvoice3-tiny": "cosyvoice3",
}


@pytest.fixture(autouse=True, params=["ours", "torch"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", request.param)
    with torch.inference_mode():
        yield


def start(name):
    """The case's model, its network and its job."""
    settings, tensors = case(name), recorded(name)
    inputs = settings["inputs"]
    folder = model_folder(settings["model"])
    model, source = open_model(FAMILIES[settings["model"]], folder)
    sampling = Sampling(*(inputs[key] for key in ("temperature", "top_p", "top_k", "repetition_penalty")))
    common = (sampling, inputs["seed"], inputs["max_new_tokens"], 10)
    text_ids = tensors["text_ids"].flatten().tolist()
    if name in COSYVOICE:
        job = model.job(text_ids, settings["min_tokens"] // 2, tensors["prompt_speech_tokens"], *common)
        assert job.max_steps == min(settings["max_tokens"], inputs["max_new_tokens"])
    else:
        built_in = torch.load(folder / "conds.pt", weights_only=True)["t3"]
        speaker = tensors.get("speaker", built_in["speaker_emb"]).flatten()
        tokens = tensors.get("speaker_tokens", built_in["cond_prompt_speech_tokens"]).flatten()
        job = model.job(
            text_ids, speaker, tokens, *common, inputs.get("exaggeration", 0.5), inputs.get("guidance", 0.5)
        )
    return model, load_network(model, source), job


def logits_of_steps(network, job, count):
    """[rows, steps, choices]."""
    batch = Batch(GraphRunner(None))
    batch.reserve(network, [job], torch.inf)
    batch.join(network, job, ignore_progress)
    logits = []
    for _ in range(count):
        logits.append(network.logits(batch._state))
        batch.advance(network, 1, torch.inf)
    return torch.stack(logits, 1)


@pytest.mark.parametrize("name", CHATTERBOX + COSYVOICE)
def test_a_take_has_the_official_tokens(name):
    model, network, job = start(name)
    expected = recorded(name)
    (generated,) = generate(network, [job])
    assert generated.tokens[:, 1].tolist() == expected["picks" if name in CHATTERBOX else "generated"].tolist()
    assert generated.ended == (case(name)["ended_by"] != "limit")
    assert model.speech_tokens(generated).tolist() == expected["tokens"].tolist()


@pytest.mark.parametrize("name", CHATTERBOX)
def test_chatterbox_has_the_official_conditioning_and_logits(name):
    _, network, job = start(name)
    expected = recorded(name)
    first = slice(0, len(expected["conditioning"]))
    conditioning = network.prompt_vectors(job, first, False)
    if "turbo" in name:
        conditioning -= network.positions[first]
    torch.testing.assert_close(conditioning, expected["conditioning"], atol=2e-5, rtol=0)
    logits = logits_of_steps(network, job, len(expected["picks"]))[..., [*range(0, STOP, 128), STOP]]
    assert len(logits) == (2 if "mtl" in name and "unguided" not in name else 1)
    columns = [*range(logits.shape[2] - 1), -1]  # we drop the rows of Multilingual's head that follow the stop
    torch.testing.assert_close(logits, expected["logits"][: len(logits), :, columns], atol=5e-5, rtol=0)


@pytest.mark.parametrize("name", COSYVOICE)
def test_cosyvoice_has_the_official_logits(name):
    _, network, job = start(name)
    expected = recorded(name)
    logits = logits_of_steps(network, job, len(expected["generated"]))[0, ::8]
    torch.testing.assert_close(logits, expected["logits"], atol=5e-5, rtol=0)


@pytest.mark.parametrize("name", ["chatterbox-turbo-sampler", "chatterbox-mtl-sampler"])
def test_chatterbox_draws_with_the_official_chances(name):
    tensors = recorded(name)
    for given, all_chances, picks in zip(case(name)["settings"], tensors["chances"], tensors["picks"], strict=True):
        rules = t3_turbo.RULES if "turbo" in name else wide_sampling.Rules(min_p=given["min_p"])
        settings = Settings.of(
            given["temperature"], given["top_p"], given.get("top_k", 64), given["repetition_penalty"]
        )
        repeated = torch.zeros(1, 64, dtype=torch.bool)
        for logits, chances, pick in zip(tensors["logits"].unbind(1), all_chances, picks, strict=True):
            if "guidance" in given:
                logits = t3_multilingual.guided(
                    logits, torch.tensor([0]), torch.tensor([1]), torch.tensor(given["guidance"])
                )
            final = wide_sampling.final_logits(logits, repeated, settings, rules)
            torch.testing.assert_close((final[0] / given["temperature"]).softmax(0), chances, atol=1e-5, rtol=0)

            # The middle of each choice's share of the uniforms draws that choice.
            ranked, choices = chances.sort(descending=True)
            middles = (ranked.cumsum(0) - ranked / 2)[ranked > 1e-5]
            drawn = [Sampler(settings).draw_by(rules, logits, middle[None], repeated).item() for middle in middles]
            assert drawn == choices[: len(middles)].tolist()
            repeated[0, pick] = True


def test_cosyvoice_draws_the_official_tokens():
    tensors, inputs = recorded("cosyvoice3-sample"), case("cosyvoice3-sample")["inputs"]
    logits, uniforms = tensors["logits"], tensors["uniforms"]
    row = Settings.of(inputs["temperature"], inputs["top_p"], inputs["top_k"], 1.0)
    sampler = Sampler(Settings(*(setting.repeat(len(logits), 1, 1) for setting in row)))
    repeated = torch.zeros_like(logits, dtype=torch.bool)
    candidates = wide_sampling.final_logits(logits, repeated, sampler.settings, FIRST_DRAW).isfinite().sum(1)
    assert candidates.tolist() == tensors["candidates"].tolist()
    assert sampler.draw_by(FIRST_DRAW, logits, uniforms[:, 0], repeated).tolist() == tensors["first_pick"].tolist()
    tokens = draw_avoiding_repeats(sampler, logits, uniforms, repeated, tensors["history"][:, -10:].long(), 10 * 0.1)
    assert tokens.tolist() == tensors["tokens"].tolist()
