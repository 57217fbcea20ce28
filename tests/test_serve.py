"""`mosstts serve`, through OpenAI's own client and through the Remote engine."""

import asyncio
import gc
import json
import signal
import socket
import urllib.error
import urllib.request
import wave
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from urllib.parse import urlsplit

import openai
import pytest
import torch
from support.cases import demo_voice
from support.families import tiny
from support.served import audio_of, client_of, decoded, events_of, eventually, serve_command, served
from support.serving_trial import run_trial
from support.speech import listen, said, sentences, words_of

import mosstts
from mosstts import GenerationError, InputError, Request, Sampling, ServerError, VoiceLibrary, cli
from mosstts.audio.live.encoder import FORMATS, StreamEncoder
from mosstts.decode.batch import Batch
from mosstts.engine import catalog
from mosstts.models.remote import take_json
from mosstts.server import replies, routes, running
from mosstts.server.worker import MAX_UNREAD_SECONDS, Worker

TEXT = "Good morning, how are you today?"
LONG = " ".join(sentences(150))


@pytest.fixture(autouse=True)
def library(private_world):
    library = VoiceLibrary.default()
    library.save(demo_voice("male"), "Bob")
    library.save(demo_voice("female"), "Zoë")
    return library


@pytest.fixture
def url(demo):
    with served(demo) as url:
        yield url
    assert demo.scheduler.is_idle


@pytest.fixture
def client(url):
    with client_of(url) as client:
        yield client


def speak(client, text=TEXT, voice="Bob", **fields):
    return client.audio.speech.create(model="tts-1", input=text, voice=voice, **{"response_format": "pcm", **fields})


def streaming(client, text, **fields):
    create = client.audio.speech.with_streaming_response.create
    return create(model="tts-1", input=text, **{"voice": "Bob", "response_format": "pcm", **fields})


def heard(data, format_name="pcm"):
    words = listen(decoded(data, format_name))
    return [word.text for word in words], {word.voice for word in words}


def call(url, body=None, **headers):
    """The status and the JSON of an answer."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as answer:
            return answer.status, json.load(answer)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def open_requests(url):
    return call(url.replace("/v1", "/health"))[1]["requests"]


@contextmanager
def idle_reader(url, text):
    """A client that asks and reads nothing."""
    body = json.dumps({"input": text, "voice": "Bob", "response_format": "wav"})
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", urlsplit(url).port))
        head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(f"{head}{body}".encode())
        eventually(lambda: open_requests(url) == 1)
        yield


@pytest.mark.parametrize("format_name", FORMATS)
def test_openais_client_gets_the_words_in_the_voice_whole_streamed_and_as_events(client, format_name):
    whole = speak(client, voice="zoë", response_format=format_name, extra_body={"stream": False})
    assert int(whole.response.headers["Content-Length"]) == len(whole.content)
    assert whole.response.headers["Content-Type"] == FORMATS[format_name].media_type
    assert heard(whole.content, format_name) == (words_of(TEXT), {"female"})
    usual = speak(client, "Thank you.", response_format=format_name)
    assert heard(usual.content, format_name) == (["thank", "you"], {"male"})
    assert ("Content-Length" in usual.response.headers) == (format_name == "flac")

    events = events_of(speak(client, voice={"id": "Zoë"}, response_format=format_name, stream_format="sse").content)
    assert len(events) > 4 and events[-1]["type"] == "speech.audio.done"
    usage = events[-1]["usage"]
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"] > usage["input_tokens"] > 0
    with streaming(client, TEXT, voice="Zoë", response_format=format_name, stream_format="audio") as response:
        streamed = b"".join(response.iter_bytes())
    assert heard(streamed, format_name) == (words_of(TEXT), {"female"})
    assert torch.equal(decoded(audio_of(events), format_name).samples, decoded(streamed, format_name).samples)
    if format_name in ("pcm", "wav", "flac"):
        assert torch.equal(decoded(streamed, format_name).samples, decoded(whole.content, format_name).samples)


def test_pcm_is_mono_at_24_khz_whatever_the_model_and_wav_keeps_the_models_own():
    with served(tiny("nano")) as url, client_of(url) as client:
        pcm = speak(client, "Some words.").content
        with wave.open(
            BytesIO(speak(client, "Some words.", response_format="wav", extra_body={"stream": False}).content)
        ) as file:
            assert (file.getframerate(), file.getnchannels()) == (48000, 2)
            assert len(pcm) / 2 == pytest.approx(file.getnframes() / 2, abs=2)


def test_speed_reaches_both_ends_of_openais_range(client):
    usual = len(speak(client).content)
    for speed in (0.25, 1.25, 4):
        assert len(speak(client, speed=speed).content) == pytest.approx(usual / speed, rel=0.02)


def test_openais_voices_are_steady_also_after_a_restart_and_the_library_wins(demo, library):
    with served(demo) as url, client_of(url) as client, ThreadPoolExecutor(6) as pool:
        orders = [(name, text) for name in ("nova", "onyx") for text in sentences(3)]
        answers = pool.map(lambda order: heard(speak(client, order[1], order[0]).content), orders)
        for (name, text), answer in zip(orders, answers, strict=True):
            assert answer == (words_of(text), {"female" if name == "nova" else "male"})
    stored = library.folder / "stock" / "demo" / "nova.mossvoice"
    written = stored.stat().st_mtime_ns
    with served(demo) as url, client_of(url) as client:
        assert heard(speak(client, voice="Nova").content)[1] == {"female"} and stored.stat().st_mtime_ns == written
        library.save(demo_voice("male"), "nova")
        assert heard(speak(client, voice="nova").content)[1] == {"male"}
        names = [voice["id"] for voice in call(f"{url}/audio/voices")[1]["voices"]]
        assert names[:3] == ["Bob", "nova", "Zoë"] and names.count("nova") == 1
        assert set(names) >= {"alloy", "ash", "ballad", "coral", "echo", "fable", "onyx", "sage", "shimmer", "verse"}
        assert [model.id for model in client.models.list()] == ["demo"] == [client.models.retrieve("tts-1").id]
        assert [model["id"] for model in call(f"{url}/audio/models")[1]["models"]] == ["demo"]


@pytest.mark.parametrize("name", ["ttsd", "voice-generator"])
def test_a_model_for_dialogue_or_design_speaks_plain_input_in_a_steady_voice(demo, library, monkeypatch, name):
    model = catalog.find(name)
    monkeypatch.setattr(demo, "info", replace(demo.info, tasks=model.tasks, abilities=model.abilities))
    library.save(mosstts.Voice(demo_voice("male").audio, TEXT), "Told")
    with served(demo) as url, client_of(url) as client:
        for voice, sex in [("nova", "female"), ("Told", "male")]:
            assert heard(speak(client, "Thank you.", voice).content) == (["thank", "you"], {sex})


def test_instructions_reach_the_model_and_what_is_ignored_is_named(client, demo, monkeypatch):
    asked, job = [], demo.family.job
    monkeypatch.setattr(demo.family, "job", lambda request, encode: asked.append(request) or job(request, encode))
    answer = speak(client, "Hello zebra.", instructions="Slowly.", extra_body={"pitch": 2, "language": "en-US"})
    warnings = " ".join(json.loads(answer.response.headers["X-MossTTS-Warnings"]))
    assert asked[0].instruction == "Slowly." and "zebra" in warnings and "'pitch'" in warnings
    assert asked[0].language == "English"


def test_a_sentence_without_words_is_a_short_silence(client):
    for text, format_name in zip(["* * *", "…", "😀", "---", " . ", "[speed 2]"], FORMATS, strict=True):
        answer = speak(client, text, response_format=format_name)
        audio = decoded(answer.content, format_name)
        assert audio.seconds == pytest.approx(0.5, abs=0.1) and audio.samples.abs().max() < 1e-4
        assert "has no words" in answer.response.headers["X-MossTTS-Warnings"]
    assert speak(client, "[pause 2.5s]").content == bytes(2 * 60000)


def test_bad_requests_get_openais_errors(client, url, library):
    outside = library.folder.parent / "outside.mossvoice"
    mosstts.write_voice(demo_voice("male"), outside)
    (library.folder / "Torn.mossvoice").write_bytes(b"torn")
    for fields, status, param in [
        ({"text": " "}, 400, "input"),
        ({"text": 5}, 400, "input"),
        ({"text": "Hello. " * 600}, 413, "input"),
        ({"text": "Hello. [pause 600s] Yes.", "speed": 0.25}, 413, "input"),
        ({"text": "[pause 600s]", "speed": 0.25}, 413, "input"),
        ({"instructions": "x" * 300_000}, 413, None),
        ({"voice": "nobody"}, 400, "voice"),
        ({"voice": "../outside"}, 400, "voice"),
        ({"voice": str(outside)[-100:]}, 400, "voice"),
        ({"voice": "Torn"}, 500, "voice"),
        ({"speed": 4.1}, 400, "speed"),
        ({"speed": True}, 400, "speed"),
        ({"response_format": "ogg"}, 400, "response_format"),
        ({"stream_format": "raw"}, 400, "stream_format"),
        ({"extra_body": {"seed": -1}}, 400, "seed"),
        ({"extra_body": {"ref_audio": f"{url}/voice.wav"}}, 400, "ref_audio"),
    ]:
        with pytest.raises(openai.APIStatusError) as caught:
            speak(client, **fields)
        assert (caught.value.status_code, caught.value.param) == (status, param), fields
        assert caught.value.type and str(library.folder) not in caught.value.message
    for body in (b"", b"[]", b"{", b"\xff\xfe\x00", b"[" * 100_000, b"{}", b'{"input": "Yes \\ud800"}'):
        assert call(f"{url}/audio/speech", body)[0] == 400
    status, answer = call(url.replace("/v1", "/audio/speech"), b"{}")
    assert status == 404 and "POST /audio/speech. " in answer["error"]["message"]
    assert "ends in /v1" in answer["error"]["message"]
    assert "line 1 column 15" in call(f"{url}/audio/speech", b'{"input": "Yes\nNo"}')[1]["error"]["message"]
    assert heard(speak(client).content)[0] == words_of(TEXT)


def test_a_key_guards_all_but_health_and_without_one_only_local_programs_are_served(demo, url):
    assert call(f"{url}/models", Origin="http://localhost:8080")[0] == 200
    assert call(f"{url}/models", Origin="https://site.example")[0] == 403
    assert call(f"{url}/models", Host="site.example")[0] == 403
    with served(demo, key="secret") as guarded:
        assert open_requests(guarded) == 0 and call(f"{guarded}/audio/voices")[0] == 401
        with client_of(guarded, "wrong") as client, pytest.raises(openai.AuthenticationError):
            speak(client)
        with client_of(guarded, "secret") as client:
            assert heard(speak(client).content)[0] == words_of(TEXT)


def test_the_command_refuses_an_open_address_without_a_key_and_a_port_in_use(url, capsys, monkeypatch):
    monkeypatch.delenv("MOSSTTS_API_KEY", raising=False)
    assert cli.main(["serve", "--model", "demo", "--port", str(urlsplit(url).port)]) == 2
    assert "Choose another --port" in capsys.readouterr().err
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("a socket was opened"))
    assert cli.main(["serve", "--model", "demo", "--host", "0.0.0.0"]) == 2
    assert "needs an API key" in capsys.readouterr().err


@pytest.mark.parametrize("streams", [True, False])
def test_requests_join_the_batch_and_a_client_that_leaves_frees_its_row(client, url, demo, monkeypatch, streams):
    steps, advance = [], Batch.advance
    monkeypatch.setattr(Batch, "advance", lambda batch, *rest: steps.append(len(batch.rows)) or advance(batch, *rest))
    monkeypatch.setattr("mosstts.models.moss.live.LiveFrames.takes_ahead", 0)
    body = json.dumps({"input": LONG, "voice": "Bob", "stream": streams})
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
        head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(f"{head}{body}".encode())
        eventually(lambda: steps)
        assert heard(speak(client, voice="Zoë").content) == (words_of(TEXT), {"female"}) and 2 in steps
    eventually(lambda: open_requests(url) == 0 and demo.scheduler.is_idle)
    assert len(steps) < demo.info.expected_frames(LONG) / 2


def test_a_reader_that_stalls_holds_nobody_up_and_the_queue_has_a_limit(demo):
    stalling = f"Hello. [pause 600s] {LONG[:1000]}"
    with served(demo, max_requests=2) as url, client_of(url) as client, idle_reader(url, stalling):
        assert heard(speak(client).content)[0] == words_of(TEXT)
        eventually(lambda: demo.scheduler.is_idle and open_requests(url) == 1)
        with streaming(client, stalling), pytest.raises(openai.RateLimitError) as caught:
            speak(client)
        assert caught.value.response.headers["Retry-After"]


def test_the_worker_makes_no_more_than_a_little_ahead_of_a_reader(demo):
    made = []

    def pieces(batch):
        for second in range(100):
            made.append(second)
            yield mosstts.Audio(torch.zeros(1, 10), 10)

    def nothing(batch):
        yield from ()

    async def read_late(worker):
        with worker.running(pieces) as ticket:
            await worker.finish(nothing)  # the worker takes tasks in order, so the first has gone as far as it may
            assert len(made) == MAX_UNREAD_SECONDS + 1
            assert len([piece async for piece in ticket.pieces()]) == 100

    worker = Worker(demo)
    try:
        asyncio.run(read_late(worker))
    finally:
        worker.stop()


def test_a_reader_that_stalls_for_long_is_dropped(url, monkeypatch):
    monkeypatch.setattr(replies, "STALL_SECONDS", 0.5)
    with idle_reader(url, "Hello. [pause 600s] Yes."):
        eventually(lambda: open_requests(url) == 0)


def test_a_failure_of_the_model_is_never_taken_for_the_end_and_the_server_goes_on(client, monkeypatch):
    advance = Batch.advance

    def fail_after(steps):
        def failing(batch, *rest):
            if batch.rows[0].steps >= steps:
                raise GenerationError("It broke.")
            advance(batch, *rest)

        monkeypatch.setattr(Batch, "advance", failing)

    fail_after(0)
    with pytest.raises(openai.InternalServerError, match="It broke"):
        speak(client)
    fail_after(20)
    with pytest.raises(openai.APIConnectionError):
        speak(client)
    assert events_of(speak(client, stream_format="sse").content)[-1]["error"]["message"] == "It broke."
    fail_after(1000)
    assert heard(speak(client).content)[0] == words_of(TEXT)


def test_sigterm_lets_a_running_request_end():
    text = " ".join(sentences(12))
    with serve_command("--model", "demo") as (process, url), client_of(url) as client:
        with streaming(client, text) as response:
            process.send_signal(signal.SIGTERM)
            assert "Stopping" in process.stderr.readline()
            data = response.read()
        assert process.wait(60) == 0 and not process.stderr.read()
    assert heard(data)[0] == words_of(text)


def test_the_encoder_of_a_client_that_left_is_freed_without_waiting_for_pythons_collector(monkeypatch):
    async def outlives_a_collection():
        collector = asyncio.create_task(running.collect_garbage())
        await asyncio.sleep(0)
        encoder = StreamEncoder(FORMATS["flac"], 24000, 1, whole=True)
        encoder.feed(demo_voice("male").audio)
        buffer = weakref.ref(encoder._buffer)
        del encoder
        await asyncio.sleep(0.01)
        collector.cancel()
        return buffer() is not None

    monkeypatch.setattr(running, "COLLECTION_SECONDS", 0)
    gc.disable()
    try:
        assert not asyncio.run(outlives_a_collection())
    finally:
        gc.unfreeze()
        gc.enable()


def test_mixed_requests_with_leavers_and_bad_ones_leave_every_other_answer_right(url):
    outcomes = run_trial(url, requests=32, clients=16, voices={"Bob": "male", "Zoë": "female", "onyx": "male"})
    assert outcomes.keys() == {"right", "left", "refused"}
    eventually(lambda: open_requests(url) == 0)


@pytest.mark.parametrize(
    "request_",
    [
        Request(" ".join(sentences(8)), seed=2**64 - 1, sampling=Sampling(1, 0.9, 20)),
        Request("[S1] Hello. [S2] Thank you.", "dialogue", (demo_voice("male"), demo_voice("female"))),
        Request("Thank you.", prefix=mosstts.Voice(demo_voice("male").audio, TEXT)),
        Request("Thank you.", "design", instruction="A female voice."),
    ],
    ids=["long", "dialogue", "continued", "designed"],
)
def test_the_remote_engine_gets_what_the_local_one_makes(demo, url, request_):
    remote = mosstts.render(mosstts.connect(url, "demo"), request_)
    local = mosstts.render(demo, request_)
    assert "mosstts serve" in remote.summary and remote.warnings == local.warnings
    torch.testing.assert_close(remote.audio.samples, local.audio.samples, atol=2e-3, rtol=0)


def test_the_remote_engine_learns_of_a_cut_a_wrong_model_and_a_limit(url, monkeypatch):
    engine = mosstts.connect(url, "demo")
    (take,) = engine.generate([Request(TEXT, max_new_tokens=10)])
    assert (take.ending, take.steps) == ("limit", 10)
    assert said(mosstts.render(engine, Request("Yes.")).audio) == ["yes"]
    assert "The server runs Demo" in mosstts.connect(url, "nano").warnings[0]
    monkeypatch.setattr(routes, "MAX_TAKE_BYTES", 10_000)
    with pytest.raises(ServerError, match="413"):
        engine.generate([Request(TEXT, voices=(demo_voice("male"),))])


@pytest.mark.parametrize(
    "change",
    [
        {"text": None},
        {"seed": "1"},
        {"path": "a.wav"},
        {"task": []},
        {"voices": ["a.wav"]},
        {"prefix": {"rate": 24000, "channels": 0, "samples": "AAAA", "transcript": ""}},
        {"sampling": {"temperature": 1}},
    ],
)
def test_a_malformed_take_is_refused(change):
    with pytest.raises(InputError, match="malformed"):
        take_json.request_from_json({"text": "Hello.", **change})
