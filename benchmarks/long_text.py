"""Time and memory of `mosstts say --file` with Demo, for texts of the given hours: `long_text.py 1 10`."""

import os
import random
import sys
import tempfile
import time
from pathlib import Path

import av

from mosstts.cli.diagnostics.comparison import run_watched
from mosstts.engine import catalog

PARAGRAPHS_AN_HOUR = 230
WORDS = sorted(catalog.DEMO.vocabulary or ())


def text(hours: float) -> str:
    chance = random.Random(0)
    paragraphs = range(round(hours * PARAGRAPHS_AN_HOUR))
    return "\n\n".join(
        " ".join(" ".join(chance.sample(WORDS, 6)).capitalize() + "." for _ in range(5)) for _ in paragraphs
    )


if __name__ == "__main__":
    print("| Audio, h | Time, s | Peak, GB |\n|---|---|---|")
    for hours in map(float, sys.argv[1:] or (1, 10)):
        with tempfile.TemporaryDirectory() as scratch:
            source, output = Path(scratch, "book.txt"), Path(scratch, "book.flac")
            source.write_text(text(hours))
            os.environ["MOSSTTS_RESUME_DIR"], started = scratch, time.perf_counter()
            peak = run_watched(
                [sys.executable, "-m", "mosstts", "say", f"--file={source}", "--model=demo", f"-o{output}"]
            )
            seconds = time.perf_counter() - started
            with av.open(str(output)) as container:
                made = (container.duration or 0) / av.time_base / 3600
        print(f"| {made:.1f} | {seconds:.0f} | {peak / 1e9:.2f} |", flush=True)
