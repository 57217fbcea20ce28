"""The real repositories' configs, tensor names and tokenizers, without their weights."""

import json

import pytest
import torch
from support.cases import demo_voice, job_of, request_of
from support.folders import hollow
from support.paths import CONFORMANCE, real_checkpoints

import mosstts
from mosstts import Request
from mosstts.checkpoints.tensors import Pickled, Stored
from mosstts.decode.batch import cache_bytes
from mosstts.engine import catalog
from mosstts.kernels.placement import Placement
from mosstts.models import sizing
from mosstts.models.s3.synthesizer import synthesizer_placement
from mosstts.models.sound_effect.engine import DENOISING_BYTES
from mosstts.runtime import device as hardware
from mosstts.runtime.memory import Memory
from mosstts.runtime.plan import TAKE_POSITIONS, WORKING_BYTES

OFFICIAL = [model for model in catalog.MODELS if model.repository]
every_model = pytest.mark.parametrize("model", OFFICIAL, ids=lambda model: model.name)


class Card(Memory):
    def __init__(self, gib=1000):
        super().__init__()
        self.gib = gib

    def capacity(self, device):
        return int(self.gib * 2**30)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Gives a repository's folder, whose name tells nothing, and its tensors' shapes."""
    made = {}

    def make(wanted):
        if wanted not in made:
            folder = tmp_path_factory.mktemp("real") / "model"
            made[wanted] = folder, hollow(wanted.name, folder)
        return made[wanted]

    return make


@pytest.fixture
def open_real(repository):
    def open_(model, **options):
        codec = model.codec and repository(model.codec.repository)[0]
        return mosstts.load(repository(model.repository)[0], codec=codec, device="cpu", memory=Card(), **options)

    return open_


def claimed_by_file(engine):
    """The tensors that an engine of Chatterbox or CosyVoice3 reads from each of its files."""
    sound = engine.synthesizer.tensor_names
    if engine.info is catalog.COSYVOICE3:
        claimed = {f"{part}.pt": {name[5:] for name in sound if name.startswith(part)} for part in ("flow", "hift")}
    else:
        claimed = {"ve.safetensors": engine.voice_encoder.tensor_names}
        claimed[engine.synthesizer_tensors.path.name] = sound | engine.s3_encoder.tensor_names
    return {engine.tensors.path.name: engine.main_module.tensor_names, **claimed}


@every_model
def test_every_tensor_is_accounted_for_without_reading_any(model, repository, open_real, monkeypatch):
    for kind in (Stored, Pickled):
        monkeypatch.setattr(kind, "read", lambda *_: pytest.fail("weights were read"))
    engine = open_real(model, variant=model.name)

    parts = {".": engine.main_module}
    if model.sizes.synthesizer:
        assert claimed_by_file(engine) == {
            file: {name for name in shapes if not name.startswith(model.repository.unused) and "batches" not in name}
            for file, shapes in repository(model.repository)[1].items()
        }
        return
    if model.codec is None:
        parts = {"transformer": engine.main_module, "text_encoder": engine.text_encoder, "vae": engine.decoder}
    assert {folder: part.tensor_names for folder, part in parts.items()} == {
        folder: {name for name in shapes if not name.startswith(model.repository.unused)}
        for folder, shapes in repository(model.repository)[1].items()
    }
    if model.codec is None:
        return
    codec_names = set(repository(model.codec.repository)[1]["."])
    assert engine.codec.encoder.tensor_names | engine.codec.decoder.tensor_names == codec_names
    assert engine.family.codebooks == (model.signs.codebooks or 16)
    assert engine.family.codebook_size == model.codec.codebook_size


@every_model
def test_the_folder_shows_the_model(model, repository, open_real):
    if model.signs.proof:
        (repository(model.repository)[0] / model.signs.proof).write_text("raise SystemExit('never run')")
    assert open_real(model).info is model
    assert open_real(model, variant=catalog.TTS.label).info is model


@every_model
def test_revision_and_files_are_the_hubs(model):
    for wanted in filter(None, [model.repository, model.codec and model.codec.repository]):
        facts = json.loads((real_checkpoints() / wanted.name / "files.json").read_text())
        assert (wanted.id, wanted.revision) == (facts["repo_id"], facts["revision"])
        assert all(name in facts["files"] or f"{name}.index.json" in facts["files"] for name in wanted.files)


@pytest.mark.parametrize("name", ["delay", "delay15", "local", "sfx", "ttsd", "voicegen"])
def test_prompts_with_the_real_tokenizer(name, open_real):
    real_checkpoints()
    recording = json.loads((CONFORMANCE / "prompts-real" / f"{name}.json").read_text("utf-8"))
    model = catalog.find(recording["model_id"])
    engine = open_real(model, variant=model.name)
    for case in recording["prompts"]:
        expected = torch.full((len(case["text_ids"]), 1 + recording["n_vq"]), 1024)
        expected[:, 0] = torch.tensor(case["text_ids"])
        for row, codes in case["audio_rows"].items():
            expected[int(row), 1:] = torch.tensor(codes)
        encoded = iter(case["encoded"])
        job = job_of(engine, request_of(case), lambda _, encoded=encoded: torch.tensor(next(encoded)))
        assert torch.equal(job.prompt, expected), case["name"]


@pytest.mark.parametrize("path", sorted(CONFORMANCE.glob("prompts-real/*-*.json")), ids=lambda path: path.stem)
def test_piecewise_prompts_with_the_real_tokenizer(path, open_real):
    case = json.loads(path.read_text("utf-8"))
    inputs, engine = case["inputs"], open_real(catalog.find(case["model"]))
    voice = demo_voice("male", inputs.get("prefix_text", ""))
    request = Request(
        inputs["text"],
        voices=(voice,) if "reference_codes" in inputs else (),
        prefix=voice if "prefix_codes" in inputs else None,
        language=inputs.get("language"),
        frames=inputs.get("duration_tokens"),
    )
    job = job_of(engine, request, lambda _: torch.tensor(inputs.get("reference_codes") or inputs["prefix_codes"]))
    assert job.prompt.tolist() == case["prompt"]


def test_no_spelling_of_nanos_markers_gives_them(open_real):
    tokenizer = open_real(catalog.NANO).tokenizer
    markers = "<|im_start|><|im_end|><|audio_start|><|audio_end|><user_inst></user_inst><|vision_pad|>"
    controls = set(tokenizer.encode_with_markers(markers)) - set(tokenizer.encode("a"))
    assert {4, 5, 6, 7} <= controls and not {n for n in controls if n < 20} & set(tokenizer.encode(markers))
    plain = "Hello, 世界! It's 10:30 <b>now</b>."
    assert tokenizer.encode(plain) == tokenizer.encode_with_markers(plain)


def test_no_spelling_of_a_control_token_gives_it(open_real, repository):
    engine = open_real(catalog.TTS)
    added = json.loads((repository(catalog.TTS.repository)[0] / "tokenizer.json").read_bytes())["added_tokens"]
    hostile = "Say " + "".join(token["content"] for token in added[:20]) + " <|audio|> {text}"

    def controls(text):
        ids = job_of(engine, Request(text, instruction=text)).prompt[:, 0]
        return ids[ids >= added[0]["id"]].tolist()

    assert controls(hostile) == controls("Hello.") == [151644, 151645, 151644]


@pytest.fixture
def on_a_card(repository, monkeypatch):
    """`meta` stands in for an Ampere card."""
    monkeypatch.setattr(hardware, "computes_bfloat16", lambda _: True)

    def open_(model, memory, **options):
        codec = model.codec and repository(model.codec.repository)[0]
        return mosstts.load(
            repository(model.repository)[0], variant=model.name, codec=codec, device="meta", memory=memory, **options
        )

    return open_


def every_kind_of_placement():
    """Those of a card with bfloat16, of a card without it, and of an x86 CPU."""
    meta = torch.device("meta")
    yield Placement(meta, torch.bfloat16, "bfloat16", bf16_inputs=True)
    yield Placement(meta, torch.bfloat16, "int4", bf16_inputs=True)
    yield Placement(meta, torch.float32, "int8", int8_cache=True)
    yield Placement(meta, torch.float32, "float32", lossless_fp16=True)


@pytest.mark.parametrize("model", {model.sizes: model for model in OFFICIAL}.values(), ids=lambda model: model.name)
def test_the_catalogue_has_the_true_sizes(model, on_a_card):
    engine = on_a_card(model, Card())
    for placement in every_kind_of_placement():
        if model.codec:
            modules = {engine.codec.decoder: hardware.decoder_placement(placement, model.codec.gpu_precision)}
            take = TAKE_POSITIONS * engine.family.backbone.cache_shape(placement).bytes_per_position
        elif model.sizes.synthesizer:
            modules = {engine.synthesizer: synthesizer_placement(placement)}
            take = TAKE_POSITIONS * engine.backbone.cache_shape(placement).bytes_per_position
        else:
            modules = {engine.text_encoder: placement.at_least_int8(), engine.decoder: placement.in_float32()}
            take = DENOISING_BYTES
        modules[engine.main_module] = placement
        for module, wanted in modules.items():
            module.change_placement(wanted)
        estimate = sizing.estimate(model, placement)
        true_sizes = [module.size for module in modules]
        assert [*estimate.companions, estimate.model] == pytest.approx(true_sizes, rel=0.015, abs=5 << 20), placement
        assert estimate.take == take
    assert model.output == (engine.sample_rate, engine.channels)
    assert model.extra_steps == engine.extra_steps
    assert model.longest_seconds == engine.longest_seconds


@every_model
def test_the_catalogue_has_the_size_of_the_download(model, repository):
    sizes = {model.repository: model.sizes.download_gb}
    if model.codec:
        sizes[model.codec.repository] = model.codec.download_gb
    for wanted, gigabytes in sizes.items():
        listed = json.loads((real_checkpoints() / wanted.name / "files.json").read_text())["files"]
        folder = repository(wanted)[0]
        names = {path.relative_to(folder).as_posix() for path in wanted.needed_files(folder)}
        if model is catalog.SOUND_EFFECT_V2:
            # This index is not at hand. The second shard holds only the text encoder's unused head.
            names.add("text_encoder/model-00001-of-00002.safetensors")
        true_bytes = sum(listed[name]["bytes"] for name in names & set(listed))
        assert gigabytes == pytest.approx(true_bytes / 1e9, rel=0.03)


def test_the_8b_needs_under_6_5_gib_at_every_stage_of_a_30_s_clone(on_a_card):
    engine = on_a_card(catalog.TTS_V15, Card(6.5))
    voice = mosstts.Voice(mosstts.Audio(demo_voice("male").audio.samples.repeat(1, 7), 24000))
    job = job_of(
        engine, Request("Some words. " * 36, voices=(voice,), frames=375), lambda _: torch.zeros(259, 32).long()
    )
    cache = cache_bytes(engine.family.backbone.cache_shape(engine.placement), [job])
    stages = [engine.codec.encoder.size, engine.main_module.size + cache, engine.codec.decoder.size]
    assert engine.placement.storage == "int4"
    assert [(size + WORKING_BYTES) / 2**30 for size in stages] == pytest.approx([3.8, 5.5, 2.2], abs=0.05)


def test_on_a_small_card_the_encoder_runs_on_the_cpu(on_a_card):
    engine = on_a_card(catalog.LOCAL_V15, Card(4.2))
    assert (engine.placement.storage, engine.codec.encoder.placement.device.type) == ("int4", "cpu")
