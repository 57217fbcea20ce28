"""Checks of a model on the user's machine: its words, and its agreement with the checkpoint's own code."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...audio.signal import is_silent
from ...core.types import Audio, Listener, OnProgress, Request, Sampling, Voice
from ...decode.sampling import Sampler
from ...engine.base import Engine
from ...engine.catalog import Ability
from ...listening.matching import char_error_rate
from ...runtime.device import computing
from .comparison import require_code, run_checkpoint_code

SENTENCES = (
    "The ferry left at a quarter past six, and nobody on the pier waved as it slid out into the fog.",
    "Could you tell me why the kitchen smells of oranges?",
    "Thank you for calling. Your parcel should reach you by Thursday evening.",
)
SIMPLE_SENTENCES = ("Hello world, this is a test.", "Good morning, how are you today?", "Please stop, thank you.")
LONGEST_TAKE = 300
# In float32 the two differ by rounding alone. Narrower precisions get a bound that only a wrong model breaks.
EXACT_LOGITS_DB, ROUGH_LOGITS_DB, AUDIO_DB = 60.0, 10.0, 35.0


class Finding(NamedTuple):
    passed: bool
    text: str
    audio: Audio | None = None


@dataclass(frozen=True)
class Noting(Sampler):
    seen: list[Tensor] = field(default_factory=list)

    def draw(self, logits: Tensor, uniforms: Tensor, repeated: Tensor | None = None) -> Tensor:
        self.seen.append(logits[0].float().cpu())
        return super().draw(logits, uniforms, repeated)


def findings(
    engine: Engine, listener: Listener | None, python: str | None, on_progress: OnProgress
) -> Iterator[Finding]:
    """`python` is the user's consent to run the checkpoint's code, and where."""
    sentences = SIMPLE_SENTENCES if engine.info.vocabulary else SENTENCES
    if listener is None:
        (take,) = engine.generate([_request(engine, "Rain on a tin roof.")], on_progress)
        is_audible = take.ending != "empty" and not is_silent(take.audio.samples)
        yield Finding(is_audible, f"A sound of {take.audio.seconds:.1f} s. Only your ears can judge it.", take.audio)
    else:
        takes = engine.generate([_request(engine, sentence) for sentence in sentences], on_progress)
        for sentence, take in zip(sentences, takes, strict=True):
            yield _scored("Speech", sentence, take.audio, listener, on_progress)
        if engine.info.can(Ability.CLONE) and not (takes[0].ending == "empty" or is_silent(takes[0].audio.samples)):
            cloning = replace(_request(engine, sentences[-1]), voices=(Voice(takes[0].audio),))
            audio = engine.generate([cloning], on_progress)[0].audio
            yield _scored("A clone of the first take", sentences[-1], audio, listener, on_progress)
    if python:
        yield from compared(engine, _request(engine, sentences[0]), python, on_progress)


def compared(engine: Engine, request: Request, python: str, on_progress: OnProgress) -> Iterator[Finding]:
    engine = require_code(engine)
    with computing():
        request, _ = engine.prepare(replace(request, sampling=Sampling(0, 1, 1)))
        job = engine.family.job(request, engine.encode)
        network = engine.load(engine.main_module, on_progress)
        state = network.idle_state(1, len(job.prompt) + 1, job.channels)
        network.prefill(state, 0, job)
        sampler = Noting(**vars(state.audio_sampler), seen=[])
        network.step(replace(state, audio_sampler=sampler), len(job.prompt) + 1)
        shape = (50, engine.family.codebooks)
        codes = torch.randint(engine.family.codebook_size, shape, generator=torch.Generator().manual_seed(0))
        audio = engine.load(engine.codec.decoder, on_progress).decode(codes, on_progress)
    del network, state
    for part in (engine.main_module, engine.codec.encoder, engine.codec.decoder):
        part.evict(keep_in_ram=False)
    is_exact = engine.placement.storage == "float32"
    answer = run_checkpoint_code(
        engine, python, replace(job, max_steps=1), codes, "float32" if is_exact else "bfloat16"
    )
    # In a depth model one other choice changes all that follows, so only float32 is held to every codebook.
    logits = torch.cat(sampler.seen)[: None if is_exact else 1]
    theirs = answer["logits"][: len(logits), : logits.shape[1]]
    agreement, bound = _agreement(logits, theirs), EXACT_LOGITS_DB if is_exact else ROUGH_LOGITS_DB
    difference = float((logits - theirs).abs().max())
    yield Finding(
        agreement >= bound, f"Logits agree to {agreement:.0f} dB (at least {bound:.0f}); largest gap {difference:.2g}."
    )
    agreement = _agreement(audio, answer["audio"])
    yield Finding(agreement >= AUDIO_DB, f"Decoded audio agrees to {agreement:.0f} dB (at least {AUDIO_DB:.0f}).")


def _request(engine: Engine, text: str) -> Request:
    task = engine.info.tasks[0]
    request = Request(f"[S1] {text}" if task == "dialogue" else text, task, speaker_count=1)
    if task == "sound":
        return replace(request, seconds=3.0)
    return replace(request, instruction="A clear female voice." * (task == "design"), max_new_tokens=LONGEST_TAKE)


def _scored(what: str, meant: str, audio: Audio, listener: Listener, on_progress: OnProgress) -> Finding:
    heard = listener.hear(audio, "English", on_progress).text if audio.seconds else ""
    share = char_error_rate(meant, heard, "en")
    verdict = f"{share:.0%} of the letters differ from “{meant}”" if share else "which is right"
    return Finding(not share, f"{what}, {audio.seconds:.1f} s. Whisper heard “{heard}”, {verdict}.", audio)


def _agreement(ours: Tensor, theirs: Tensor) -> float:
    if ours.shape != theirs.shape:
        return -math.inf
    return 20 * math.log10(max(float(theirs.norm()), 1e-30) / max(float((ours - theirs).norm()), 1e-30))
