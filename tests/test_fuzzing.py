"""Damaged checkpoints, stored data and answers give one of our errors or a result, quickly and in little memory."""

import json
import shutil
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace

import pytest
import torch
from support.cases import demo_voice
from support.families import FAMILIES
from support.folders import copy
from support.fuzzing import TEXTS, damaged_bytes, damaged_file, damaged_json, fuzz
from support.paths import MODELS, ROOT
from support.speech_server import SpeechServer, wav_bytes

import mosstts
from mosstts import Audio, Request, Take, Voice
from mosstts.checkpoints import session
from mosstts.checkpoints.hub import HubClient
from mosstts.core.types import ignore_progress
from mosstts.engine import catalog
from mosstts.models.remote import take_json, transport
from mosstts.models.remote.dialects import DIALECTS
from mosstts.models.remote.servers import parse_servers
from mosstts.rendering.takes import segment_file

FORMATS = ROOT / "tests/data/formats"
CLIP = Audio(demo_voice("male").audio.samples[:, 4000:12000], 24000)
CHECKPOINTS = {
    **{name: (MODELS / model, MODELS / codec, variant) for name, (model, codec, variant) in FAMILIES.items()},
    "int4": (FORMATS / "int4-v1", MODELS / "codec-nano", None),
    "diffusion": (MODELS / "sfx2-tiny", None, None),
}
UNREAD_FILES = ("special_tokens_map", "tokenizer_config", "generation_config", "vocab", "merges")


@contextmanager
def damaged(path, chance):
    original = path.read_bytes()
    path.write_bytes(damaged_file(path, chance))
    try:
        yield
    finally:
        path.write_bytes(original)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_checkpoints(name, tmp_path):
    model, codec, variant = CHECKPOINTS[name]
    model = copy(model, tmp_path / "model")
    request = Request("A beep.", "sound", seconds=0.5, steps=1)
    if codec:
        codec = copy(codec, tmp_path / "codec")
        request = Request("Yes.", voices=(Voice(CLIP),), max_new_tokens=36 if name == "delay" else 3)
    files = [path for path in sorted(tmp_path.rglob("*.*")) if path.stem not in UNREAD_FILES]
    weights = [4 if path.name == "config.json" else 1 for path in files]

    def attempt(chance):
        with damaged(chance.choices(files, weights)[0], chance) if chance else nullcontext():
            engine = mosstts.load(model, codec=codec, variant=variant, device="cpu")
            engine.fingerprints(ignore_progress)
            engine.generate([request])

    attempt(None)
    fuzz(name, 4, attempt)


def test_a_damaged_voice_file_is_refused_or_is_the_same_voice(tmp_path):
    path = shutil.copyfile(FORMATS / "voice-v1.mossvoice", tmp_path / "x.mossvoice")
    whole = mosstts.read_voice(path)

    def attempt(chance):
        with damaged(path, chance):
            voice = mosstts.read_voice(path)
        assert torch.equal(voice.audio.samples, whole.audio.samples)
        assert (voice.audio.rate, voice.transcript) == (whole.audio.rate, whole.transcript)

    assert fuzz("voice", 300, attempt)


def test_a_damaged_segment_is_not_used_or_is_the_same_take(tmp_path):
    (sample,) = FORMATS.glob("resume-v1/*.segment")
    whole = segment_file.decode(sample.stem, sample.read_bytes())
    path = tmp_path / sample.name
    path.write_bytes(segment_file.encode(sample.stem, whole))

    def attempt(chance):
        take = segment_file.decode(sample.stem, damaged_file(path, chance))
        if take is not None:
            assert torch.equal(take.audio.samples, whole.audio.samples)
            assert (take.fault, take.warnings, take.steps) == (whole.fault, whole.warnings, whole.steps)

    fuzz("segment", 300, attempt)


def odd_headers(names, chance):
    values = [text for text in TEXTS if text.isascii() and text.isprintable()]
    return {name: chance.choice(values) for name in names if chance.random() < 0.3}


@pytest.mark.parametrize("kind", DIALECTS)
def test_a_speech_servers_answers(kind, monkeypatch):
    monkeypatch.setattr(transport, "RETRY_PAUSES_SECONDS", (0,))
    monkeypatch.setattr(transport, "MAX_RETRY_AFTER_SECONDS", 0)
    names = ("X-Completion-Tokens", "X-Finish-Reason", "X-VLLM-OMNI-OUTPUT-TOKENS", "X-VLLM-OMNI-INPUT-TEXT-TOKENS")
    names += (take_json.STEPS_HEADER, take_json.ENDING_HEADER)
    refusal = json.dumps({"error": {"message": "No."}}).encode()

    with SpeechServer(kind, fixed=Take(CLIP, "natural", 9, "")) as server:
        listing = json.dumps({"data": [{"id": "tts", "root": catalog.TTS.id, "owned_by": server.owner}]}).encode()

        def attempt(chance):
            server.listing = damaged_json(listing, chance) if chance.random() < 0.3 else listing
            headers = odd_headers((*names, "Retry-After", "Content-Encoding"), chance)
            audio = (200, headers, damaged_bytes(wav_bytes(CLIP), chance, reach=44))
            failure = (chance.choice([204, 400, 401, 429, 500]), headers, damaged_json(refusal, chance))
            server.script = [chance.choice([audio, audio, failure])]
            result = mosstts.render(mosstts.connect(server.url, "tts"), Request("Yes.", voices=(Voice(CLIP),)))
            result.report.encode()
            assert result.audio.seconds < 10

        assert fuzz(kind, 30, attempt)


def test_addresses_of_servers():
    pieces = [*"/:[]. ,%\\\0a1é℀", "http://", "https://", "::1", "9" * 70, "/v1", "\ud800", "xn--"]

    def attempt(chance):
        for server in parse_servers("".join(chance.choices(pieces, k=chance.randint(1, 6)))):
            assert not server.is_trusted and server.url.encode()

    assert fuzz("addresses", 1000, attempt)


def test_a_hubs_answers(monkeypatch):
    """The answers are made up in place of the session's, so nothing is sent anywhere."""
    sound = {"X-Repo-Commit": "a", "ETag": "b", "Content-Length": "4", "Content-Range": "bytes 2-3/4"}
    names = (*sound, "X-Linked-Size", "X-Linked-Etag", "Retry-After")
    locations = ["", "x", "//[", "http://[x", "http://a:b/", "ftp://", "\0"]

    def attempt(chance):
        def request(*_):
            headers = {**sound, **odd_headers(names, chance), "Location": chance.choice(locations)}
            status = chance.choice([200, 200, 206, 302, 302, 204, 404, 429, 511])
            return nullcontext(SimpleNamespace(status=status, headers=headers, blocks=iter([b"data"])))

        monkeypatch.setattr(session, "request", request)
        client = HubClient(catalog.TTS.repository, lambda: None)
        with suppress(session.HubFailure):
            assert b"data".endswith(b"".join(client.read(client.describe("config.json"), 2)))

    fuzz("hub", 300, attempt)
