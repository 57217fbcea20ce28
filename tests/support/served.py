"""`mosstts serve` on a free port of loopback, in a thread or as the command."""

import asyncio
import base64
import io
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import av
import numpy as np
import openai
import torch

from mosstts import Audio
from mosstts.core.types import ignore_progress
from mosstts.server import access
from mosstts.server.running import serving

from .paths import ROOT

CONTAINERS = {"mp3": "mp3", "opus": "ogg", "aac": "aac", "flac": "flac", "wav": "wav"}


@contextmanager
def served(engine, key="", max_requests=64):
    """Gives the base URL."""
    ready, stop = threading.Event(), threading.Event()

    async def serve(listening):
        try:
            async with serving(engine, listening, key, max_requests, ignore_progress):
                ready.set()
                await asyncio.to_thread(stop.wait)
        finally:
            ready.set()

    with access.listen("127.0.0.1", 0, key) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
        thread = threading.Thread(target=asyncio.run, args=(serve(listening),))
        thread.start()
        ready.wait()
        try:
            yield url
        finally:
            stop.set()
            thread.join()


@contextmanager
def serve_command(*flags):
    """Gives the process and its base URL."""
    command = [sys.executable, "-m", "mosstts", "serve", "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            for line in process.stderr:
                if found := re.match(r"Listening on (\S+)", line):
                    break
            assert found, line
            yield process, found[1]
        finally:
            process.kill()


def client_of(url, key="unused"):
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=120)


def decoded(data, format_name):
    """Read with FFmpeg, which must find the container that was asked for."""
    if format_name == "pcm":
        return Audio(torch.from_numpy(np.frombuffer(data, "<i2") / 32768).float()[None], 24000)
    with av.open(io.BytesIO(data)) as container:
        assert container.format.name == CONTAINERS[format_name]
        resampler = av.AudioResampler("fltp")
        frames = [each for frame in container.decode(audio=0) for each in resampler.resample(frame)]
    return Audio(torch.from_numpy(np.concatenate([frame.to_ndarray() for frame in frames], 1)), frames[0].sample_rate)


def events_of(data):
    return [json.loads(block.removeprefix("data: ")) for block in data.decode().split("\n\n") if block]


def audio_of(events):
    return b"".join(base64.b64decode(event["audio"]) for event in events if event["type"] == "speech.audio.delta")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
