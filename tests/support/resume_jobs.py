"""One render of each kind, whose resume keys are pinned. The keys follow from the cuts, targets, seeds and voices."""

import hashlib
from functools import partial

import mosstts
from mosstts import Request
from mosstts.documents.chapter import Chapter
from mosstts.rendering.book import render_book

from .buzzer import Buzzer, buzzing_voice

# Sharing equal sentences among segments meets ties, which rounding decides.
TIES = "\n\n".join(
    " ".join(f"We wa{'i' * length}t for {letter}ain." for letter in "bcgmprstv") for length in range(1, 9)
)
PROSE = "Rain\n\nIt rained all day, and nobody came to the old house by the river. [pause 1s] Yes.\n\nYes.\n\nYes."
DIALOGUE = " ".join(f"[S{1 + turn % 2}] This is turn number {turn}, and it goes on." for turn in range(8))
SCRIPT = "Ann: Is it raining?\nBob: It rained all day.\nAnn: Yes.\nNobody spoke.\nBob: Yes."
SUBTITLES = "\n".join(
    f"{cue}\n00:00:{3 * cue:02},000 --> 00:00:{3 * cue + 1:02},000\n{'BOB: ' * (cue % 2)}It is w{'e' * cue}t here.\n"
    for cue in range(1, 17)
)
VOICE = buzzing_voice()
PREFIX = buzzing_voice(2, "It was a long, dark day.")
CHAPTERS = [
    Chapter(number, title, f"{title}\n\nYes.\n\n{title} came in.") for number, title in ((1, "Fog"), (2, "Sun"))
]


def read_chapters(engine, request, **options):
    return [result for _, result in render_book(engine, request, CHAPTERS, lambda *_: None, **options)]


# The model's name, the function that renders, and the request.
JOBS = {
    "ties": ("tts", mosstts.render, Request(TIES, voices=(VOICE,), max_new_tokens=80)),
    "held voice": ("nano", mosstts.render, Request(PROSE, seed=3)),
    "duration": ("tts", mosstts.render, Request(PROSE, voices=(VOICE,), seconds=9.5, language="en")),
    "prefix": ("local-v1.5", mosstts.render, Request(PROSE, prefix=PREFIX)),
    "design": ("voice-generator", mosstts.render, Request(PROSE, "design", instruction="Calm.")),
    "dialogue": ("ttsd", mosstts.render, Request(DIALOGUE, "dialogue", max_new_tokens=200)),
    "dialogue by turns": ("nano", mosstts.render, Request(DIALOGUE, "dialogue", voices=(VOICE,))),
    "script": ("tts", mosstts.render_script, Request(SCRIPT)),
    "dub": ("tts", partial(mosstts.render_dub, pace="fill"), Request(SUBTITLES, voices=(VOICE,))),
    "book": ("tts", read_chapters, Request("", voices=(VOICE,))),
    "book with a held voice": ("tts", read_chapters, Request("")),
}


def digest_of_job(name, find_model, folder):
    """A short hash of the keys that the job's takes are stored under, and of the seeds that they are made with."""
    model, render, request = JOBS[name]
    engine = Buzzer(find_model(model))
    render(engine, request, resume=folder)
    keys = sorted(path.stem for path in folder.iterdir())
    seeds = sorted(request.seed for request in engine.requests)
    return hashlib.sha256(f"{keys} {seeds}".encode()).hexdigest()[:12]
