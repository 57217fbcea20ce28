"""A stand-in for SGLang-Omni or vLLM-Omni on loopback. It speaks through our own engine, or gives a fixed take."""

import base64
import io
import json
import select
import threading
import time
import wave
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mosstts import Request, Voice
from mosstts.audio.reading import decode_audio

ENGINE_IN_USE = threading.Lock()


def wav_bytes(audio):
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, audio.rate, 0, "NONE", ""))
        file.writeframes((audio.samples[0].clamp(-1, 1) * 32767).short().numpy().tobytes())
    return data.getvalue()


def task_of(body):
    if "ambient_sound" in body:
        return "sound"
    return "dialogue" if "[S" in body["input"] else "speech"


class Listening(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A client that hangs up is part of the tests."""


class SpeechServer:
    def __init__(self, kind, engine=None, fixed=None, latency=0.0):
        self.kind = kind
        self.engine = engine
        self.fixed = fixed
        self.latency = latency
        self.owner = {"sglang-omni": "sglang-omni", "vllm-omni": "vllm", "mosstts": "mosstts"}[kind]
        self.model = "moss-mini"
        self.listing = None  # bytes to send in place of the list of models
        self.bodies = []
        self.headers = []
        self.times = []
        self.spoken = []
        self.script = []  # what to do with the next requests: (status, headers, body), "drop" or "hang"
        self.dies_after = None  # takes
        self.barrier = None
        self.busy = 0
        self.most_busy = 0
        self.lock = threading.Lock()
        self._server = Listening(("127.0.0.1", 0), Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def take(self, body):
        def voice(field):
            data = base64.b64decode(body[field].removeprefix("data:audio/wav;base64,"))
            return Voice(decode_audio(io.BytesIO(data), "wav"))

        text = body.get("ambient_sound") or body["input"]
        request = Request(
            text,
            task=task_of(body),
            voices=tuple(voice(field) for field in ("ref_audio", "ref_audio_2") if field in body),
            instruction=body.get("instructions", ""),
            seconds=body.get("duration_seconds"),
            max_new_tokens=body["max_new_tokens"],
            seed=body["seed"],
        )
        with ENGINE_IN_USE:
            return self.engine.generate([request])[0]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server.stand_in
        server.headers.append(dict(self.headers))
        listing = json.dumps({"data": [{"id": server.model, "owned_by": server.owner}]}).encode()
        self.answer(200, {}, server.listing or listing)

    def do_POST(self):
        server = self.server.stand_in
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.bodies.append(body)
            server.headers.append(dict(self.headers))
            server.times.append(time.monotonic())
            action = server.script.pop(0) if server.script else None
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        try:
            reply = self.reply(server, body, action)
        finally:
            with server.lock:
                server.busy -= 1
        if reply:
            self.answer(*reply)

    def reply(self, server, body, action):
        if action == "hang":
            select.select([self.connection], [], [], 60)  # until the client closes
        if action in ("hang", "drop") or (server.dies_after is not None and len(server.spoken) >= server.dies_after):
            return None
        if action or self.path != "/v1/audio/speech":
            return action or (404, {}, b"")
        if server.kind == "vllm-omni" and not {"ref_audio", "instructions", "ambient_sound"} & body.keys():
            return 400, {}, b'{"error": {"message": "a reference is required"}}'
        if server.barrier:
            server.barrier.wait(60)
        time.sleep(server.latency)
        take = server.fixed or server.take(body)
        server.spoken.append(body["input"])
        headers = {"X-VLLM-OMNI-OUTPUT-TOKENS": take.steps}
        if server.kind == "sglang-omni":
            headers = {
                "X-Completion-Tokens": take.steps,
                "X-Finish-Reason": "length" if take.ending == "limit" else "stop",
            }
        return 200, headers, wav_bytes(take.audio)

    def answer(self, status, headers, body):
        """A header whose value is None is left out."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
