"""Downloading, against a hub on loopback."""

import shutil
import threading
import types
from dataclasses import replace

import pytest
from support.folders import copy
from support.hub import Hub
from support.paths import MODELS

import mosstts
from mosstts import DownloadError, Request
from mosstts.checkpoints import hub as downloads
from mosstts.checkpoints.store import Store
from mosstts.core.types import ignore_progress
from mosstts.engine import catalog

REPOSITORY, SOURCE = catalog.TTS.repository, MODELS / "delay"
SHARDS = {path.name for path in SOURCE.glob("*.safetensors")}
NEEDED = {"config.json", "tokenizer.json", "model.safetensors.index.json", *SHARDS}


class Cancel(BaseException):
    pass


@pytest.fixture
def store(hub, tmp_path, monkeypatch):
    hub.publish(REPOSITORY, SOURCE)
    hub.files[REPOSITORY.id, REPOSITORY.revision, "modeling_moss_tts.py"] = b"raise SystemExit"
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setattr(downloads, "RETRY_PAUSES", (0, 0, 0))
    return Store(tmp_path / "models")


def assert_whole(folder):
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {n: (SOURCE / n).read_bytes() for n in NEEDED}


def ranges(hub):
    return [headers["Range"] for _, _, headers in hub.requests if "Range" in headers]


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


def test_connections_that_keep_breaking_are_resumed(hub, store):
    hub.cut_after = 100_000
    assert_whole(store.fetch(REPOSITORY, ignore_progress))
    assert "bytes=200000-" in ranges(hub)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_goes_on_in_the_next_run(hub, store, honours_ranges):
    hub.cut_after, hub.connections_left = 100_000, 1
    with pytest.raises(DownloadError, match=r"HTTP 503.*next run goes on"):
        store.fetch(REPOSITORY, ignore_progress)
    assert not list(store.downloads.rglob("*.safetensors"))

    hub.cut_after, hub.connections_left, hub.honours_ranges = None, None, honours_ranges
    hub.requests.clear()
    assert_whole(store.fetch(REPOSITORY, ignore_progress))
    assert ranges(hub) == ["bytes=100000-"]
    assert hub.fetched() == SHARDS


def test_cancel_does_not_wait_for_a_stalled_connection(hub, store):
    hub.cut_after, hub.stall = 100_000, threading.Event()

    def cancel(progress):
        if progress.done >= 100_000:
            raise Cancel

    with pytest.raises(Cancel):
        store.fetch(REPOSITORY, cancel)
    stalled, hub.stall, hub.cut_after = hub.stall, None, None
    assert_whole(store.fetch(REPOSITORY, ignore_progress))
    stalled.set()
    assert len(ranges(hub)) == 1


def test_a_damaged_file_is_never_kept(hub, store):
    hub.corrupts = True
    with pytest.raises(DownloadError, match="arrived damaged"):
        store.fetch(REPOSITORY, ignore_progress)
    hub.corrupts = False
    assert_whole(store.fetch(REPOSITORY, ignore_progress))


@pytest.mark.parametrize(
    ("status", "message"), [(401, "refused.*HF_TOKEN"), (403, "refused"), (404, "does not have it")]
)
def test_a_refusal_names_the_remedy(hub, store, status, message):
    hub.refusal = status
    with pytest.raises(DownloadError, match=f"OpenMOSS-Team/MOSS-TTS could not be downloaded: the hub {message}"):
        store.fetch(REPOSITORY, ignore_progress)


def test_offline_names_the_remedy_and_a_complete_folder_still_loads(store, tmp_path, monkeypatch):
    with Hub() as gone:
        monkeypatch.setenv("HF_ENDPOINT", gone.url)
    with pytest.raises(DownloadError, match=r"cannot be reached.*put the model's files in .*OpenMOSS-Team--MOSS-TTS"):
        store.fetch(REPOSITORY, ignore_progress)
    elsewhere = copy(SOURCE, tmp_path / "other drive" / REPOSITORY.folder_name)
    assert replace(store, searched_first=(elsewhere.parent,)).fetch(REPOSITORY, ignore_progress) == elsewhere


def test_the_token_goes_to_the_hub_alone(hub, store, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    store.fetch(REPOSITORY, ignore_progress)
    for _, path, headers in hub.requests:
        assert ("Bearer hf_test" in headers.values()) != path.startswith("/cdn")


def test_disk_space_is_checked_first(hub, store, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=100_000))
    with pytest.raises(DownloadError, match="Free some space"):
        store.fetch(REPOSITORY, ignore_progress)
    assert not hub.fetched() & SHARDS
