"""Mixed requests from 16 of OpenAI's clients against `mosstts serve` with Demo. Prints the outcomes and the memory.

It needs the tests' packages. Every complete answer is listened to, and a wrong one makes the exit status 1.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.cases import demo_voice
from support.served import serve_command
from support.serving_trial import run_trial

from mosstts import VoiceLibrary

CLIENTS = 16
ROUND_REQUESTS = 200
VOICES = {"Bob": "male", "Zoë": "female", "onyx": "male", "nova": "female"}  # two are saved, and two are OpenAI's
GOOD_OUTCOMES = ("right", "left", "refused")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000)
    requests = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as library:
        os.environ["MOSSTTS_VOICES_DIR"] = library
        for name in ("Bob", "Zoë"):
            VoiceLibrary.default().save(demo_voice(VOICES[name]), name)
        with serve_command("--model", "demo") as (process, url):
            print("| Requests | Right | Left early | Refused | Server's memory, MB |\n|---|---|---|---|---|")
            for first in range(0, requests, ROUND_REQUESTS):
                run_round(url, psutil.Process(process.pid), first, min(ROUND_REQUESTS, requests - first))


def run_round(url: str, server: psutil.Process, first: int, count: int) -> None:
    outcomes = run_trial(url, count, CLIENTS, VOICES, first)
    cells = [first + count, *(outcomes.pop(name, 0) for name in GOOD_OUTCOMES), server.memory_info().rss // 10**6]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if outcomes:
        sys.exit("\n".join(outcomes))


if __name__ == "__main__":
    main()
