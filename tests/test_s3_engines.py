"""The engines of Chatterbox and CosyVoice3 as a whole: the recorded cases, and tiny random checkpoints."""

import importlib.util
import json
from dataclasses import replace
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from support import other_cases, s3_checkpoints
from support.adapters import ALPHA, MATRICES, RANK, TABLES, merged_by_hand, trained, write_adapter
from support.cases import assert_close, demo_voice
from support.folders import copy
from support.other_cases import needs_cases

import mosstts
from mosstts import Audio, CheckpointError, InputError, Request, Sampling, Voice
from mosstts.checkpoints import pickles
from mosstts.checkpoints.repository import Repository
from mosstts.checkpoints.store import Store
from mosstts.checkpoints.tensors import Tensors
from mosstts.core.types import ignore_progress
from mosstts.engine import catalog

every_model = pytest.mark.parametrize("name", s3_checkpoints.NAMES)
VOICE = demo_voice("male", "One two three.")
REQUEST = Request("Hello there, world.", voices=(VOICE,), max_new_tokens=10, seed=3)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("s3")
    return {name: s3_checkpoints.tiny(name, root / name) for name in s3_checkpoints.NAMES}


def load(folder, **options):
    return mosstts.load(folder, **{"device": "cpu", "watermark": False, **options})


def samples(engine, request=REQUEST):
    (take,) = engine.generate([request])
    assert take.audio.seconds
    return take.audio.samples


@needs_cases
@pytest.mark.parametrize("name", other_cases.node_cases())
def test_a_recorded_case(name):
    case = other_cases.case(name)
    inputs = case["inputs"]
    engine = load(other_cases.model_folder(case["model"]))
    voice = None
    if "reference_audio" in inputs:
        reference = mosstts.read_audio(other_cases.FOLDER / inputs["reference_audio"])
        voice = Voice(reference, inputs.get("reference_text", ""))
    if case["node"] == "MossTTSConvertVoice":
        source = mosstts.read_audio(other_cases.FOLDER / inputs["audio"])
        (audio,) = engine.convert([source], voice, inputs["seed"], ignore_progress)
    else:
        sampling = Sampling(**{key: inputs.get(key, value) for key, value in vars(engine.info.sampling).items()})
        given = {key: value for key, value in inputs.items() if hasattr(REQUEST, key)}
        (take,) = engine.generate([Request(**given, voices=(voice,) if voice else (), sampling=sampling)])
        audio = take.audio
    assert engine.info.label == case["model_variant"]
    assert_close(audio.samples, other_cases.recorded(name)["waveform"], 1e-4)


@every_model
def test_a_take_is_the_same_alone_in_a_batch_and_streamed(name, folders):
    engine = load(folders[name])
    alone = samples(engine)
    other = replace(REQUEST, text="Another text, and a longer one.", voices=(demo_voice("female"),), seed=4)
    assert torch.equal(engine.generate([other, REQUEST])[1].audio.samples, alone)

    batch = engine.live_batch()
    dropped, kept = batch.add(other, ignore_progress), batch.add(REQUEST, ignore_progress)
    batch.step(ignore_progress)
    assert dropped.stop().ending == "empty"
    while (piece := kept.read(1)) is None:
        batch.step(ignore_progress)
    assert torch.equal(piece.samples, alone)
    assert kept.result.ending == "limit"


@every_model
@pytest.mark.parametrize(
    "options", [{"precision": "int8", "kv_cache": "int8"}, {"precision": "int4"}, {"precision": "bfloat16"}]
)
def test_smaller_precisions_speak(name, options, folders):
    engine = load(folders[name], **options)
    assert samples(engine).shape == samples(load(folders[name])).shape
    assert options["precision"] in engine.description


@every_model
def test_a_voice_is_read_once_and_the_encoders_leave(name, folders):
    engine = load(folders[name])
    stages = []
    for _ in range(2):
        stages.append(set())
        again = replace(VOICE, audio=Audio(VOICE.audio.samples.clone(), VOICE.audio.rate))
        engine.generate([replace(REQUEST, voices=(again,))], lambda progress: stages[-1].add(progress.stage))
    assert "encoding" in stages[0] - stages[1]
    assert [module for module in engine.memory._loaded if module.resident] == [engine.main_module, engine.synthesizer]


@every_model
@pytest.mark.parametrize("stage", ["encoding", "loading", "generating", "decoding"])
def test_cancel_leaves_the_engine_usable(name, stage, folders):
    def cancel(progress):
        if progress.stage == stage:
            raise KeyboardInterrupt

    engine = load(folders[name])
    with pytest.raises(KeyboardInterrupt):
        engine.generate([REQUEST], cancel)
    assert torch.equal(samples(engine), samples(load(folders[name])))


@every_model
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_an_adapter_gives_the_audio_of_the_weights_merged_by_hand(name, precision, folders, tmp_path):
    targets = rf"{MATRICES}|{TABLES}|spkr_enc\.weight|to_q\.weight"
    factors, products = trained(folders[name], targets, unused=catalog.find(name).repository.unused)
    adapted = load(folders[name], precision=precision, lora=write_adapter(tmp_path / "lora", factors))
    by_hand = load(merged_by_hand(folders[name], tmp_path / "merged", (ALPHA / RANK, products)), precision=precision)
    assert torch.equal(samples(adapted), samples(by_hand))
    assert not torch.equal(samples(adapted), samples(load(folders[name], precision=precision)))


@every_model
def test_every_file_belongs_to_the_fingerprint(name, folders, tmp_path):
    folder = copy(folders[name], tmp_path / "copy")
    fingerprints = [load(folder).fingerprint]
    assert fingerprints == [load(folders[name]).fingerprint]
    for file in catalog.find(name).repository.files:
        path = folder / file
        if path.suffix == ".safetensors":
            data = bytearray(path.read_bytes())
            length = int.from_bytes(data[:8], "little")
            unused = catalog.find(name).repository.unused
            header = json.loads(data[8 : 8 + length])
            entry = next(
                entry for key, entry in header.items() if key.endswith("weight") and not key.startswith(unused)
            )
            data[8 + length + entry["data_offsets"][0]] ^= 1
            path.write_bytes(data)
        elif path.suffix == ".pt":
            contents = torch.load(path, weights_only=True)
            (contents["t3"]["speaker_emb"] if "t3" in contents else list(contents.values())[-1]).add_(1)
            torch.save(contents, path)
        else:
            path.write_bytes(path.read_bytes() + b"\n")
        fingerprints.append(load(folder).fingerprint)
    assert len(set(fingerprints)) == len(fingerprints)


def test_takes_that_lost_their_kanji_are_not_resumed_once_pykakasi_is_there(folders, monkeypatch):
    engine = load(folders["chatterbox"])
    fingerprints = set()
    for is_installed in (False, True):
        monkeypatch.setattr("mosstts.text.kanji.can_read_kanji", lambda is_installed=is_installed: is_installed)
        fingerprints.add(engine.fingerprint)
    assert len(fingerprints) == 2


@pytest.mark.parametrize("name", ["chatterbox-turbo", "chatterbox"])
def test_chatterbox_does_not_clone_the_silence_that_a_reference_starts_with(name, folders):
    engine, results = load(folders[name]), []
    for speaker in ("male", "female"):
        audio = demo_voice(speaker).audio
        late = Voice(Audio(torch.nn.functional.pad(audio.samples, (15 * audio.rate, 0)), audio.rate))
        results.append(mosstts.convert_voice(engine, VOICE.audio, late))
        assert any("is mostly silent in its first" in warning for warning in results[-1].warnings)
    assert not torch.equal(results[0].audio.samples, results[1].audio.samples)


def test_a_conversion_says_that_an_adapter_does_nothing(folders, tmp_path):
    lora = write_adapter(tmp_path / "lora", trained(folders["chatterbox"])[0])
    result = mosstts.convert_voice(load(folders["chatterbox"], lora=lora), VOICE.audio)
    assert any("LoRA has no effect" in warning for warning in result.warnings)


def test_the_watermark_is_on_by_default(folders):
    marked, plain = mosstts.load(folders["chatterbox"], device="cpu"), load(folders["chatterbox"])
    assert marked.fingerprint != plain.fingerprint
    assert 0 < (samples(marked) - samples(plain)).norm() < samples(plain).norm()
    converted = [next(engine.convert([VOICE.audio], None, 0, ignore_progress)).samples for engine in (marked, plain)]
    assert not torch.equal(*converted)


def test_the_files_that_the_makers_code_downloads_serve_too(folders, tmp_path):
    folder = copy(folders["chatterbox"], tmp_path / "models" / "ResembleAI--chatterbox")
    (folder / "t3_mtl23ls_v3.safetensors").rename(folder / "t3_mtl23ls_v2.safetensors")
    for stem in ("s3gen", "ve"):
        torch.save(load_file(folder / f"{stem}.safetensors"), folder / f"{stem}.pt")
        (folder / f"{stem}.safetensors").unlink()
    assert torch.equal(samples(load("chatterbox", store=Store(folder.parent))), samples(load(folders["chatterbox"])))


def test_a_vocoder_as_cosyvoices_training_saves_it(folders, tmp_path):
    folder = copy(folders["cosyvoice3"], tmp_path / "tuned")
    trained_vocoder = {f"generator.{name}": value for name, value in torch.load(folder / "hift.pt").items()}
    torch.save(
        {**trained_vocoder, "discriminator.mpd.weight": torch.ones(2), "epoch": 3, "step": 9}, folder / "hift.pt"
    )
    assert torch.equal(samples(load(folder)), samples(load(folders["cosyvoice3"])))


def test_a_pickle_is_mapped_anew_so_that_its_read_pages_leave_memory(folders, monkeypatch):
    path = folders["cosyvoice3"] / "flow.pt"
    expected = torch.load(path)
    monkeypatch.setattr(pickles, "MAX_TOUCHED_BYTES", path.stat().st_size // 10)
    with mock.patch.object(pickles, "read_pickle", wraps=pickles.read_pickle) as opened:
        tensors = Tensors.open(path)
        assert all(torch.equal(tensors.read(name), tensor) for name, tensor in expected.items())
    assert 4 <= opened.call_count <= 11


def test_without_conds_only_the_built_in_voice_is_missing(folders, tmp_path):
    folder = copy(folders["chatterbox-turbo"], tmp_path / "tuned")
    (folder / "conds.pt").unlink()
    engine = load(folder)
    assert torch.equal(samples(engine), samples(load(folders["chatterbox-turbo"])))
    with pytest.raises(InputError, match=r"has no conds\.pt, which is the built-in voice"):
        samples(engine, replace(REQUEST, voices=()))


@every_model
def test_a_missing_or_cut_file_is_named(name, folders, tmp_path):
    for number, file in enumerate(set(catalog.find(name).repository.files) - {"conds.pt", "Cangjie5_TC.json"}):
        folder = copy(folders[name], tmp_path / str(number))
        (folder / file).unlink()
        with pytest.raises(CheckpointError, match=file.rpartition("/")[2]):
            load(folder)
        if not file.endswith(".txt"):  # a list of merges has no end that could be missed
            (folder / file).write_bytes((folders[name] / file).read_bytes()[:50])
            with pytest.raises(CheckpointError, match=file.rpartition("/")[2]):
                samples(load(folder))


@every_model
def test_a_download_takes_only_the_files_that_are_used(name, folders, hub, monkeypatch, tmp_path):
    repository = catalog.find(name).repository
    published = copy(folders[name], tmp_path / "published")
    (published / "llm.rl.pt").write_bytes(b"large")
    hub.publish(repository, published)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert torch.equal(samples(load(name)), samples(load(folders[name])))
    folder = Store.default().find(repository)
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    assert {file for file in files if not file.startswith(".")} == set(repository.files)


def test_a_fine_tune_on_the_hub_opens_with_its_variant(folders, hub, monkeypatch):
    hub.publish(Repository("someone/tuned", "main", ()), folders["chatterbox-turbo"])
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert load("someone/tuned", variant="chatterbox-turbo").info is catalog.CHATTERBOX_TURBO


@pytest.mark.parametrize(("name", "package"), [("cosyvoice3", "onnxruntime"), ("chatterbox", "resemble-perth")])
def test_a_missing_package_is_named_before_the_download(name, package, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=f"pip install {package}"):
        mosstts.load(name, device="cpu", defer_download=True)
