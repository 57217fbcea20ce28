"""What is loaded, evicted and copied on cards of common sizes, under ComfyUI's real memory management.

The models have their real sizes. The function above each test runs in a process that has a mock card.
"""

import types

import psutil
import pytest
import torch
from support import null_cuda
from support.mock_card import Card
from support.null_cuda.bookkeeping import bookkeeping
from support.paths import DEMO, whisper_folder

from mosstts.engine import catalog

MIB = 1 << 20
GIB = 1 << 30
FEW_BYTES = 64 * MIB  # prompts, audio and the like; the smallest large module has 1,696 MiB
WINDOWS_RESERVE = 600 * MIB
SENTENCE = "The keeper of lighthouse {} climbed the stairs at dusk, and trimmed the wick before the fog came in. "
LOCAL = catalog.LOCAL_V15.label
LARGE = catalog.TTS_V15.label
ENCODER = "codec encoder"
DECODER = "codec decoder"


def set_machine(free_ram_gib, frames=3):
    """Windows' reserve, this much free RAM, and shortcuts that save time without changing what is allocated."""
    from comfy import model_management
    from pack.mosstts.decode.batch import Row
    from pack.mosstts.layers.transformer import Transformer

    model_management.EXTRA_RESERVED_VRAM = WINDOWS_RESERVE
    total = psutil.virtual_memory().total
    psutil.virtual_memory = lambda: types.SimpleNamespace(total=total, available=free_ram_gib * GIB)
    # The mock computes nothing, so a take would never end by itself, and one block of a network is as good as all.
    Row.is_done = property(lambda row: row.steps >= frames)
    Transformer.run_blocks = lambda network, x, view, rotation, on_layer=None: network.blocks[0](x, view, rotation)


def run_node(name, *arguments, **inputs):
    import pack

    return pack.NODE_CLASS_MAPPINGS[name]().load(*arguments, **inputs)


def open_engine(label):
    (pipe,) = run_node("MossTTSModelLoader", label)["result"]
    return pipe.model


def request(sentences=1, voice="male", seed=0):
    from pack.mosstts import Request, Voice
    from pack.mosstts.audio.reading import read_audio

    text = "".join(SENTENCE.format(index) for index in range(sentences))
    return Request(text, voices=(Voice(read_audio(DEMO / "voices" / f"{voice}.wav")),), seed=seed)


def measure(work):
    """The mock's counts for `work(on_progress)`, with the names of the modules that came onto the card."""
    loaded = []

    def on_progress(progress):
        if progress.stage == "loading" and progress.done == 0:
            loaded.append(progress.subject)

    null_cuda.counts()
    with bookkeeping():
        work(on_progress)
    return {**null_cuda.counts()._asdict(), "loaded": loaded}


def generate(engine, *requests):
    return measure(lambda on_progress: engine.generate(requests, on_progress))


def assert_moved_no_weights(run):
    assert run["loaded"] == []
    assert run["bytes_to_card"] + run["bytes_to_host"] + run["bytes_from_holes"] < FEW_BYTES


def assert_left_the_reserve(card, *runs):
    """Windows would spill into RAM beyond this, where the mock and Linux raise an error only at the card's end."""
    assert max(run["peak_bytes"] for run in runs) <= (card.vram - card.taken) * MIB - WINDOWS_RESERVE


def choose_before_downloading(cards):
    """The loader's summary or error for each card and model, and then the error of an empty text."""
    import pack

    set_machine(free_ram_gib=16)
    answers = []
    for vram, label in cards:
        null_cuda.set_card(86, 24576, taken=24576 - vram + 1024)
        try:
            answers.append(run_node("MossTTSModelLoader", label)["ui"]["moss_summary"][0])
        except pack.mosstts.InputError as error:
            answers.append(str(error))
    with pytest.raises(pack.mosstts.InputError) as refusal:
        pack.mosstts.render(open_engine(LOCAL), pack.mosstts.Request(" "))
    return [*answers, str(refusal.value)]


def test_precision_is_chosen_and_the_8b_is_refused_on_6_gb_before_any_request_to_the_hub(on_card, hub, monkeypatch):
    expected = {
        (6144, LARGE): f"in int4 needs 5.5 GiB, but cuda:0 can give 4.4 GiB. {LOCAL} does the same job and fits.",
        (8192, LARGE): "on cuda:0, int4, sdpa. The first run downloads 24.1 GB.",
        (12288, LARGE): "int8",
        (16384, LARGE): "int8",
        (24576, LARGE): "bfloat16",
        (6144, LOCAL): "int8",
        (8192, LOCAL): "int8",
        (12288, LOCAL): "bfloat16, sdpa. The first run downloads 17.6 GB.",
    }
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    *answers, empty_text = on_card(choose_before_downloading, list(expected), card=Card(vram=24576), comfy=True)
    for answer, wanted in zip(answers, expected.values(), strict=True):
        assert wanted in answer
    assert "text is empty" in empty_text
    assert hub.requests == []


def describe_pipes():
    from comfy.cli_args import args

    def pipe_of(label, **inputs):
        return run_node("MossTTSModelLoader", label, **inputs)["result"][0]

    def replays(**inputs):
        return pipe_of(catalog.DEMO.label, **inputs).model.scheduler.graphs.replays

    planned = pipe_of(LOCAL)
    demo = pipe_of(catalog.DEMO.label)
    seen = {
        "planned": [planned.sample_rate, str(planned.device), planned.model_id, str(planned.dtype), planned.patcher],
        "demo": [demo.patcher.part.name, demo.processor.codec.spec.sample_rate, bool(demo.processor.tokenizer)],
        "replays": [replays(), replays(cuda_graphs="off")],
    }
    args.disable_cuda_graphs = True
    seen["replays"].append(replays())
    return seen


def test_the_pipe_is_right_before_the_download_and_graphs_can_be_turned_off(on_card):
    assert on_card(describe_pipes, comfy=True) == {
        "planned": [48000, "cuda:0", catalog.LOCAL_V15.id, "torch.bfloat16", None],
        "demo": [catalog.DEMO.label, 24000, True],
        "replays": [True, False, False],
    }


def clone_and_listen(whisper):
    set_machine(free_ram_gib=3)
    engine = open_engine(LOCAL)
    runs = {"first": generate(engine, request()), "second": generate(engine, request(seed=1))}
    (listener,) = run_node("MossTTSListener", "base", local_model_path=whisper)
    torch.backends.cudnn.enabled = False  # the mock lacks it

    def speak_and_listen(on_progress):
        for _, take in engine.takes([request(seed=2), request(seed=3)], on_progress):
            listener.hear(take.audio, on_progress=on_progress)

    runs["with a listener"] = measure(speak_and_listen)
    runs["after it"] = generate(engine, request(seed=4))
    return runs


def test_on_8_gb_model_and_decoder_stay_after_the_encoder_and_beside_a_listener(on_card, real_size_models):
    card = Card(vram=8192, taken=1100)
    runs = on_card(clone_and_listen, whisper_folder(), card=card, comfy=True, models=real_size_models)
    assert runs["first"]["loaded"] == [ENCODER, LOCAL, DECODER]
    assert runs["first"]["bytes_to_host"] < FEW_BYTES, "the encoder was parked"
    assert_moved_no_weights(runs["second"])
    assert runs["with a listener"]["loaded"] == ["Whisper"]
    assert_moved_no_weights(runs["after it"])
    assert_left_the_reserve(card, *runs.values())


def read_eight_minutes():
    import pack

    set_machine(free_ram_gib=16, frames=40)
    engine = open_engine(LARGE)
    text = request(sentences=80)
    assert engine.info.expected_frames(text.text) / engine.info.frame_rate > 8 * 60
    return measure(lambda on_progress: pack.mosstts.render(engine, text, on_progress=on_progress))


def test_on_16_gb_the_8b_is_read_once_for_eight_minutes_of_text(on_card, real_size_models):
    card = Card(vram=16384)
    run = on_card(read_eight_minutes, card=card, comfy=True, models=real_size_models)
    assert run["loaded"] == [ENCODER, LARGE, DECODER]
    assert run["bytes_from_holes"] < (catalog.TTS_V15.sizes.download_gb + catalog.CODEC_V1.download_gb) * 1e9
    assert run["bytes_to_host"] < FEW_BYTES
    assert_left_the_reserve(card, run)


def take_turns():
    set_machine(free_ram_gib=16)
    engine = open_engine(LOCAL)
    requests = [request(sentences=count) for count in (1, 2, 3, 1, 2, 3)]
    return [generate(engine, *requests) for _ in range(2)]


@pytest.mark.parametrize(("vram", "moving"), [(6144, [LOCAL, DECODER]), (8192, [DECODER])])
def test_for_a_batch_on_a_small_card_modules_take_one_turn_and_wait_in_ram(on_card, real_size_models, vram, moving):
    card = Card(vram=vram)
    first, second = on_card(take_turns, card=card, comfy=True, models=real_size_models)
    assert first["loaded"] == [ENCODER, LOCAL, DECODER]
    assert first["bytes_to_host"] < catalog.LOCAL_V15.sizes.model.int8 * MIB + FEW_BYTES, "the encoder was parked"
    assert second["loaded"] == moving
    assert second["bytes_from_holes"] < FEW_BYTES
    assert_left_the_reserve(card, first, second)


def image_model(gib):
    """A patcher of the kind that ComfyUI's own loaders make, whose weights are zeros that take no RAM."""
    from comfy import model_management, model_patcher, ops

    layers = torch.nn.Sequential(*(ops.manual_cast.Linear(8192, 8192, bias=False) for _ in range(8 * gib)))
    for layer in layers:
        layer.weight = torch.nn.Parameter(torch.empty(8192, 8192, dtype=torch.bfloat16), requires_grad=False)
    model_management.MAX_PINNED_MEMORY = -1
    return model_patcher.CoreModelPatcher(layers, torch.device("cuda", 0), torch.device("cpu"))


def paint(patcher):
    """Dynamic VRAM brings each layer onto the card when it first runs."""
    from comfy import model_management

    with torch.inference_mode():
        model_management.load_models_gpu([patcher])
        patcher.model(torch.zeros(1, 8192, dtype=torch.bfloat16, device="cuda"))
    return patcher.loaded_size()


def speak_between_images(label):
    from comfy import model_management

    set_machine(free_ram_gib=16)
    painter = image_model(gib=8)
    seen = {"image before": paint(painter)}
    engine = open_engine(label)
    seen["runs"] = [generate(engine, request(seed=seed)) for seed in range(2)]
    seen["precision"] = engine.main_module.placement.storage
    seen["known to ComfyUI"] = sum(patcher.loaded_size() for patcher in model_management.loaded_models())
    seen["image meanwhile"] = painter.loaded_size()
    seen["image after"] = paint(painter)
    seen["ours after"] = engine.main_module.resident_bytes + engine.scheduler.kept_bytes
    return seen


@pytest.mark.parametrize("dynamic_vram", [False, True])
def test_on_12_gb_an_image_model_makes_way_and_gets_the_card_back(on_card, real_size_models, dynamic_vram):
    card = Card(vram=12288)
    options = {"card": card, "comfy": True, "dynamic_vram": dynamic_vram, "models": real_size_models}
    seen = on_card(speak_between_images, LOCAL, **options)
    assert seen["image before"] >= 8 * GIB
    assert seen["precision"] == "bfloat16", "the image model's memory counts as available"
    assert seen["image meanwhile"] < 2 * GIB
    assert seen["runs"][0]["loaded"] == [ENCODER, LOCAL, DECODER]
    assert_moved_no_weights(seen["runs"][1])
    assert [run["captures"] for run in seen["runs"]] == [1, 0]
    unknown_bytes = seen["runs"][1]["used_bytes"] - seen["known to ComfyUI"]
    assert abs(unknown_bytes) < 32 * MIB, "ComfyUI does not count the KV cache that is kept"
    assert_left_the_reserve(card, *seen["runs"])
    assert (seen["image after"], seen["ours after"]) == (8 * GIB, 0)


def make_two_sounds():
    from pack.mosstts import Request

    set_machine(free_ram_gib=3)
    torch.backends.cudnn.enabled = False  # the mock lacks it
    engine = open_engine(catalog.SOUND_EFFECT_V2.label)
    return [generate(engine, Request("Rain.", task="sound", seconds=1, steps=1, seed=seed)) for seed in range(2)]


def test_on_8_gb_the_three_networks_of_the_diffusion_model_stay(on_card, real_size_models):
    card = Card(vram=8192)
    first, second = on_card(make_two_sounds, card=card, comfy=True, models=real_size_models)
    assert len(first["loaded"]) == 3
    assert_moved_no_weights(second)
    assert_left_the_reserve(card, first, second)
