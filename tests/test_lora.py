"""LoRA adapters: an adapter gives the audio of the same weights merged by hand, or is refused by name."""

import math
import shutil

import pytest
import torch
from support import adapters
from support.adapters import ALPHA, MATRICES, RANK, TABLES, merged_by_hand, trained, weights_of, write_adapter
from support.cases import demo_voice
from support.comfy_host import Graph
from support.families import FAMILIES, tiny, tiny_diffusion
from support.folders import copy
from support.nodes import demo_pipe
from support.paths import DEMO, MODELS, ROOT

import mosstts
from mosstts import CheckpointError, InputError, MossError, Request
from mosstts.checkpoints.adapter_files import find_adapters
from mosstts.cli import main
from mosstts.engine import catalog

DELAY = MODELS / "delay"
SCALE = ALPHA / RANK
QUERY = "language_model.layers.0.self_attn.q_proj"


def audio(engine):
    voices = (demo_voice("male"),) if engine.info.needs_reference else ()
    (take,) = engine.generate([Request("Hello world.", voices=voices, max_new_tokens=engine.extra_steps + 12, seed=1)])
    assert take.audio.seconds
    return take.audio.samples


def delay(folder=DELAY, **options):
    return mosstts.load(folder, variant="tts", codec=MODELS / "codec-v1", device="cpu", **options)


def assert_same_weights(engine, folder):
    expected = weights_of(folder)
    assert all(torch.equal(engine.tensors.read(name), expected[name]) for name in engine.tensors.names)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_an_adapter_gives_the_audio_of_the_weights_merged_by_hand(family, precision, tmp_path):
    name, codec, variant = FAMILIES[family]
    model, options = MODELS / name, {"codec": MODELS / codec}
    options |= {"variant": variant, "device": "cpu", "precision": precision}
    factors, products = trained(model, f"{MATRICES}|{TABLES}", unused=catalog.find(variant).repository.unused)
    lora = write_adapter(tmp_path / "lora", factors)

    adapted = mosstts.load(model, lora=lora, lora_strength=0.5, **options)
    by_hand = mosstts.load(merged_by_hand(model, tmp_path / "merged", (0.5 * SCALE, products)), **options)
    assert torch.equal(audio(adapted), audio(by_hand))
    assert not torch.equal(audio(adapted), audio(mosstts.load(model, **options)))
    assert adapted.main_module.size == by_hand.main_module.size


def test_adapters_chain_and_leave_the_first_engine_alone(tmp_path):
    first, first_products = trained(DELAY)
    second, second_products = trained(DELAY, "down_proj", seed=1)
    folders = [write_adapter(tmp_path / "first", first), write_adapter(tmp_path / "second", second)]
    by_hand = merged_by_hand(DELAY, tmp_path / "merged", (SCALE, first_products), (-0.5 * SCALE, second_products))

    bare = delay()
    chained = mosstts.with_lora(mosstts.with_lora(bare, folders[0]), folders[1], -0.5)
    assert_same_weights(chained, by_hand)
    assert_same_weights(delay(lora=folders, lora_strength=[1, -0.5]), by_hand)
    assert_same_weights(bare, DELAY)
    assert chained.description.endswith("LoRA first at 1, LoRA second at -0.5")


def test_the_fingerprint_follows_an_adapters_values_and_not_its_place(tmp_path):
    factors, _ = trained(DELAY)
    lora = write_adapter(tmp_path / "lora", factors)
    engines = [
        delay(),
        delay(lora=lora),
        delay(lora=lora, lora_strength=0.9),
        delay(lora=[lora, lora]),
        delay(lora=write_adapter(tmp_path / "alpha", factors, lora_alpha=3)),
        delay(lora=write_adapter(tmp_path / "other", trained(DELAY, seed=1)[0])),
    ]
    assert len({engine.fingerprint for engine in engines}) == len(engines)
    assert delay(lora=copy(lora, tmp_path / "moved")).fingerprint == engines[1].fingerprint
    assert engines[1].fingerprints(lambda _: None).released is None


def test_an_adapter_of_a_part_of_the_model_finds_that_part(tmp_path):
    factors, products = trained(DELAY, wrapped="language_model.")
    engine = delay(lora=write_adapter(tmp_path / "lora", factors))
    assert_same_weights(engine, merged_by_hand(DELAY, tmp_path / "merged", (SCALE, products)))


@pytest.mark.parametrize(
    ("config", "of_query", "of_others"),
    [
        ({"use_rslora": True}, ALPHA / math.sqrt(RANK), ALPHA / math.sqrt(RANK)),
        ({"alpha_pattern": {"proj": 1, r"layers\.\d+\.self_attn\.q_proj": 32}}, 32 / RANK, SCALE),
        ({"r": 64, "rank_pattern": {"_proj": RANK}, "use_dora": False, "init_lora_weights": "gaussian"}, SCALE, SCALE),
    ],
)
def test_the_scale_follows_the_config(config, of_query, of_others, tmp_path):
    query, query_products = trained(DELAY, "q_proj")
    others, other_products = trained(DELAY, "up_proj")
    engine = delay(lora=write_adapter(tmp_path / "lora", query | others, **config))
    by_hand = merged_by_hand(DELAY, tmp_path / "merged", (of_query, query_products), (of_others, other_products))
    assert_same_weights(engine, by_hand)


def test_a_module_that_was_trained_whole_is_blended_in_from_a_pickle(tmp_path):
    factors, products = trained(DELAY, "q_proj")
    head = weights_of(DELAY)["lm_heads.1.weight"].float()
    lora = write_adapter(tmp_path / "lora", factors | {"lm_heads.1.weight": -head})
    torch.save(adapters.read(lora / "adapter_model.safetensors"), lora / "adapter_model.bin")
    (lora / "adapter_model.safetensors").unlink()
    changes = (SCALE / 4, products), (-0.5, {"lm_heads.1.weight": head})
    assert_same_weights(delay(lora=lora, lora_strength=0.25), merged_by_hand(DELAY, tmp_path / "merged", *changes))


@pytest.mark.parametrize(
    ("config", "more", "message"),
    [
        ({"peft_type": "IA3"}, {}, "is of the kind IA3"),
        ({"use_dora": True}, {}, "uses DoRA"),
        ({"init_lora_weights": "pissa_niter_4"}, {}, "trained from 'pissa_niter_4'"),
        ({"lora_alpha": "8"}, {}, "`lora_alpha` is not a number"),
        ({"alpha_pattern": {"(": 1}}, {}, "no regular expression"),
        ({"base_model_name_or_path": "OpenMOSS-Team/MOSS-TTS-v1.5"}, {}, r"trained on MOSS-TTS v1.5 \(Delay 8B\), not"),
        ({"base_model_name_or_path": "D:\\models\\MOSS-TTSD-v1.0\\"}, {}, "trained on MOSS-TTSD v1.0, not"),
        ({}, {f"{QUERY}.lora_magnitude_vector": torch.ones(3)}, "lora_magnitude_vector, which is no part"),
        ({}, {"extra.lora_A.weight": torch.ones(2, 2)}, "only one of lora_A and lora_B for extra"),
        ({}, {"speaker_encoder.weight": torch.ones(2)}, "that model has no speaker_encoder.weight"),
        ({}, {"emb_ext.0.weight": torch.ones(5000, 2)}, r"emb_ext.0.weight of \[5000, 2\], not of"),
        ({}, {f"{QUERY}.lora_A.weight": torch.ones(RANK + 1, 2)}, "factors of the shapes"),
    ],
)
def test_an_adapter_that_cannot_be_applied_whole_is_refused(config, more, message, tmp_path):
    lora = write_adapter(tmp_path / "lora", trained(DELAY, "q_proj")[0] | more, **config)
    with pytest.raises(CheckpointError, match=message):
        delay(lora=lora)


def test_another_models_adapter_is_refused_before_a_download(tmp_path, empty_hub):
    lora = write_adapter(tmp_path / "lora", trained(DELAY)[0], base_model_name_or_path="OpenMOSS-Team/MOSS-TTS")
    with pytest.raises(CheckpointError, match=r"trained on MOSS-TTS \(Delay 8B\), not on MOSS-TTS Nano"):
        mosstts.load("nano", lora=lora)
    unnamed = write_adapter(tmp_path / "unnamed", trained(DELAY)[0], base_model_name_or_path="me/mine")
    with pytest.raises(CheckpointError, match=r"does not fit MOSS-TTS Nano.*It was trained on me/mine"):
        tiny("nano", lora=unnamed)


def test_an_adapter_for_a_head_that_is_tied_to_an_embedding_is_refused(tmp_path):
    factors, _ = trained(MODELS / "nano-tiny", r"c_attn\.weight|audio_lm_heads")
    with pytest.raises(CheckpointError, match=r"changes audio_lm_heads\.0\.weight alone"):
        tiny("nano", lora=write_adapter(tmp_path / "lora", factors))


def test_a_change_to_a_tensor_that_is_never_read_is_named(tmp_path):
    factors, _ = trained(MODELS / "local", r"q_proj|language_model\.embed_tokens")
    engine = tiny("local", lora=write_adapter(tmp_path / "lora", factors))
    assert any("embed_tokens.weight, which plays no part" in warning for warning in engine.warnings)


def test_a_file_that_is_named_wins_over_the_usual_one(tmp_path):
    factors, products = trained(DELAY)
    lora = write_adapter(tmp_path / "lora", factors)
    (lora / "adapter_model.safetensors").rename(lora / "epoch5.safetensors")
    with pytest.raises(CheckpointError, match="give the file of its weights that name"):
        delay(lora=lora)
    write_adapter(lora, trained(DELAY, seed=1)[0])
    engine = delay(lora=f'"{lora / "epoch5.safetensors"}"')
    assert_same_weights(engine, merged_by_hand(DELAY, tmp_path / "merged", (SCALE, products)))


def test_a_failed_training_is_named(tmp_path):
    factors, _ = trained(DELAY, "q_proj")
    factors[f"{QUERY}.lora_B.weight"][0, 0] = math.nan
    with pytest.raises(CheckpointError, match="its training failed"):
        audio(delay(lora=write_adapter(tmp_path / "lora", factors)))


def test_models_and_settings_that_take_no_adapter(tmp_path):
    lora = write_adapter(tmp_path / "runs" / "checkpoint-500", trained(DELAY)[0])
    int4 = ROOT / "tests" / "data" / "formats" / "int4-v1"
    for call, message in [
        (lambda: tiny_diffusion(lora=lora), "is a diffusion model"),
        (lambda: mosstts.load(int4, codec=MODELS / "codec-v1", lora=lora), "holds int4 weights.*--lora FOLDER"),
        (lambda: delay(lora=lora.parent), "has no adapter_config.json.*such as checkpoint-500"),
        (lambda: delay(lora=tmp_path / "absent"), r"there is no folder .*absent\. Correct the path\.$"),
        (lambda: delay(lora=lora, lora_strength=math.nan), "lora_strength is nan"),
        (lambda: delay(lora=lora, lora_strength=[1, 1]), "has 2 values"),
        (lambda: delay(lora_strength=0.5), "no effect without lora"),
        (lambda: delay(lora=[lora] * 17), "16 adapters at most"),
    ]:
        with pytest.raises(MossError, match=message):
            call()


def test_an_adapter_beside_the_weights_is_named_until_it_is_applied(tmp_path):
    model = write_adapter(copy(DELAY, tmp_path / "model"), trained(DELAY)[0])
    assert any("LoRA adapter beside its weights" in warning for warning in delay(model).warnings)
    assert not mosstts.with_lora(delay(model), model).warnings


def test_an_adapter_named_as_the_model_says_where_it_belongs(tmp_path):
    lora = write_adapter(tmp_path / "lora", trained(DELAY)[0])
    shutil.copyfile(DELAY / "config.json", lora / "config.json")
    torch.save({}, lora / "training_args.bin")
    with pytest.raises(CheckpointError, match=r"holds a LoRA adapter and no model.*Load LoRA"):
        mosstts.load(lora)


def test_the_menu_finds_adapters_in_subfolders_once(tmp_path):
    for name in ("a/norsk", "a/run/checkpoint-1", "b/norsk", "a/.cache/old"):
        write_adapter(tmp_path / name, {})
    (tmp_path / "a" / "style.safetensors").touch()
    found = find_adapters([tmp_path / "a", tmp_path / "a" / "run", tmp_path / "b", tmp_path / "absent"])
    assert found == {"norsk": tmp_path / "a/norsk", "run/checkpoint-1": tmp_path / "a/run/checkpoint-1"}


@pytest.fixture
def demo_adapter(tmp_path):
    """Its tensors, and Demo with them merged by hand at a strength of 0.25."""
    factors, products = trained(DEMO / "model")
    strong = {name: 3 * factor for name, factor in factors.items()}  # a weaker one leaves Demo's codes as they are
    return strong, merged_by_hand(DEMO / "model", tmp_path / "merged", (9 * SCALE / 4, products))


def test_the_command_takes_an_adapter(demo_adapter, tmp_path):
    factors, by_hand = demo_adapter
    lora = str(write_adapter(tmp_path / "lora", factors))
    runs = {
        "adapted": ["demo", "--lora", lora, "--lora-strength", "0.25"],
        "by_hand": [str(by_hand), "--codec", str(DEMO / "codec")],
        "bare": ["demo"],
    }
    for name, model in runs.items():
        assert main(["say", "Hello world.", "-o", str(tmp_path / f"{name}.wav"), "--model", *model]) == 0
    adapted, merged, bare = ((tmp_path / f"{name}.wav").read_bytes() for name in runs)
    assert adapted == merged != bare


def test_quantize_calibrates_a_model_with_its_adapter(demo_adapter, tmp_path):
    factors, by_hand = demo_adapter
    lora = ["--lora", str(write_adapter(tmp_path / "lora", factors)), "--lora-strength", "0.25"]
    for name, model in (("adapted", ["demo", *lora]), ("by_hand", [str(by_hand), "--codec", str(DEMO / "codec")])):
        assert main(["quantize", *model, "--takes", "1", "--device", "cpu", "-o", str(tmp_path / name)]) == 0
    adapted, merged = weights_of(tmp_path / "adapted"), weights_of(tmp_path / "by_hand")
    assert all(torch.equal(adapted[name], merged[name]) for name in merged)


def test_a_servers_engine_takes_no_adapter(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "opener", None)
    with pytest.raises(InputError, match="Give the server the adapter"):
        mosstts.with_lora(demo, tmp_path)


def test_the_node_merges_and_follows_its_files(host, demo_adapter):
    factors, by_hand = demo_adapter
    folder = write_adapter(host.base / "models" / "loras" / "speech" / "mine", factors)
    assert (
        "speech/mine" in host.request("/object_info/MossTTSLoadLoRA")["MossTTSLoadLoRA"]["input"]["required"]["lora"][0]
    )

    def spoken(lora=None, **loader):
        graph = Graph(host)
        pipe = graph.add("MossTTSModelLoader", model_variant=catalog.DEMO.label, **loader)
        if lora:
            pipe = graph.add("MossTTSLoadLoRA", moss_pipe=pipe, lora=lora, strength=0.25)
        return graph.run(graph.add("MossTTSGenerate", moss_pipe=pipe, text="Hello world.")).values[0]["waveform"]

    merged = spoken(local_model_path=str(by_hand), codec_local_path=str(DEMO / "codec"))
    assert torch.equal(spoken("speech\\mine"), merged)
    write_adapter(folder, {name: 0 * factor for name, factor in factors.items()})
    assert torch.equal(spoken("speech\\mine"), spoken())
    assert not torch.equal(spoken(), merged)

    graph = Graph(host)
    pipe = graph.add("MossTTSLoadLoRA", moss_pipe=demo_pipe(graph), lora="../loras/speech/mine")
    assert "there is no adapter called" in graph.run(graph.add("MossTTSGenerate", moss_pipe=pipe, text="Yes.")).message
