"""The first sound of a stream, the cost of streaming, and the server's throughput. Prints a Markdown table.

python benchmarks/streaming.py                Nano at full size, with random weights
python benchmarks/streaming.py --model local-v1.5 --folder DIR --codec DIR
"""

import argparse
import asyncio
import json
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import aiohttp
import random_weights
import torch
from measure import REFERENCE_SECONDS, TEXT, StageClock

import mosstts
from mosstts import Audio, Engine, Request, Voice
from mosstts.core.types import ignore_progress
from mosstts.server import access
from mosstts.server.running import serving

TAKE_FRAMES = 125
# One text for each client. Random weights go on until the take is stopped as a runaway.
CLIENT_TEXTS = [f"The ferry left at {hour}." for hour in ("one", "two", "three", "four", "five", "six", "nine", "ten")]
CLIENTS = len(CLIENT_TEXTS)
VOICE_NAME = "noise"

Row = tuple[str, str, str]  # what is measured, the result and the target


def main() -> None:
    options = _parser().parse_args()
    folder, codec = options.folder, options.codec
    if folder is None:
        folder, codec = random_weights.folders(options.model, options.scratch)
    engine = mosstts.load(
        folder, variant=options.model, codec=codec, precision=options.precision, device=options.device
    )
    noise = torch.randn(1, 24000 * REFERENCE_SECONDS, generator=torch.Generator().manual_seed(0)) / 10
    voice = Voice(Audio(noise, 24000))
    first_sound(engine, Request(TEXT, voices=(voice,)))  # loads the weights, and uses the voice once

    print(f"{engine.description}, {torch.get_num_threads()} threads\n\n| | Measured | Target |\n|---|---|---|")
    if options.only != "clients":
        take_rows, frame_seconds = streamed_against_whole(engine, options.rounds)
        print_rows([*first_sounds(engine, voice, frame_seconds), *take_rows])
    if options.only != "stream":
        logging.getLogger("mosstts.server").setLevel(logging.ERROR)  # it would report every take as cut off
        with tempfile.TemporaryDirectory() as library:
            os.environ["MOSSTTS_VOICES_DIR"] = library
            mosstts.VoiceLibrary.default().save(voice, VOICE_NAME)
            print_rows(asyncio.run(served_against_offline(engine, voice, options.rounds)))


def print_rows(rows: list[Row]) -> None:
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def first_sound(engine: Engine, request: Request) -> float:
    started = time.perf_counter()
    with mosstts.stream(engine, request) as stream:
        next(stream)
        return time.perf_counter() - started


def prompt_seconds(engine: Engine, request: Request) -> float:
    """The time in which the model reads the text of a take whose voice it has read before."""
    batch = engine.live_batch()
    take = batch.add(request, ignore_progress)
    clock = StageClock()
    batch.step(clock)
    take.stop()
    return clock.seconds["reading"]


def first_sounds(engine: Engine, voice: Voice, frame_seconds: float) -> list[Row]:
    """The median over texts of a dozen sentences, each of which the engine has not seen."""
    requests = [Request(f"{number} {' '.join([TEXT] * 12)}", voices=(voice,)) for number in range(7)]
    plans = [mosstts.render(engine, request, plan_only=True) for request in requests]
    first = statistics.median(first_sound(engine, request) for request in requests)
    first_takes = [Request(plan.segments[0].text, voices=(voice,)) for plan in plans]
    prompt = statistics.median(prompt_seconds(engine, request) for request in first_takes)
    whole = timed(lambda: render_as_planned(engine, voice, plans[0]))
    limit = f"{1000 * (prompt + 6 * frame_seconds):.0f} ms: {1000 * prompt:.0f} for the text's prompt, and 6 frames"
    return [
        ("First sound", f"{1000 * first:.0f} ms", limit),
        ("First sound, of the time for a dozen sentences", f"{first / whole:.1%} of {whole:.1f} s", "15%"),
    ]


def render_as_planned(engine: Engine, voice: Voice, plan: mosstts.Rendering) -> None:
    """Makes all segments in one batch. Random weights never end a take, so each stops where real speech would."""
    requests = []
    for segment in plan.segments:
        frames = round((segment.end - segment.start) * engine.info.frame_rate)
        requests.append(Request(segment.text, voices=(voice,), max_new_tokens=engine.extra_steps + frames))
    engine.generate(requests)


def streamed_against_whole(engine: Engine, rounds: int) -> tuple[list[Row], float]:
    """Also gives the seconds of one frame of the whole take, with its decoding. The fastest round of each counts."""
    request = Request(TEXT, max_new_tokens=engine.extra_steps + TAKE_FRAMES)
    clocks = []
    streamed_times = []
    for _ in range(rounds):
        clocks.append(StageClock())
        (take,) = engine.generate([request], clocks[-1])
        started = time.perf_counter()
        pieces = [piece.samples for piece in mosstts.stream(engine, request, single_take=True)]
        streamed_times.append(time.perf_counter() - started)
    stages = min((clock.seconds for clock in clocks), key=lambda seconds: sum(seconds.values()))
    whole = sum(stages.values())
    difference = (torch.cat(pieces, 1) - take.audio.samples).abs().max() / take.audio.samples.abs().max()
    rows = [
        ("A streamed take's time", f"{min(streamed_times) / whole:.2f}× the whole take's {whole:.1f} s", "1.2×"),
        ("Its largest difference, as a share of the peak", f"{difference:.0e}", "rounding"),
    ]
    return rows, (stages["generating"] + stages["decoding"]) / take.steps


async def served_against_offline(engine: Engine, voice: Voice, rounds: int) -> list[Row]:
    """Steps a second, of clients that ask at once and of one batch with as many takes of the same length."""
    rates: dict[str, list[float]] = {"pcm": [], "mp3": [], "offline": []}
    with access.listen("127.0.0.1", 0, "") as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/v1/audio/speech"
        async with serving(engine, listening, "", CLIENTS, ignore_progress), aiohttp.ClientSession() as session:
            for _ in range(rounds):
                for name in ("pcm", "mp3"):
                    started = time.perf_counter()
                    steps = await asyncio.gather(*(ask(session, url, text, name) for text in CLIENT_TEXTS))
                    rates[name].append(sum(steps) / (time.perf_counter() - started))
                base = Request("", voices=(voice,))
                lengths = zip(CLIENT_TEXTS, steps, strict=True)
                requests = [replace(base, text=text, max_new_tokens=length) for text, length in lengths]
                started = time.perf_counter()
                takes = engine.generate(requests)
                rates["offline"].append(sum(take.steps for take in takes) / (time.perf_counter() - started))
    offline = max(rates.pop("offline"))
    return [
        (f"{CLIENTS} clients, `{name}`", f"{max(each) / offline:.0%} of a batch's {offline:.0f} steps a second", "80%")
        for name, each in rates.items()
    ]


async def ask(session: aiohttp.ClientSession, url: str, text: str, format_name: str) -> int:
    """Streams one answer, and gives the steps that it took."""
    body = {"input": text, "voice": VOICE_NAME, "response_format": format_name, "stream_format": "sse"}
    async with session.post(url, json=body, raise_for_status=True) as response:
        last_event = (await response.read()).rpartition(b"data: ")[2]
    return json.loads(last_event)["usage"]["output_tokens"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="nano", help="a short name")
    parser.add_argument("--folder", help=f"its real files. Without, one of: {', '.join(random_weights.MODELS)}")
    parser.add_argument("--codec", help="the codec's folder")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", choices=("stream", "clients"), help="one half of the table")
    parser.add_argument("--rounds", type=int, default=2, help="the fastest counts")
    parser.add_argument("--scratch", type=Path, default=Path.home() / ".cache/mosstts/benchmark")
    return parser


if __name__ == "__main__":
    main()
