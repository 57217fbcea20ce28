"""Nano with its real weights, from the real hub: it speaks and clones, and Whisper checks the words.

This is the only test that leaves the machine. The others here check that it skips and fails when it should.
"""

import os
import re
from pathlib import Path

import pytest
from support.hub import HANG_UP
from support.paths import whisper_folder
from support.speech import Meddled

import mosstts
from mosstts import DownloadError, Request, Voice
from mosstts.checkpoints import retry
from mosstts.checkpoints.store import Store
from mosstts.engine import catalog
from mosstts.listening.matching import compare

CACHE = Path.home() / ".cache" / "mosstts" / "test-models"
# Read at import, before `private_world` points them at a hub on loopback.
USERS_SETTINGS = {name: os.environ.get(name) for name in ("HF_ENDPOINT", "HF_HUB_CACHE", "no_proxy")}
# A 404 or an answer that we do not understand may be our own fault, so neither is listed.
HUB_IS_UNAVAILABLE = re.compile(r"refused it|cannot be reached|answered HTTP (429|5)|offline mode is on")
PROSE = (
    "The old lighthouse keeper climbed the stairs every evening, and watched the ships go by.",
    "In the morning he walked down to the village to buy some bread.",
)
DEMO_WORDS = ("Hello world, this is a test.", "Good morning, how are you today?")


@pytest.fixture
def real_hub(private_world, monkeypatch):
    for name, value in USERS_SETTINGS.items():
        if value is None:
            monkeypatch.delenv(name)
        else:
            monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    """A user waits ten minutes for a hub that is down, but a test should not."""
    monkeypatch.setattr(retry, "MAX_OUTAGE_SECONDS", 10)


@pytest.fixture(scope="module")
def whisper():
    return mosstts.load_listener(whisper_folder(), device="cpu")


def load_nano_or_skip(folder):
    try:
        return mosstts.load("nano", device="cpu", store=Store(folder))
    except DownloadError as error:
        if HUB_IS_UNAVAILABLE.search(str(error)):
            pytest.skip(f"Nano's real weights were not tested: {error}")
        raise


def speak_and_check(engine, whisper, request):
    result = mosstts.render(engine, request)
    heard = whisper.hear(result.audio, "English")
    assert not compare(request.text, heard.text, "en").mistakes, f"Whisper heard: {heard.text}"
    assert not [warning for warning in result.warnings if "was ignored" in warning]
    return result.audio


def check_speaking_and_cloning(engine, whisper, sentences):
    first, second = sentences
    reference = speak_and_check(engine, whisper, Request(first, seed=1))
    speak_and_check(engine, whisper, Request(second, voices=(Voice(reference),), seed=2))


def test_nano_speaks_and_clones(real_hub, request):
    engine = load_nano_or_skip(CACHE)
    check_speaking_and_cloning(engine, request.getfixturevalue("whisper"), PROSE)


def test_the_check_passes_a_model_that_says_the_words(demo, whisper):
    check_speaking_and_cloning(demo, whisper, DEMO_WORDS)


def test_the_check_fails_a_clone_that_repeats_its_reference(demo, whisper):
    (repeated,) = demo.generate([Request(DEMO_WORDS[0])])
    parrot = Meddled(demo, lambda request, take, _: repeated if request.voices else take)
    with pytest.raises(AssertionError, match="Whisper heard"):
        check_speaking_and_cloning(parrot, whisper, DEMO_WORDS)


@pytest.mark.parametrize(("answer", "reason"), [((403, {}), "HTTP 403"), (HANG_UP, "cannot be reached")])
def test_a_hub_that_is_unavailable_gives_a_skip(hub, tmp_path, monkeypatch, answer, reason):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setattr(retry, "MAX_OFFLINE_SECONDS", 0)
    hub.interfere = lambda *_: answer
    with pytest.raises(pytest.skip.Exception, match=f"real weights were not tested.*{reason}"):
        load_nano_or_skip(tmp_path)
    assert catalog.NANO.id in hub.requests[0][1]


def test_a_revision_that_the_hub_lacks_gives_a_failure(tmp_path):
    with pytest.raises((DownloadError, pytest.skip.Exception)) as outcome:
        load_nano_or_skip(tmp_path)
    assert outcome.type is DownloadError
