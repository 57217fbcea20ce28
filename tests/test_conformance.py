"""The engine against recordings of the official code."""

import json

import pytest
import torch
from support.cases import assert_close, cases, job_of, load_case, recorded, request_of
from support.comfy_host import read_wav
from support.paths import CONFORMANCE, MODELS

from mosstts import Sampling
from mosstts.codec.files import Codec
from mosstts.decode import loop
from mosstts.decode.graph import Stepper
from mosstts.decode.sampling import Sampler
from mosstts.decode.state import DecodeState, Job
from mosstts.families.delay import pooled
from mosstts.layers.placement import Placement
from mosstts.text import dialogue, normalizer
from mosstts.types import ignore_progress

LOGITS, LATENTS, WAVEFORM, PROBABILITIES = 5e-4, 5e-5, 1e-5, 1e-5
CPU = Placement(torch.device("cpu"), torch.float32, torch.float32)


@pytest.fixture
def audio_logits(monkeypatch):
    """Each [codebooks, codes] that a draw is given, in order."""
    seen, draw = [], Sampler.draw

    def spy(self, logits, uniforms, repeated=None):
        if repeated is not None:
            seen.append(logits[0].clone())
        return draw(self, logits, uniforms, repeated)

    monkeypatch.setattr(Sampler, "draw", spy)
    return seen


@pytest.mark.parametrize("case", cases("MossTTS"))
@torch.inference_mode()
def test_model(case, audio_logits):
    engine, request, expected = load_case(case), request_of(case), recorded(case)
    job = job_of(engine, request)
    channels = job.prompt.shape[1]
    assert torch.equal(job.prompt, expected["prompt"][:, :channels].long())

    (generated,) = loop.run(engine.main_part.bring(ignore_progress), [job], Stepper(None, pytest.fail), ignore_progress)
    assert_close(torch.cat(audio_logits)[: channels - 1], expected["first_logits"], LOGITS)
    assert generated.ended == (case["ended_by"] == "eos")
    rows = expected["generated"][:, :channels].long()
    # Delay's closing `audio_end` and `im_end` rows hold no audio and are never generated.
    assert torch.equal(generated.rows, rows[:-2] if engine.info.family == "delay" and generated.ended else rows)
    codes, cut = engine.family.codes(job, generated)
    assert torch.equal(codes, expected["codes"].long())
    assert cut == case["trimmed_frames"]

    (take,) = engine.generate([request])
    assert_close(take.audio.samples, torch.atleast_2d(expected["waveform"]), WAVEFORM)
    assert take.ending == ("natural" if generated.ended else "limit")


@pytest.mark.parametrize("case", cases("codec.encode"))
def test_encoding(case):
    encoder, expected = Codec.open(MODELS / case["codec"], CPU).encoder.bring(ignore_progress), recorded(case)
    samples = read_wav(CONFORMANCE / case["inputs"]["audio"])["waveform"][0].expand(encoder.spec.channels, -1)
    assert_close(encoder.latents(samples, ignore_progress), expected["latents"], LATENTS)
    assert torch.equal(encoder.encode(samples, expected["codes"].shape[1], ignore_progress), expected["codes"].long())


@pytest.mark.parametrize("case", cases("codec.decode"))
def test_decoding(case):
    decoder, expected = Codec.open(MODELS / case["codec"], CPU).decoder.bring(ignore_progress), recorded(case)
    assert_close(
        decoder.decode(expected["codes"].long(), ignore_progress), torch.atleast_2d(expected["waveform"]), WAVEFORM
    )


@pytest.mark.parametrize("path", sorted(CONFORMANCE.glob("sampling/*.json")), ids=lambda path: path.stem)
def test_sampling(path):
    case = json.loads(path.read_text())
    settings = Sampling(case["temperature"], case["top_p"], case["top_k"], case["repetition_penalty"])
    logits, history = torch.tensor(case["logits"])[None, :, :-1], torch.tensor(case["history"])
    job = Job(torch.zeros(1, 1 + history.shape[1]), history, settings, settings, 0, 1, 1)
    state = DecodeState.start([job], None, torch.zeros(1, 1), case["pad_code"] + 1, {})
    repeated = pooled(state.repeated()) if case["family"] == "delay" else state.repeated()

    chances, choices = state.audio_sampler.rank(logits, repeated[:, : logits.shape[1], :-1])
    probabilities = torch.zeros_like(chances).scatter(-1, choices, chances / chances.sum(-1, keepdim=True))
    assert_close(probabilities[0], torch.tensor(case["probabilities"])[:, :-1], PROBABILITIES)


@pytest.mark.parametrize(("name", "normalize"), [("v1.5", normalizer.normalize), ("ttsd", dialogue.normalize)])
def test_normalizer(name, normalize):
    pairs = json.loads((CONFORMANCE / "text" / f"normalise-{name}.json").read_text("utf-8"))
    assert [normalize(pair["input"]) for pair in pairs] == [pair["output"] for pair in pairs]
