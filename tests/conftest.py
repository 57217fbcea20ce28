import functools
import os

import hypothesis
import pytest
import torch
from support import comfy_install, folders, mock_card
from support.comfy_host import Host
from support.hub import Hub
from support.paths import ROOT

import mosstts

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
hypothesis.settings.load_profile("seeded")
# Two workers share the machine, and the tiny models gain nothing from threads.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker has ComfyUI, so that it is installed and started once."""
    for item in items:
        if "comfyui" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("comfyui"))


@pytest.fixture
def hub():
    with Hub() as hub:
        yield hub


@pytest.fixture(scope="session")
def empty_hub():
    with Hub() as hub:
        yield hub


@pytest.fixture(autouse=True)
def private_world(monkeypatch, tmp_path, empty_hub):
    """No test may reach the real hub or the user's models."""
    monkeypatch.setenv("HF_ENDPOINT", empty_hub.url)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    for kind in ("models", "voices", "resume", "lists", "digests"):
        monkeypatch.setenv(f"MOSSTTS_{kind.upper()}_DIR", str(tmp_path / kind))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def demo():
    return mosstts.load("demo", device="cpu")


@pytest.fixture(scope="session")
def comfyui():
    return comfy_install.find_or_install()


@pytest.fixture
def on_card(comfyui, tmp_path):
    """`on_card(function, *arguments, card=Card(...))` calls a function on a mock card. See `support/mock_card.py`."""
    return functools.partial(mock_card.call, comfyui, tmp_path)


@pytest.fixture(scope="session")
def real_size_models(tmp_path_factory):
    """A models folder with every official repository at its real size. The weights are holes in sparse files."""
    return folders.hollow_store(tmp_path_factory.mktemp("real-size"))


@pytest.fixture(scope="session")
def server_hub():
    with Hub() as hub:
        yield hub


@pytest.fixture(scope="session")
def host(comfyui, server_hub, tmp_path_factory):
    private = {"HF_ENDPOINT": server_hub.url, "HF_HUB_CACHE": str(tmp_path_factory.mktemp("hub-cache"))}
    with Host(comfyui, ROOT, no_proxy="127.0.0.1", MOSSTTS_VOICES_DIR="", MOSSTTS_RESUME_DIR="", **private) as host:
        yield host
