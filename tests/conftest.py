import pytest
from support import comfy_install
from support.comfy_host import Host
from support.hub import Hub
from support.paths import ROOT

import mosstts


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
    monkeypatch.setenv("MOSSTTS_MODELS_DIR", str(tmp_path / "models"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def demo():
    return mosstts.load("demo", device="cpu")


@pytest.fixture(scope="session")
def comfyui():
    return comfy_install.find_or_install()


@pytest.fixture(scope="session")
def server_hub():
    with Hub() as hub:
        yield hub


@pytest.fixture(scope="session")
def host(comfyui, server_hub):
    with Host(comfyui, ROOT, HF_ENDPOINT=server_hub.url, no_proxy="127.0.0.1") as host:
        yield host
