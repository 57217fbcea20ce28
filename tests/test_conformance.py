"""The engine against recordings of the official code."""

import json

import pytest
import torch
from support.cases import assert_close, cases, job_of, load_case, recorded, request_of
from support.comfy_host import read_wav
from support.paths import CONFORMANCE, MODELS

from mosstts import Sampling
from mosstts.core.types import ignore_progress
from mosstts.decode.job import Job
from mosstts.decode.sampling import Sampler
from mosstts.decode.state import DecodeState
from mosstts.kernels import sampling
from mosstts.kernels.placement import Placement
from mosstts.layers.cache import CacheShape, KVCache
from mosstts.models.moss.codec.files import Codec
from mosstts.models.moss.delay import pooled
from mosstts.models.sound_effect import denoise
from mosstts.models.sound_effect.dit import DiT
from mosstts.text import dialogue, normalizer

LOGITS, LATENTS, WAVEFORM, PROBABILITIES = 5e-4, 5e-5, 1e-5, 1e-5
SFX = [case for case in cases("MossTTS", "sfx") if case.id.startswith("sfx-")]
CPU = Placement(torch.device("cpu"), torch.float32, "float32")


@pytest.fixture
def drawn_from(monkeypatch):
    """Each [channels, choices] that a draw is given, in order: as it comes, and after the penalty."""
    seen, draw = {"text": [], "audio": [], "penalised": []}, Sampler.draw

    def spy(self, logits, uniforms, repeated=None):
        seen["text" if repeated is None else "audio"].append(logits[0].clone())
        if repeated is not None:
            seen["penalised"].append(sampling.penalise(logits, repeated, self.settings.penalty)[0])
        return draw(self, logits, uniforms, repeated)

    monkeypatch.setattr(Sampler, "draw", spy)
    return seen


def assert_logits(actual, expected):
    """Realtime's special codes are banned here, and not in the recordings."""
    assert actual.isinf().sum(1).max() <= 3
    assert_close(actual, expected.masked_fill(actual.isinf(), -torch.inf), LOGITS)


@pytest.mark.parametrize("case", cases("MossTTS", ("delay", "ttsd", "voicegen", "local", "nano", "realtime")) + SFX)
@torch.inference_mode()
def test_model(case, drawn_from):
    engine, request, expected = load_case(case), request_of(case), recorded(case)
    job = job_of(engine, request)
    channels = job.prompt.shape[1]
    assert torch.equal(job.prompt, expected["prompt"][:, :channels].long())

    ((_, generated),) = engine.run([job], pytest.fail, ignore_progress)
    assert_logits(torch.cat(drawn_from["audio"])[: channels - 1], expected["first_logits"])
    assert generated.ended == (case["ended_by"] == "eos")
    rows = expected["generated"][:, :channels].long()
    if "last_logits" in expected:  # these families' recordings leave out the step that ends a take
        assert torch.equal(generated.before_end, rows)
        last = torch.cat(drawn_from["penalised"]).split(channels - 1)[len(rows) - 1]
        assert_logits(last, expected["last_logits"])
    else:  # Delay's closing `audio_end` and `im_end` rows hold no audio and are never generated
        assert torch.equal(generated.tokens, rows[:-2] if engine.info.family == "delay" and generated.ended else rows)
    if "stop_logits" in expected:
        assert_logits(torch.cat(drawn_from["text"]), expected["stop_logits"])
    codes, cut = engine.family.codes(job, generated)
    assert torch.equal(codes, expected["codes"].long())
    assert cut == case["trimmed_frames"]

    (take,) = engine.generate([request])
    assert_close(take.audio.samples, torch.atleast_2d(expected["waveform"]), WAVEFORM)
    assert take.ending == ("natural" if generated.ended else "limit")


@pytest.mark.parametrize("case", cases("MossTTS", "sfx2"))
@torch.inference_mode()
def test_diffusion(case, monkeypatch):
    engine, request, expected = load_case(case), request_of(case), recorded(case)
    velocities, walks, forward, run = [], [], DiT.forward, denoise.run
    monkeypatch.setattr(DiT, "forward", lambda *given: velocities.append(forward(*given)) or velocities[-1])

    def watched(dit, state, *rest):
        walks.append((state.latents.T.flatten(), run(dit, state, *rest)))
        return walks[-1][1]

    monkeypatch.setattr(denoise, "run", watched)
    (take,) = engine.generate([request])
    (noise, latents), encoder = walks[0], engine.text_encoder.load(ignore_progress)

    for kind, ids, velocity in zip(("", "negative_"), engine.prompts(request, []), velocities[0], strict=False):
        assert_close(velocity[::25].T, expected[f"first_{kind}velocity"], 1e-4)
        if ids:
            assert ids == expected[f"{kind}prompt"].tolist()
            assert_close(encoder(ids, lambda: None), expected[f"{kind}context"], 5e-5)
    assert sum(map(len, velocities)) == case["passes"]
    assert_close(torch.stack([noise[:8], noise[-8:]]), expected["noise_ends"], 1e-5)
    assert_close(engine.schedule.noise_levels(request.steps)[:-1], expected["sigmas"], 1e-5)
    assert_close(latents[: case["frames"] + 16].T, expected["latents"], 2e-4)
    assert_close(take.audio.samples, expected["waveform"], 3e-5)


@pytest.mark.parametrize("case", cases("codec.encode"))
def test_encoding(case):
    encoder, expected = Codec.open(MODELS / case["codec"], CPU).encoder.load(ignore_progress), recorded(case)
    samples = read_wav(CONFORMANCE / case["inputs"]["audio"])["waveform"][0].expand(encoder.spec.channels, -1)
    assert_close(encoder.latents(samples, ignore_progress), expected["latents"], LATENTS)
    assert torch.equal(encoder.encode(samples, expected["codes"].shape[1], ignore_progress), expected["codes"].long())


@pytest.mark.parametrize("case", cases("codec.decode"))
def test_decoding(case):
    decoder, expected = Codec.open(MODELS / case["codec"], CPU).decoder.load(ignore_progress), recorded(case)
    assert_close(
        decoder.decode(expected["codes"].long(), ignore_progress), torch.atleast_2d(expected["waveform"]), WAVEFORM
    )


@pytest.mark.parametrize("path", sorted(CONFORMANCE.glob("sampling/*.json")), ids=lambda path: path.stem)
def test_sampling(path):
    case = json.loads(path.read_text())
    settings = Sampling(case["temperature"], case["top_p"], case["top_k"], case["repetition_penalty"])
    logits, history = torch.tensor(case["logits"])[None, :, :-1], torch.tensor(case["history"])
    job = Job(torch.zeros(1, 1 + history.shape[1]), history, settings, settings, 0, 1, 1)
    cache = KVCache(CacheShape(1, 1, 1, torch.float32), 1, 1, CPU.device)
    state = DecodeState.idle(cache, 1, job.channels, case["pad_code"] + 1, {}, fused=False)
    state.start_row(0, job, torch.zeros(1), {})
    repeated = pooled(state.repeated()) if case["family"] == "delay" else state.repeated()

    chances, choices = sampling.rank(logits, repeated[:, : logits.shape[1], :-1], state.audio_sampler.settings)
    probabilities = torch.zeros_like(chances).scatter(-1, choices, chances / chances.sum(-1, keepdim=True))
    assert_close(probabilities[0], torch.tensor(case["probabilities"])[:, :-1], PROBABILITIES)


@pytest.mark.parametrize(("name", "normalize"), [("v1.5", normalizer.normalize), ("ttsd", dialogue.normalize)])
def test_normalizer(name, normalize):
    pairs = json.loads((CONFORMANCE / "text" / f"normalise-{name}.json").read_text("utf-8"))
    assert [normalize(pair["input"]) for pair in pairs] == [pair["output"] for pair in pairs]
