"""Each stage from speech tokens to samples, against the official code's recordings and at their tolerances."""

from pathlib import Path

import pytest
import torch
from support import other_cases
from support.other_cases import case, model_folder, recorded
from support.synthesizers import snr, synthesizer

import mosstts
from mosstts.checkpoints.tensors import Tensors
from mosstts.kernels.placement import Placement
from mosstts.layers.weights import Weights
from mosstts.models.chatterbox.speaker import S3Encoder, built_in_speaker, read_speaker, read_timbre
from mosstts.models.chatterbox.voice_encoder import VoiceEncoder
from mosstts.models.s3.timbre import Timbre

pytestmark = other_cases.needs_cases
CHATTERBOX_TOLERANCES = {
    "noise_ends": 1e-5,
    "mu": 2e-5,
    "first_velocity": 1e-4,
    "mel": 1e-4,
    "f0": 2e-3,
    "source": 1e-3,
    "waveform": 1e-4,
}
COSYVOICE_TOLERANCES = {"first_velocity": 1e-4, "mel": 1e-4, "f0": 1e-3, "source": 3e-4, "waveform": 1e-4}
COSYVOICE_CASES = [*other_cases.node_cases("cosyvoice3"), "cosyvoice3-decode-faster", "cosyvoice3-decode-slower"]


@pytest.fixture(autouse=True, params=["", "torch"], ids=["our kernels", "PyTorch's operators"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("MOSSTTS_KERNELS", request.param)


def stages(model, tokens, timbre, inputs):
    """The first result of each stage of a take."""
    results = {}

    def watch(owner, name):
        method = getattr(owner, name)

        def watched(*arguments):
            result = method(*arguments)
            results.setdefault(name, result.clone())
            return result

        setattr(owner, name, watched)

    for owner, name in [(model, "flow_noise"), (model.flow, "encode"), (model.flow, "estimate"), (model, "mel")]:
        watch(owner, name)
    watch(model.vocoder.pitch, "forward")
    watch(model, "source")
    results["samples"] = model.synthesize(tokens, timbre, inputs.get("seed", 0), lambda: None, inputs.get("speed", 1))
    return results


def assert_recorded(actual, expected, tolerances):
    for name, tensor in actual.items():
        torch.testing.assert_close(tensor, expected[name], rtol=0, atol=tolerances[name], msg=f"{name}: {{}}".format)


def chatterbox_timbre(name):
    """The reference's mel is recorded only in part, so the voice is read as an engine reads it."""
    folder = model_folder(case(name)["model"])
    if "reference_audio" not in case(name)["inputs"]:
        return built_in_speaker(folder / "conds.pt").timbre
    audio = mosstts.read_audio(other_cases.FOLDER / case(name)["inputs"]["reference_audio"])
    exact = Placement(torch.device("cpu"), torch.float32, "float32")
    s3_encoder = S3Encoder(Weights(Tensors.open(next(folder.glob("s3gen*"))), exact))
    if "convert" in name:
        return read_timbre(audio, s3_encoder, lambda: None)
    voice_encoder = VoiceEncoder(Weights(Tensors.open(folder / "ve.safetensors"), exact))
    return read_speaker(audio, voice_encoder, s3_encoder, "turbo" in name, lambda: None).timbre


def cosyvoice_timbre(name):
    reference = recorded(Path(case(name)["inputs"]["reference_audio"]).stem.replace("-", "-reference-", 1))
    tokens = recorded(name)["flow_prompt_tokens"]
    return Timbre(tokens, reference["mel"].T[: 2 * len(tokens)], reference["speaker"])


@pytest.mark.parametrize("name", other_cases.node_cases("chatterbox"))
def test_chatterbox_gives_the_recorded_stages(name):
    expected = recorded(name)
    model = synthesizer(model_folder(case(name)["model"]))
    found = stages(model, expected["tokens"], chatterbox_timbre(name), case(name)["inputs"])
    noise = found["flow_noise"].T.flatten()
    is_cut = "mtl" in name and "convert" not in name
    actual = {
        "noise_ends": torch.stack([noise[:8], noise[-8:]]),
        "mu": found["encode"][0, -8:].T,
        "first_velocity": found["estimate"][:, -8:].mT,
        "mel": found["mel"].T,
        "f0": found["forward"],
        "source": found["source"][::11],
        "waveform": found["samples"][None, : 960 * (len(expected["tokens"]) - 1) if is_cut else None],
    }
    assert_recorded(actual, expected, CHATTERBOX_TOLERANCES)


@pytest.mark.parametrize("name", COSYVOICE_CASES)
def test_cosyvoice_gives_the_recorded_stages(name):
    expected = recorded(name)
    model = synthesizer(model_folder("cosyvoice3-tiny"))
    found = stages(model, expected["tokens"], cosyvoice_timbre(name), case(name)["inputs"])
    actual = {
        "first_velocity": found["estimate"][:, ::8].mT,
        "mel": found["mel"].T,
        "f0": found["forward"],
        "source": found["source"][::7],
        "waveform": found["samples"][None],
    }
    assert_recorded(actual, expected, COSYVOICE_TOLERANCES)


@pytest.mark.parametrize(("storage", "least_db"), [("float16", 55), ("int8", 30)])
@pytest.mark.parametrize("name", [*other_cases.node_cases("chatterbox"), *COSYVOICE_CASES])
def test_narrow_products_keep_the_recorded_mel(name, storage, least_db):
    expected = recorded(name)
    model = synthesizer(model_folder(case(name)["model"] or case(name)["codec"]), storage)
    timbre = chatterbox_timbre(name) if name.startswith("chatterbox") else cosyvoice_timbre(name)
    mel = model.mel(expected["tokens"], timbre, model.generator(case(name)["inputs"].get("seed", 0)), lambda: None)
    assert snr(mel.T, expected["mel"]) > least_db


def test_cosyvoice_vocodes_and_clips_a_loud_mel():
    expected = recorded("cosyvoice3-vocode")
    model = synthesizer(model_folder("cosyvoice3-tiny"))
    generator = model.generator(5)
    noise = model.flow_noise(generator, 4, 2)
    f0 = model.vocoder.pitch(expected["mel"].T, lambda: None)
    source = model.source(generator, f0)
    actual = {
        "flow_noise_corners": noise.T[[0, 1, 79]],
        "f0": f0,
        "source": source[::7],
        "waveform": model.vocoder(expected["mel"].T, source, lambda: None)[None],
    }
    assert_recorded(actual, expected, {**COSYVOICE_TOLERANCES, "flow_noise_corners": 1e-5})


def test_cosyvoices_source_has_the_recorded_noise_in_a_later_second():
    model = synthesizer(model_folder("cosyvoice3-tiny"))
    generator = model.generator(0)
    model.flow_noise(generator, 4, 2)
    unvoiced = model.source(generator, torch.zeros(51))[[0, 1, 24000]]
    mixer = model.vocoder.mixer
    noise = recorded("cosyvoice3-vocode")["source_noise_rows"]
    torch.testing.assert_close(unvoiced, torch.tanh(0.1 / 3 * noise @ mixer.shares + mixer.bias), rtol=0, atol=1e-6)
