"""The memory plan's rules, the refusals before a download, and the defaults that follow from memory."""

import types

import pytest
import torch
from support.cases import demo_voice
from support.paths import MODELS

import mosstts
from mosstts import InputError, Request
from mosstts.cli import main
from mosstts.core.types import ignore_progress
from mosstts.engine import catalog
from mosstts.kernels.placement import Placement
from mosstts.models import defaults
from mosstts.runtime import device as hardware
from mosstts.runtime import plan
from mosstts.runtime.memory import Memory
from mosstts.runtime.plan import WORKING_BYTES, CachePlan, Footprint

GIB = 1 << 30
CPU = torch.device("cpu")
MPS = torch.device("mps")
LADDER = [
    Footprint(Placement(CPU, torch.bfloat16, storage), model, companions=(20,), take=1, batch=4)
    for storage, model in (("bfloat16", 100), ("int8", 50), ("int4", 25))
]


class Limited(Memory):
    def __init__(self, capacity):
        super().__init__()
        self.bytes = capacity

    def capacity(self, device):
        return self.bytes


@pytest.mark.parametrize(
    ("room", "storage"),
    [
        (124, "bfloat16"),
        (123, "int8"),  # the decoder and a useful batch count
        (51, "int8"),  # taking turns, though everything would stay in int4
        (50, "int4"),
        (26, "int4"),
        (25, None),
    ],
)
def test_auto_keeps_everything_on_the_device_and_takes_turns_before_it_takes_int4(room, storage):
    chosen = plan.choose(LADDER, WORKING_BYTES + room)
    assert (chosen and chosen.placement.storage) == storage


def test_a_precision_that_was_asked_for_may_take_turns_and_its_decoder_must_fit():
    assert plan.choose(LADDER[:1], WORKING_BYTES + 101) is LADDER[0]
    large_decoder = Footprint(LADDER[0].placement, 10, companions=(20,), take=1, batch=4)
    assert plan.choose([large_decoder], WORKING_BYTES + 19) is None


@pytest.mark.parametrize(
    ("room", "batch", "can_park", "expected"),
    [
        (195, 32, True, CachePlan(45, 40, 0, keeps_companions=True)),
        (175, 2, True, CachePlan(25, 20, 0, keeps_companions=True)),
        (175, 32, True, CachePlan(75, 70, 0, keeps_companions=False)),
        (175, 32, False, CachePlan(25, 20, 0, keeps_companions=True)),  # rather than read the decoder again
        (155, 1, False, CachePlan(55, 10, 0, keeps_companions=False)),
    ],
)
def test_the_decoder_makes_way_only_for_a_useful_batch(room, batch, can_park, expected):
    assert plan.plan_cache(WORKING_BYTES + room, 100, 50, take=10, batch=batch, can_park=can_park) == expected


def test_the_cache_may_grow_for_runaways_but_only_within_its_room():
    limits = [plan.plan_cache(WORKING_BYTES + room, 0, 0, 10, 2, True).max_cache for room in (100, 25, 5)]
    assert limits == [40, 25, 10]


def test_cuda_graphs_take_their_share_of_the_room():
    graphs = plan.GRAPH_BYTES_PER_TAKE
    capacity = WORKING_BYTES + 20 * graphs
    budget = plan.plan_cache(capacity, 0, 0, take=3 * graphs, batch=32, can_park=True, has_graphs=True)
    assert (budget.cache, budget.graphs) == (15 * graphs, 5 * graphs)


def test_a_folder_is_planned_by_its_own_sizes_and_not_the_catalogues():
    def load(room):
        return mosstts.load(MODELS / "local", codec=MODELS / "codec-v1", device="cpu", memory=Limited(room))

    roomy = load(WORKING_BYTES + (64 << 20))
    assert roomy.placement.storage == "float32"
    with pytest.raises(InputError, match=r"in int4 needs 0.6 GiB, but cpu can give 0.5 GiB"):
        load(WORKING_BYTES)


@pytest.mark.parametrize(
    ("name", "precision", "gib", "remedy"),
    [
        ("tts", "bfloat16", 12, "Set precision to auto: it fits in int8"),
        ("tts", "auto", 2, r"Nano \(100M\) does the same job and fits. Choose that \(nano\)"),
        ("ttsd", "auto", 5, r"\(Local 4B\) does the same job"),
        ("sound-effect", "auto", 5, "MOSS-SoundEffect v2.0 does the same job"),
        ("voice-generator", "auto", 1, r"GiB. Close other programs, or choose another device"),
    ],
)
def test_a_refusal_comes_before_the_download_and_says_what_would_fit(name, precision, gib, remedy, hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setattr(hardware, "computes_bfloat16", lambda _: True)
    with pytest.raises(InputError, match=rf"needs [\d.]+ GiB, but meta can give {gib}.0 .*{remedy}"):
        mosstts.load(name, precision=precision, device="meta", memory=Limited(gib * GIB))
    assert hub.requests == []


@pytest.fixture
def published(hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    hub.publish(catalog.TTS.repository, MODELS / "delay")
    return hub


def load_8b(gib=64, **options):
    return mosstts.load("tts", codec=MODELS / "codec-v1", device="cpu", memory=Limited(gib * GIB), **options)


def test_a_deferred_engine_downloads_for_the_first_valid_request(published):
    engine = load_8b(defer_download=True)
    assert engine.description.endswith("The first run downloads 17.0 GB.")
    for bad in (Request(" "), Request("Hello.", max_new_tokens=32)):
        with pytest.raises(InputError):
            engine.generate([Request("Hello."), bad])
    assert published.requests == []

    stages = []
    (take,) = engine.generate([Request("Hello.", max_new_tokens=40)], lambda progress: stages.append(progress.stage))
    assert "downloading" in stages and "downloads" not in engine.description
    ordinary = load_8b()
    assert engine.fingerprint == ordinary.fingerprint
    assert torch.equal(take.audio.samples, ordinary.generate([Request("Hello.", max_new_tokens=40)])[0].audio.samples)


def test_int4_is_announced_before_the_download_and_python_downloads_at_once(published):
    tight = load_8b(gib=7, defer_download=True)
    assert tight.warnings[0].startswith("Only int4 fits") and published.requests == []
    assert load_8b().folder.is_dir()


def test_the_command_downloads_nothing_for_an_empty_text(published, tmp_path, capsys):
    assert main(["say", "...", "--model", "nano", "-o", str(tmp_path / "out.wav")]) == 2
    assert "no words" in capsys.readouterr().err
    assert published.requests == []


def test_a_listener_evicts_nothing_that_fits_beside_it_and_the_encoder_goes_first(monkeypatch):
    engine = mosstts.load("demo", device="cpu")
    engine.generate([Request("Hello.", voices=(demo_voice("male"),))])
    modules = (engine.main_module, engine.codec.decoder, engine.codec.encoder)
    guest = mosstts.load("demo", device="cpu").codec.encoder
    total = WORKING_BYTES + engine.main_module.size + engine.codec.decoder.size + guest.size
    monkeypatch.setattr("mosstts.runtime.memory.free_bytes", lambda _: total - sum(m.resident_bytes for m in modules))
    engine.memory.make_room(guest, WORKING_BYTES)
    assert [module.resident for module in modules] == [True, True, False]
    engine.memory.make_room(guest, WORKING_BYTES + 1)
    assert [module.resident for module in modules] == [True, False, False]


def test_modules_that_take_turns_load_once_for_a_whole_batch_also_with_a_listener(monkeypatch):
    engine = mosstts.load("demo", device="cpu")
    guest = mosstts.load("demo", device="cpu").codec.decoder
    engine.memory.add_guest(guest)
    modules = (engine.main_module, engine.codec.decoder, guest)
    total = WORKING_BYTES + guest.size + engine.main_module.size // 2
    monkeypatch.setattr("mosstts.runtime.memory.free_bytes", lambda _: total - sum(m.resident_bytes for m in modules))
    loaded = []

    def on_progress(progress):
        if progress.stage == "loading" and progress.done == 0:
            loaded.append(progress.subject)

    for _ in engine.takes([Request("Yes."), Request("One two three."), Request("Red green.")], on_progress):
        engine.memory.make_room(guest, WORKING_BYTES)
        guest.load(ignore_progress)
    assert loaded == [catalog.DEMO.label, "codec decoder"]


def test_the_kept_cache_counts_as_resident_and_goes_before_the_weights():
    engine = mosstts.load("demo", device="cpu")
    module = engine.main_module
    assert module.kept_state is engine.scheduler
    resident_at_release = []
    module.kept_state = types.SimpleNamespace(kept_bytes=5, release=lambda: resident_at_release.append(module.resident))
    module.load(ignore_progress)
    assert module.resident_bytes == module.size + 5
    module.evict()
    assert resident_at_release == [True]


@pytest.fixture
def mac(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)

    def with_ram(gib, macos=14):
        monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: macos >= major)
        monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=gib * GIB, available=4 * GIB))

    return with_ram


@pytest.mark.parametrize(("gib", "macos", "name"), [(8, 14, "nano"), (16, 14, "local-v1.5"), (16, 13, "nano")])
def test_a_macs_default_model_suits_its_ram(mac, gib, macos, name):
    mac(gib, macos)
    assert defaults.default_model("auto").name == name
    assert defaults.default_model("cpu") is catalog.NANO


def test_on_a_mac_nano_runs_on_the_cpu_unless_mps_is_named(mac):
    mac(16)
    assert mosstts.load("nano", defer_download=True).device == CPU
    assert mosstts.load("nano", device="mps", defer_download=True).device == MPS
    assert mosstts.load("realtime", defer_download=True).device == MPS


def test_cuda_graphs_can_be_turned_off_by_word_or_by_boolean(monkeypatch):
    monkeypatch.setattr("mosstts.models.scheduled_engine.cuda_capture", lambda _: object())
    engines = [mosstts.load("demo", device="cpu", cuda_graphs=value) for value in ("auto", True, "off", False)]
    assert [engine.scheduler.graphs.replays for engine in engines] == [True, True, False, False]
    with pytest.raises(InputError, match="cuda_graphs: 'on' is not known"):
        mosstts.load("demo", cuda_graphs="on")
