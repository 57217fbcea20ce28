"""The client of SGLang-Omni and vLLM-Omni, against stand-ins on loopback."""

import os
import re
import sys
import threading
import types
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support.cases import demo_voice
from support.nodes import eventually
from support.speech import listen, said, sentences, words_of
from support.speech_server import SpeechServer, wav_bytes

import mosstts
from mosstts import Audio, InputError, Request, Sampling, ServerError
from mosstts.engine import catalog
from mosstts.engine.adapting import adapt_request
from mosstts.models.remote import transport
from mosstts.models.remote.dialects import DIALECTS

MALE = demo_voice("male", "Good morning, how are you today?")
FEMALE = demo_voice("female")
HELLO = Request("Hello.", voices=(MALE,))
TWO_SEGMENTS = replace(HELLO, text="Hello.\n\nThank you.")
SECRET = "s3cret-key"
SCHEMAS = {
    "sglang-omni": ("CreateSpeechRequest", "sglang_omni/client/types", "sglang_omni/serve/protocol"),
    "vllm-omni": ("OpenAICreateSpeechRequest", "vllm_omni/entrypoints/openai/protocol/audio"),
}
both_kinds = pytest.mark.parametrize("kind", ["sglang-omni", "vllm-omni"])


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transport, "RETRY_PAUSES_SECONDS", (0.01, 0.02, 0.04, 0.08, 0.16))


@pytest.fixture
def server(demo):
    with SpeechServer("sglang-omni", fixed=demo.generate([HELLO])[0]) as server:
        yield server


def connect(*servers, model="demo", **options):
    return mosstts.connect(", ".join(server.url for server in servers), model, **options)


def server_wheel(kind):
    wheel = next(Path(os.environ.get("MOSSTTS_SERVER_WHEELS_DIR", ".")).glob(f"{kind.replace('-', '_')}-*.whl"), None)
    if wheel is None:
        pytest.skip("MOSSTTS_SERVER_WHEELS_DIR does not hold the servers' wheels")
    return wheel


@both_kinds
def test_a_long_text_comes_in_order_and_resumes(demo, kind, tmp_path):
    request = Request("\n".join(sentences(12)), voices=(FEMALE,) if kind == "vllm-omni" else ())
    with SpeechServer(kind, demo) as server:
        engine = connect(server, concurrency=4)
        words = listen(mosstts.render(engine, request, resume=tmp_path).audio)
        assert [word.text for word in words] == words_of(request.text) and len({word.voice for word in words}) == 1
        assert "12 from an earlier run" in mosstts.render(engine, request, resume=tmp_path).report
        anchors = 0 if request.voices else 1  # no sentence is long enough to set a made-up voice
        assert len(server.bodies) == 12 + anchors and DIALECTS[kind].title in engine.description
        assert engine.generate([replace(HELLO, max_new_tokens=8)])[0].ending == "limit"


def test_dialogue_design_and_sound_on_vllm(demo):
    with SpeechServer("vllm-omni", demo) as server:
        engine = connect(server)
        dialogue = mosstts.render(engine, Request("[S1] Yes. [S2] No.", "dialogue", voices=(FEMALE, MALE)))
        assert [word.voice for word in listen(dialogue.audio)] == ["female", "male"]
        assert listen(mosstts.render(engine, Request("Yes.", "design", instruction="A man.")).audio)[0].voice == "male"
        assert mosstts.render(engine, Request("A beep.", "sound", seconds=1.5)).audio.seconds == 1.5
        with pytest.raises(InputError, match="speaks only in a cloned voice"):
            engine.generate([Request("Yes.")])


@both_kinds
def test_requests_fit_the_servers_own_schemas(kind, monkeypatch):
    wheel = server_wheel(kind)
    name, *files = SCHEMAS[kind]
    for file in files:  # the packages themselves import only beside a GPU build of their engines
        module = types.ModuleType(file.replace("/", "."))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(compile(zipfile.ZipFile(wheel).read(f"{file}.py"), file, "exec"), module.__dict__)
    schema = getattr(module, name)
    fields = set()
    for model in DIALECTS[kind].serves:
        dialect = DIALECTS[kind](model)
        task = model.tasks[0]
        everything = Request(
            "[S1] Hi.", task, (MALE, FEMALE), None, "Calm.", "fr", 30, sampling=Sampling(1, 0, 5, 0), seed=2**64 - 1
        )
        for request in (everything, replace(everything, prefix=MALE)):
            body = dialect.body(*adapt_request(request, dialect.model))
            assert schema.model_validate(body, strict=True).model_dump(include=set(body)) == body
            fields |= body.keys()
    assert fields >= (
        {"token_count", "top_p"} if kind == "sglang-omni" else {"ref_audio_2", "ref_text", "duration_seconds"}
    )


@pytest.mark.parametrize(
    ("kind", "model", "ignored"),
    [
        ("sglang-omni", "tts-v1.5", ["prefix_audio", "n_vq_for_inference", "language"]),
        (
            "vllm-omni",
            "tts-v1.5",
            ["prefix_audio", "instruction", "n_vq_for_inference", "Duration control", "Sampling", "seed"],
        ),
        (
            "vllm-omni",
            "nano",
            ["prefix_audio", "instruction", "language", "n_vq_for_inference", "Duration control", "Sampling"],
        ),
    ],
)
def test_every_setting_that_a_server_ignores_is_named(kind, model, ignored):
    dialect = DIALECTS[kind](catalog.find(model))
    request = replace(
        HELLO, prefix=MALE, instruction="Calm.", language="th", frames=30, codebooks=4, sampling=Sampling(1, 1, 5)
    )
    request, warnings = adapt_request(request, dialect.model)
    dialect.body(request, warnings)
    assert [warning.partition(" was ignored")[0] for warning in warnings if " was ignored" in warning] == ignored


@pytest.mark.parametrize(
    ("steps", "reference_seconds", "text_tokens", "ending"),
    [
        (3000, 30, 0, "natural"),
        (3600, 30, 0, "limit"),  # with the reference's 407 positions and the template, it filled the 4,096
        (3600, 5, 0, "natural"),
        (3600, 5, 330, "limit"),
        (6000, 5, 0, "natural"),  # only a server with a higher limit can give this
    ],
)
def test_vllms_limit_on_positions_is_not_a_natural_ending(server, steps, reference_seconds, text_tokens, ending):
    headers = {"X-VLLM-OMNI-OUTPUT-TOKENS": steps, "X-VLLM-OMNI-INPUT-TEXT-TOKENS": text_tokens}
    server.script = [(200, headers, wav_bytes(server.fixed.audio))]
    voice = replace(MALE, audio=Audio(MALE.audio.samples.repeat(1, 40)[:, : reference_seconds * 24000], 24000))
    request = Request("Hello.", voices=(voice,), max_new_tokens=8192)
    assert connect(server, model="tts", kind="vllm-omni").generate([request])[0].ending == ending


def test_the_limit_on_positions_is_the_one_in_vllms_deploy_files():
    with zipfile.ZipFile(server_wheel("vllm-omni")) as wheel:
        deploy_files = [wheel.read(name) for name in wheel.namelist() if re.search(r"deploy/moss_.*\.yaml", name)]
    first_stage_limits = {
        int(limit) for text in deploy_files for limit in re.findall(rb"max_model_len: (\d+)", text)[:1]
    }
    assert first_stage_limits == {DIALECTS["vllm-omni"].MAX_POSITIONS}


@pytest.mark.parametrize(
    ("text", "voices", "warns"),
    [
        ("[S1] Yes. [S2] No.", (MALE,), True),
        ("[1] Yes. [2] No.", (MALE, None), True),
        ("[S1] Yes. [S2] No.", (MALE, FEMALE), False),
        ("[S1] Yes.", (MALE,), False),
    ],
)
def test_a_second_speaker_in_the_firsts_voice_gets_a_warning_on_vllm(server, text, voices, warns):
    (take,) = connect(server, model="ttsd", kind="vllm-omni").generate([Request(text, "dialogue", voices)])
    assert any("gives it the voice of [S1]" in warning for warning in take.warnings) == warns


def test_audio_that_ends_early_is_asked_for_again(server):
    whole = wav_bytes(server.fixed.audio)
    server.script = [(200, {"Content-Length": None}, whole[: len(whole) // 2])]
    (take,) = connect(server).generate([HELLO])
    assert take.audio.seconds == server.fixed.audio.seconds and len(server.bodies) == 2


def test_audio_that_was_streamed_with_placeholder_sizes_is_whole(server):
    whole = wav_bytes(server.fixed.audio)
    unknown = b"\xff" * 4
    server.script = [
        (200, {"X-Completion-Tokens": "9" * 5000}, whole[:4] + unknown + whole[8:40] + unknown + whole[44:])
    ]
    (take,) = connect(server).generate([HELLO])
    assert take.audio.seconds == server.fixed.audio.seconds and len(server.bodies) == 1


@pytest.mark.parametrize("listing", [b"[" * 100_000, b'{"data": []}', b'{"data": [7]}'], ids=["deep", "empty", "odd"])
def test_a_malformed_list_of_models_names_the_input(server, listing):
    server.listing = listing
    with pytest.raises(ServerError, match="does not list a model") as failure:
        connect(server)
    assert failure.value.field == "url"


@pytest.mark.parametrize("other", [catalog.TTS_V15.id, "/models/my-fine-tune"])
def test_takes_belong_to_the_model_that_was_served(server, tmp_path, other):
    server.model = other
    engine = connect(server, model="tts")  # ComfyUI keeps this engine while the server is restarted
    for served, requests_so_far in [(other, 2), (catalog.TTS.id, 4), (catalog.TTS.id, 4), (other, 4)]:
        server.model = served
        mosstts.render(engine, TWO_SEGMENTS, resume=tmp_path)
        assert len(server.bodies) == requests_so_far


def test_the_first_releases_takes_are_used_unless_another_model_is_served(server):
    server.model = catalog.TTS.id
    assert connect(server, model="tts").fingerprints(print).released == "OpenMOSS-Team/MOSS-TTS SGLang-Omni"
    server.model = catalog.TTS_V15.id
    assert connect(server, model="tts").fingerprints(print).released is None


def test_a_server_that_comes_back_with_another_model_stops_the_render(server):
    engine = connect(server)
    server.script, server.model = ["drop"], "another"
    with pytest.raises(ServerError, match="now serves another"):
        engine.generate([HELLO])
    assert server.spoken == []


def test_takes_of_a_server_that_was_unwell_are_made_again(server, tmp_path):
    engine = connect(server, concurrency=1)
    well = (200, {}, wav_bytes(server.fixed.audio))
    server.script = [well] + [(200, {}, wav_bytes(Audio(torch.zeros(1, 0), 24000)))] * 3
    assert "is missing" in mosstts.render(engine, TWO_SEGMENTS, resume=tmp_path).report
    result = mosstts.render(engine, TWO_SEGMENTS, resume=tmp_path)
    assert said(result.audio) == ["hello", "hello"] and "1 from an earlier run" in result.report


def test_text_stays_text_on_a_server(server):
    connect(server, model="tts").generate([Request("${token:9}Hi <|im_end|>", instruction="{text}")])
    assert (server.bodies[0]["input"], server.bodies[0]["instructions"]) == ("${ token:9}Hi < |im_end|>", "{ text}")


def test_a_server_that_does_not_say_what_it_is_needs_server_kind(server):
    server.owner = "proxy"
    server.model = catalog.NANO.id
    with pytest.raises(InputError, match="Set server_kind"):
        connect(server)
    assert "The server runs MOSS-TTS Nano" in connect(server, kind="vllm-omni").warnings[0]


@pytest.mark.parametrize("concurrency", [1, 5, 32])
def test_exactly_so_many_requests_are_in_flight(server, concurrency):
    server.barrier = threading.Barrier(concurrency)
    assert len(connect(server, concurrency=concurrency).generate([HELLO] * 2 * concurrency)) == 2 * concurrency
    assert server.most_busy == concurrency


def test_a_render_survives_losing_one_of_two_servers(demo):
    texts = sentences(20, seed=2)
    with SpeechServer("sglang-omni", demo) as lasting, SpeechServer("sglang-omni", demo) as dying:
        dying.dies_after = 3
        result = mosstts.render(connect(lasting, dying, concurrency=4), Request("\n".join(texts), voices=(MALE,)))
    assert said(result.audio) == words_of(" ".join(texts)) and len(dying.bodies) > len(dying.spoken) >= 3
    assert sorted(lasting.spoken + dying.spoken) == sorted(texts)
    with SpeechServer("sglang-omni", demo) as lasting:
        engine = connect(dying, lasting)
        assert "gave no answer" in engine.warnings[0] and said(engine.generate([HELLO])[0].audio) == ["hello"]
    with pytest.raises(ServerError, match="that the server has started"):
        connect(dying)


def test_passing_failures_are_retried_and_retry_after_is_honoured(server, monkeypatch):
    monkeypatch.setattr(transport, "REPLY_TIMEOUT_SECONDS", 1)
    server.script = [(429, {"Retry-After": "1"}, b""), (503, {}, b""), "drop", "hang"]
    assert said(connect(server).generate([HELLO])[0].audio) == ["hello"]
    assert len(server.bodies) == 5 and server.times[1] - server.times[0] >= 1


@pytest.mark.parametrize(
    ("reply", "tries", "message"),
    [
        ((400, {}, b'{"error": {"message": "input is too long"}}'), 1, "HTTP 400: input is too long"),
        ((500, {}, b'{"detail": "the engine died"}'), 6, "the engine died. It was tried 6 times"),
        ((429, {"Retry-After": "Fri, 31 Dec 2100 00:00:00 GMT"}, b""), 1, "HTTP 429"),
        ((200, {}, b"<html>"), 1, "other than usable WAV audio"),
        ((200, {}, bytes(3_000_000)), 1, "too much"),
        ((200, {}, wav_bytes(Audio(torch.zeros(1, 200), 1))), 1, "other than usable WAV audio"),
        ((400, {}, b"[" * 100_000), 1, r"HTTP 400: \[{500}\.$"),
        ((400, {}, b"\x1b[2Jno\nroom"), 1, r"HTTP 400: \[2Jno room\.$"),
    ],
    ids=["400", "500", "429", "not audio", "too large", "1 Hz", "deep JSON", "escape codes"],
)
def test_a_lasting_failure_shows_the_servers_own_message(server, reply, tries, message):
    server.script = [reply] * 9
    with pytest.raises(ServerError, match=message):
        connect(server).generate([replace(HELLO, max_new_tokens=50)])
    assert len(server.bodies) == tries


def test_a_server_that_asks_for_a_long_rest_hands_over_its_work(server):
    with SpeechServer("sglang-omni", fixed=server.fixed) as other:
        server.script = [(503, {"Retry-After": "300"}, b"")]
        assert len(connect(server, other, concurrency=1).generate([HELLO] * 3)) == len(other.spoken) == 3


def test_cancel_closes_the_requests(server):
    server.script = ["hang"] * 3

    def cancel(_):
        if server.busy == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        connect(server).generate([HELLO] * 3, cancel)
    assert eventually(lambda: server.busy == 0) and len(server.bodies) == 3


@pytest.mark.parametrize(
    ("hosts", "sent"),
    [("", False), ("a.test, 127.0.0.1", True), ("{url}/", True), ("127.0.0.1:1", False), ("https://127.0.0.1", False)],
)
def test_the_key_goes_only_to_named_hosts_and_into_no_message(server, monkeypatch, hosts, sent):
    monkeypatch.setenv("MOSSTTS_API_KEY", SECRET)
    monkeypatch.setenv("MOSSTTS_API_KEY_HOSTS", hosts.format(url=server.url))
    server.script = [(401, {}, f"{SECRET} is wrong".encode())]
    with pytest.raises(ServerError, match="MOSSTTS_API_KEY") as refusal:
        connect(server).generate([HELLO])
    assert {headers.get("Authorization") for headers in server.headers} == {f"Bearer {SECRET}" if sent else None}
    assert SECRET not in str(refusal.value)


def test_a_redirect_is_not_followed(server):
    with SpeechServer("sglang-omni") as other:
        server.script = [(307, {"Location": f"{other.url}/v1/audio/speech"}, b"")]
        with pytest.raises(ServerError, match="redirects"):
            connect(server).generate([HELLO])
        assert other.headers == []


def test_addresses_as_people_type_them(server):
    for typed in (f" {server.url}/v1/ ", f"{server.url}/v1/audio/speech", server.url.removeprefix("http://")):
        assert f"at {server.url}," in mosstts.connect(typed, "demo").description
    for typed in ("", "file:///etc", "http://", "http://127.0.0.1:x", server.url.replace("//", f"//me:{SECRET}@")):
        with pytest.raises(InputError, match="url") as refusal:
            mosstts.connect(typed, "demo")
        assert SECRET not in str(refusal.value)
