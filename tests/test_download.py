"""Downloading, against a hub and a proxy on loopback."""

import shutil
import ssl
import subprocess
import sys
import threading
import types
from dataclasses import replace
from pathlib import Path

import pytest
import trustme
from support.folders import copy
from support.hub import HANG_UP, Hub, Proxy
from support.paths import MODELS, ROOT

import mosstts
from mosstts import CheckpointError, DownloadError, Request
from mosstts.checkpoints import retry
from mosstts.checkpoints.store import Store
from mosstts.core.types import ignore_progress
from mosstts.engine import catalog
from mosstts.runtime.memory import Memory

REPOSITORY = catalog.TTS.repository
SOURCE = MODELS / "delay"
SHARDS = {path.name for path in SOURCE.glob("*.safetensors")}
SHARD = min(SHARDS)
INDEX = "model.safetensors.index.json"
NEEDED = {"config.json", "tokenizer.json", INDEX, *SHARDS}
PAGE = b"<html>Sign in to use this network</html>"
PORTAL = (200, {"Content-Type": "text/html"}, PAGE)
CUT_BYTES = 100_000


class Cancel(BaseException):
    pass


class InstantClock:
    """Time passes only in a download's pauses, and at once."""

    seconds = 0.0

    def now(self):
        return self.seconds

    def sleep(self, seconds, cancelled):
        self.seconds += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(retry, "clock", InstantClock())
    monkeypatch.setattr(retry, "last_answers", {})
    return retry.clock


@pytest.fixture
def store(hub, clock, tmp_path, monkeypatch):
    hub.publish(REPOSITORY, SOURCE)
    hub.files[REPOSITORY.id, REPOSITORY.revision, "modeling_moss_tts.py"] = b"raise SystemExit"
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    return Store(tmp_path / "models")


@pytest.fixture
def new_session():
    """The library reads proxies, certificates and offline mode when it makes its session, and then keeps it."""
    from huggingface_hub import utils

    forget = getattr(utils, "close_session", None) or utils.reset_sessions
    forget()
    yield
    forget()


@pytest.fixture
def tls_hub(store, new_session, tmp_path, monkeypatch):
    """Takes the plain hub's place. Its certificate is trusted only through the usual variables."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(tmp_path / "authority.pem"))
    with Hub(context) as hub:
        hub.publish(REPOSITORY, SOURCE)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def fetch(store, repository=REPOSITORY):
    return store.fetch(repository, ignore_progress)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_whole(folder):
    assert contents(folder) == {name: (SOURCE / name).read_bytes() for name in NEEDED}


def ranges(hub):
    """Those that the CDN was asked for."""
    return [headers["Range"] for _, path, headers in hub.requests if "Range" in headers and path.startswith("/cdn")]


def leave_partial(store, data):
    folder = store.downloads / REPOSITORY.folder_name
    folder.mkdir(parents=True)
    (folder / f"{SHARD}.part").write_bytes(data)


def step_of(method, path):
    """Which step of fetching the first shard a request is, if any."""
    if not path.endswith(SHARD):
        return None
    if method == "HEAD":
        return "metadata"
    return "body" if path.startswith("/cdn") else "redirect"


def break_down(hub, clock, step, answer, seconds):
    """From `step` on, every request gets `answer` until the clock shows `seconds`."""
    begun = threading.Event()

    def interfere(method, path):
        if step_of(method, path) == step:
            begun.set()
        return answer if begun.is_set() and clock.seconds < seconds else None

    hub.interfere = interfere


def test_a_first_download_takes_only_what_is_read_and_then_needs_no_network(hub, store):
    seen = []
    engine = mosstts.load("tts", codec=MODELS / "codec-v1", store=store, on_progress=seen.append, device="cpu")
    assert engine.generate([Request("Hello.", max_new_tokens=40)])[0].audio.seconds > 0
    assert_whole(store.downloads / "OpenMOSS-Team--MOSS-TTS")
    assert hub.fetched() == NEEDED
    assert all(REPOSITORY.revision in path for _, path, _ in hub.requests)
    assert seen[-1].done == seen[-1].total > sum((SOURCE / name).stat().st_size for name in SHARDS)

    hub.requests.clear()
    mosstts.load("tts", codec=MODELS / "codec-v1", store=store, device="cpu")
    assert hub.requests == []


def test_the_codec_is_downloaded_too(hub, store, monkeypatch):
    hub.publish(catalog.CODEC_V1.repository, MODELS / "codec-v1")
    monkeypatch.setattr(catalog, "MODELS", [replace(catalog.TTS, codec=replace(catalog.CODEC_V1, codebook_size=64))])
    assert mosstts.load("tts", store=store, device="cpu").sample_rate == 24000
    assert (store.downloads / "OpenMOSS-Team--MOSS-Audio-Tokenizer" / "model.safetensors").is_file()


def test_a_fine_tune_by_its_repository_id(hub, store):
    hub.publish(replace(REPOSITORY, id="someone/tuned", revision="main"), MODELS / "local")
    assert mosstts.load("someone/tuned", codec=MODELS / "codec-v1", store=store, device="cpu").info is catalog.LOCAL


def test_disk_space_is_checked_first(hub, store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=100_000))
    with pytest.raises(DownloadError, match="Free some space"):
        fetch(store)
    assert not hub.fetched() & SHARDS


def test_what_has_arrived_needs_no_more_disk_space(store, monkeypatch):
    leave_partial(store, (SOURCE / SHARD).read_bytes()[:CUT_BYTES])
    just_enough = sum((SOURCE / name).stat().st_size for name in NEEDED - {INDEX}) - CUT_BYTES
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=just_enough))
    assert_whole(fetch(store))


def test_a_folder_that_cannot_be_made_is_named(store):
    store.downloads.write_text("a file in the folder's place")
    with pytest.raises(DownloadError, match="the folder cannot be written"):
        fetch(store)


def test_the_rename_outlasts_a_virus_scanner(store, monkeypatch):
    scanned = set()
    rename = Path.replace

    def refuse_once(source, target):
        if source.name == f"{SHARD}.part" and not scanned:
            scanned.add(source)
            raise PermissionError(13, "in use by another process")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse_once)
    assert_whole(fetch(store))
    assert scanned


# Outages


@pytest.mark.parametrize("step", ["metadata", "redirect", "body"])
@pytest.mark.parametrize("answer", [HANG_UP, (503, {}), PORTAL], ids=["no answer", "503", "portal"])
def test_an_outage_of_minutes_is_outlasted(hub, store, clock, step, answer):
    break_down(hub, clock, step, answer, seconds=300)
    assert_whole(fetch(store))
    assert 300 <= clock.seconds <= 300 + retry.MAX_PAUSE_SECONDS


def test_an_outage_between_the_model_and_its_codec_is_outlasted(hub, store, clock):
    fetch(store)
    hub.publish(catalog.CODEC_V1.repository, MODELS / "codec-v1")
    hub.interfere = lambda *_: HANG_UP if clock.seconds < 90 else None
    assert (fetch(store, catalog.CODEC_V1.repository) / "model.safetensors").is_file()


def test_outages_do_not_add_up_while_bytes_arrive_between_them(hub, store, clock):
    hub.cut_after = CUT_BYTES
    back_at = [0.0]

    def down_after_each_connection(method, path):
        if clock.seconds < back_at[0]:
            return HANG_UP
        if step_of(method, path) == "body":
            back_at[0] = clock.seconds + 0.7 * retry.MAX_OUTAGE_SECONDS
        return None

    hub.interfere = down_after_each_connection
    assert_whole(fetch(store))
    assert clock.seconds > retry.MAX_OUTAGE_SECONDS


def test_a_429_is_left_alone_for_as_long_as_it_asks(hub, store, clock):
    asked_at = []

    def limit_the_first_request(*_):
        asked_at.append(clock.seconds)
        return (429, {"Retry-After": "120"}) if len(asked_at) == 1 else None

    hub.interfere = limit_the_first_request
    assert_whole(fetch(store))
    assert asked_at[:2] == [0, 120]


def test_a_429_that_asks_for_hours_is_an_error_at_once(hub, store, clock):
    hub.interfere = lambda *_: (429, {"Retry-After": "Fri, 31 Dec 2100 00:00:00 GMT"})
    with pytest.raises(DownloadError, match=r"HTTP 429\. Run again later"):
        fetch(store)
    assert clock.seconds == 0


def test_a_wait_is_shown_and_can_be_cancelled(hub, store, monkeypatch):
    monkeypatch.setattr(retry, "clock", retry.Clock())
    hub.interfere = lambda *_: (429, {"Retry-After": "500"})
    workers = []

    def cancel(progress):
        assert len(hub.requests) <= 1
        if "waiting for the hub, next try in" in str(progress):
            workers.extend(thread for thread in threading.enumerate() if thread not in before)
            raise Cancel

    before = threading.enumerate()
    with pytest.raises(Cancel):
        store.fetch(REPOSITORY, cancel)
    for worker in workers:
        worker.join(30)
    assert not any(worker.is_alive() for worker in workers)
    assert len(hub.requests) == 1


def test_connections_that_keep_breaking_are_resumed(hub, store):
    hub.cut_after = CUT_BYTES
    assert_whole(fetch(store))
    assert len(ranges(hub)) > len(SHARDS)


def test_an_ssl_error_in_a_read_is_resumed(tls_hub, store):
    tls_hub.cut_after = CUT_BYTES
    assert_whole(fetch(store))
    assert ranges(tls_hub)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_download_that_gave_up_goes_on_in_the_next_run(hub, store, clock, honours_ranges):
    leave_partial(store, (SOURCE / SHARD).read_bytes()[:CUT_BYTES])
    break_down(hub, clock, "body", (503, {}), seconds=1000)
    with pytest.raises(DownloadError, match=r"HTTP 503.*next run goes on"):
        fetch(store)
    assert not list(store.downloads.rglob("*.safetensors"))

    clock.seconds = 1000
    hub.honours_ranges = honours_ranges
    hub.requests.clear()
    assert_whole(fetch(store))
    assert ranges(hub) == [f"bytes={CUT_BYTES}-"]
    assert [step_of(method, path) for method, path, _ in hub.requests].count("body") == 1
    assert hub.fetched() == SHARDS


def test_cancel_does_not_wait_for_a_stalled_connection(hub, store):
    stall = threading.Event()
    hub.cut_after = CUT_BYTES
    hub.stall = stall

    def cancel(progress):
        if progress.done >= CUT_BYTES // 2:
            raise Cancel

    with pytest.raises(Cancel):
        store.fetch(REPOSITORY, cancel)
    hub.cut_after = None
    hub.stall = None
    assert_whole(fetch(store))
    stall.set()
    assert len(ranges(hub)) == 1


def test_a_cancelled_download_no_longer_touches_the_folder(hub, store):
    """The next download may own the files by the time that a stalled request is answered."""
    leave_partial(store, bytes((SOURCE / SHARD).stat().st_size + 1))  # a running download would delete this
    reached = threading.Event()
    released = threading.Event()

    def hold_the_last_metadata(method, path):
        if path.endswith(max(SHARDS)):
            reached.set()
            released.wait(60)

    def cancel(_):
        if reached.is_set():
            raise Cancel

    hub.interfere = hold_the_last_metadata
    earlier_threads = set(threading.enumerate())
    with pytest.raises(Cancel):
        store.fetch(REPOSITORY, cancel)
    before = contents(store.downloads / REPOSITORY.folder_name)
    released.set()
    for thread in set(threading.enumerate()) - earlier_threads:
        if thread.name == "mosstts download":
            thread.join(30)
    assert contents(store.downloads / REPOSITORY.folder_name) == before


# Quick errors


@pytest.mark.parametrize(
    ("status", "message"), [(401, "refused.*HF_TOKEN"), (403, "refused"), (404, "does not have it")]
)
def test_a_refusal_is_quick_and_names_the_remedy(hub, store, clock, status, message):
    hub.refusal = status
    with pytest.raises(DownloadError, match=f"OpenMOSS-Team/MOSS-TTS could not be downloaded: the hub {message}"):
        fetch(store)
    assert clock.seconds == 0


def test_offline_is_quick_and_a_complete_folder_still_loads(hub, store, clock, tmp_path, monkeypatch):
    with Hub() as gone:
        monkeypatch.setenv("HF_ENDPOINT", gone.url)
    with pytest.raises(DownloadError, match=r"cannot be reached.*put the model's files in .*OpenMOSS-Team--MOSS-TTS"):
        fetch(store)
    assert clock.seconds < 5
    elsewhere = copy(SOURCE, tmp_path / "other drive" / REPOSITORY.folder_name)
    assert fetch(replace(store, searched_first=(elsewhere.parent,))) == elsewhere


def test_offline_is_quick_an_hour_after_a_download(hub, store, clock):
    fetch(store)
    clock.seconds = 3600
    hub.interfere = lambda *_: HANG_UP
    with pytest.raises(DownloadError, match="cannot be reached"):
        fetch(store, catalog.CODEC_V1.repository)
    assert clock.seconds < 3605


def test_the_librarys_offline_mode_applies(hub, store, clock, new_session, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # as the variable sets it at import
    with pytest.raises(DownloadError, match="Unset HF_HUB_OFFLINE"):
        fetch(store)
    assert hub.requests == [] and clock.seconds == 0


# Proxies, certificates and the token


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_all_proxy_carries_both_metadata_and_bodies(tls_hub, store, monkeypatch, scheme):
    for variable in ("no_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(variable, raising=False)
        monkeypatch.delenv(variable.upper(), raising=False)
    with Proxy(tls_hub) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{proxy.address}")
        assert_whole(fetch(store))
    assert len(proxy.tunnels) == len(tls_hub.requests)


def test_an_untrusted_certificate_is_refused(tls_hub, store, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "authority.pem")
    with pytest.raises(DownloadError, match=r"(?i)cannot be reached.*certificate"):
        fetch(store)
    assert tls_hub.requests == []


def test_an_error_quotes_no_password_or_signature(store, monkeypatch):
    def fail():
        raise ConnectionError("no route from http://me:s3cret@proxy:3128 to /file?Signature=s3cret today")

    monkeypatch.setattr("huggingface_hub.get_session", fail)
    with pytest.raises(DownloadError, match="no route from http://proxy:3128 to /file today"):
        fetch(store)


def test_the_token_goes_to_the_hub_alone(hub, store, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    fetch(store)
    for _, path, headers in hub.requests:
        assert ("Bearer hf_test" in headers.values()) != path.startswith("/cdn")


@pytest.mark.parametrize("redirects", [False, True])
def test_a_portal_that_answers_everything_leaves_no_file(hub, store, clock, monkeypatch, redirects):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    with Hub() as portal:
        portal.interfere = lambda *_: (200, {"ETag": '"5f3a-28"'}, PAGE)
        hub.interfere = (lambda *_: (302, {"Location": f"{portal.url}/login"})) if redirects else portal.interfere
        with pytest.raises(DownloadError, match=r"does not answer like a Hugging Face hub\. Sign in"):
            fetch(store)
    assert not list(store.downloads.glob(f"{REPOSITORY.folder_name}/*"))
    assert clock.seconds < 5
    assert not any("Authorization" in headers for _, _, headers in portal.requests)


@pytest.mark.parametrize("name", ["config.json", SHARD])
@pytest.mark.parametrize("gives_hashes", [True, False])
def test_a_page_of_exactly_the_files_size_is_never_kept(hub, store, name, gives_hashes):
    hub.gives_hashes = gives_hashes
    page = PAGE.ljust((SOURCE / name).stat().st_size)
    hub.interfere = lambda method, path: (200, {}, page) if method == "GET" and path.endswith(name) else None
    with pytest.raises(DownloadError, match=f"{name} arrived damaged"):
        fetch(store)
    assert not list(store.downloads.rglob(f"{name}*"))
    hub.interfere = lambda *_: None
    assert_whole(fetch(store))


@pytest.mark.parametrize("name", ["config.json", SHARD])
def test_one_changed_digit_is_found_by_the_hash(hub, store, name):
    head, _, tail = (SOURCE / name).read_bytes().rpartition(b"2")
    changed = head + b"3" + tail
    hub.interfere = lambda method, path: (200, {}, changed) if method == "GET" and path.endswith(name) else None
    with pytest.raises(DownloadError, match=f"{name} arrived damaged"):
        fetch(store)


@pytest.mark.parametrize(
    "page",
    [PORTAL, (200, {"Content-Length": None}, PAGE), (206, {}, PAGE)],
    ids=["with a length", "without a length", "as a range"],
)
def test_a_page_in_the_middle_of_a_file_costs_nothing_that_has_arrived(hub, store, clock, page):
    leave_partial(store, (SOURCE / SHARD).read_bytes()[:CUT_BYTES])
    break_down(hub, clock, "body", page, seconds=60)
    assert_whole(fetch(store))
    bodies = [headers for method, path, headers in hub.requests if step_of(method, path) == "body"]
    assert {headers.get("Range") for headers in bodies} == {f"bytes={CUT_BYTES}-"}


# Damaged folders

DAMAGE = {
    "page": lambda data: PAGE,
    "JSON page": lambda data: b'{"error": "blocked by policy"}',
    "truncated": lambda data: data[: len(data) * 2 // 3],
    "zeros": lambda data: bytes(len(data)),
}
DAMAGED_FILES = [
    *((catalog.TTS, "delay", name) for name in ("config.json", "tokenizer.json", INDEX, SHARD)),
    (catalog.NANO, "nano-tiny", "tokenizer.model"),
    (catalog.NANO, "nano-tiny", "pytorch_model.bin"),
    (catalog.SOUND_EFFECT_V2, "sfx2-tiny", "vae/vae_128d_48k.pth"),
]


@pytest.mark.parametrize(("model", "source", "name"), DAMAGED_FILES, ids=[name for *_, name in DAMAGED_FILES])
def test_a_damaged_file_of_our_download_is_fetched_again_alone(hub, store, model, source, name):
    hub.publish(model.repository, MODELS / source)
    path = fetch(store, model.repository) / name
    whole = path.read_bytes()
    for kind, damage in DAMAGE.items():
        path.write_bytes(damage(whole))
        hub.requests.clear()
        fetch(store, model.repository)
        assert path.read_bytes() == whole, kind
        assert hub.fetched() == {path.name}, kind


@pytest.mark.parametrize(
    ("name", "word"), [("config.json", b'"hidden_size"'), ("model.safetensors", b"input_layernorm")]
)
def test_a_changed_letter_that_stops_the_model_from_opening_is_mended(hub, store, monkeypatch, name, word):
    hub.publish(catalog.LOCAL.repository, MODELS / "local")
    path = fetch(store, catalog.LOCAL.repository) / name
    whole = path.read_bytes()
    changed = whole.replace(word, word.replace(b"n", b"m"))
    path.write_bytes(changed)
    hub.interfere = lambda method, path: (403, {}, b"")
    with pytest.raises(CheckpointError):
        mosstts.load("local", codec=MODELS / "codec-v1", store=store, device="cpu")
    hub.interfere = lambda method, path: None
    mosstts.load("local", codec=MODELS / "codec-v1", store=store, device="cpu")
    assert path.read_bytes() == whole
    assert [kept.read_bytes() for kept in path.parent.glob("*.replaced")] == [changed] * name.endswith(".json")


@pytest.mark.parametrize(("words", "message"), [(1500, "This take needs"), (40000, "has 32,768 for them")])
def test_a_take_that_cannot_fit_is_refused_before_the_download(hub, store, monkeypatch, words, message):
    engine = mosstts.load("local-v1.5", store=store, device="cpu", precision="int4", defer_download=True)
    monkeypatch.setattr(Memory, "capacity", lambda *_: 4 << 30)
    with pytest.raises(mosstts.InputError, match=message) as refusal:
        engine.generate([Request("word " * words)])
    assert "precision" not in str(refusal.value)
    assert hub.requests == []


def test_a_folder_full_of_a_portals_pages_is_mended(hub, store):
    """An index is among the pages, though this repository has none."""
    repository = catalog.LOCAL.repository
    hub.publish(repository, MODELS / "local")
    folder = store.downloads / repository.folder_name
    folder.mkdir(parents=True)
    for name in (*repository.files, INDEX):
        (folder / name).write_bytes(PAGE)
    assert mosstts.load("local", codec=MODELS / "codec-v1", store=store, device="cpu").folder == folder
    assert contents(folder) == {name: (MODELS / "local" / name).read_bytes() for name in repository.files}


@pytest.mark.parametrize("extra_bytes", [-CUT_BYTES, 0, CUT_BYTES], ids=["short", "full size", "oversized"])
def test_a_stale_partial_file_is_replaced_in_the_same_run(store, extra_bytes):
    leave_partial(store, bytes((SOURCE / SHARD).stat().st_size + extra_bytes))
    assert_whole(fetch(store))


def test_an_edited_config_in_our_download_stays(hub, store):
    config = fetch(store) / "config.json"
    edited = config.read_text().replace("{", '{"note": "mine",', 1)
    config.write_text(edited)
    (config.parent / SHARD).unlink()
    fetch(store)
    assert config.read_text() == edited


@pytest.mark.parametrize("place", ["other/OpenMOSS-Team--MOSS-TTS", "models/MOSS-TTS"])
def test_a_damaged_folder_of_the_users_is_reported_and_never_changed(hub, store, tmp_path, place):
    folder = copy(SOURCE, tmp_path / place)
    (folder / SHARD).write_bytes((SOURCE / SHARD).read_bytes()[:CUT_BYTES])
    before = contents(folder)
    store = replace(store, searched_first=(tmp_path / "other",))
    with pytest.raises(CheckpointError, match=f"{SHARD} is truncated.*Replace it"):
        mosstts.load("tts", codec=MODELS / "codec-v1", store=store, device="cpu")
    assert contents(folder) == before
    assert hub.requests == []


# Two processes

OTHER_PROCESS = """
import pathlib, sys
from mosstts.checkpoints.repository import Repository
from mosstts.checkpoints.store import Store
Store(pathlib.Path(sys.argv[1])).fetch({repository!r}, lambda progress: None)
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_one_of_two_processes_waits_for_the_other(hub, store, is_killed):
    reached = threading.Event()
    released = threading.Event()

    def hold_the_first_body(method, path):
        if step_of(method, path) == "body":
            reached.set()
            released.wait(60)

    def release_when_waiting(progress):
        if "waiting for another program" in str(progress):
            if is_killed:
                other.kill()
            released.set()

    hub.interfere = hold_the_first_body
    command = [sys.executable, "-c", OTHER_PROCESS.format(repository=REPOSITORY), str(store.downloads)]
    with subprocess.Popen(command, cwd=ROOT) as other:
        assert reached.wait(120)
        assert_whole(store.fetch(REPOSITORY, release_when_waiting))
    assert released.is_set()
    assert (other.returncode != 0) == is_killed
    bodies = [path for _, path, _ in hub.requests if path.startswith("/cdn")]
    assert len(bodies) == len(SHARDS) + is_killed
