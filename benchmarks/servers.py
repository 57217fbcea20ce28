"""How a render's throughput grows with `concurrency`, against the tests' stand-in server with a fixed latency."""

import runpy
import time
from pathlib import Path

import mosstts
from mosstts import Request, Voice

LATENCY, ROUNDS, TEXT = 1.0, 8, "Good morning, how are you today?"
SpeechServer = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/speech_server.py"))["SpeechServer"]

if __name__ == "__main__":
    (take,) = mosstts.load("demo", device="cpu").generate([Request(TEXT)])
    print("| concurrency | Segments a second | Share of the ideal |\n|---|---|---|")
    for concurrency in (1, 2, 4, 8, 16, 32):
        with SpeechServer("sglang-omni", fixed=take, latency=LATENCY) as server:
            engine, count = mosstts.connect(server.url, "demo", concurrency=concurrency), ROUNDS * concurrency
            started = time.perf_counter()
            mosstts.render(engine, Request(f"{TEXT}\n" * count, voices=(Voice(take.audio),)), write=lambda _: None)
            rate = count / (time.perf_counter() - started)
        print(f"| {concurrency} | {rate:.1f} | {rate * LATENCY / concurrency:.0%} |", flush=True)
