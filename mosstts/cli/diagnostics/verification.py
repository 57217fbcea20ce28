"""The checks of `mosstts verify`: whether a model says the right words, and agrees with its checkpoint's own code."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...audio.reading import read_audio
from ...audio.signal import is_silent
from ...core.types import Audio, Listener, OnProgress, Progress, Request, Sampling, Take, Voice
from ...decode.job import Job
from ...decode.sampling import Sampler
from ...engine.base import Engine
from ...engine.catalog import SPARE_REFERENCE
from ...engine.model_info import Ability
from ...listening.matching import compare
from ...models.moss.engine import MossEngine
from ...runtime.computing import computing
from .comparison import require_code, run_checkpoint_code

SENTENCES = (
    "The ferry left at a quarter past six, and nobody on the pier waved as it slid out into the fog.",
    "Could you tell me why the kitchen smells of oranges?",
    "Thank you for calling. Your parcel should reach you by Thursday evening.",
)
# For a model that knows only a few words, such as Demo.
SIMPLE_SENTENCES = ("Hello world, this is a test.", "Good morning, how are you today?", "Please stop, thank you.")
MAX_TAKE_STEPS = 300
SOUND_SECONDS = 3.0
COMPARED_FRAMES = 50

# Bounds on the signal-to-noise ratio between the checkpoint's code and ours. In float32 the logits differ by rounding
# alone. Lower precisions get a bound that only a wrong model breaks.
MIN_FLOAT32_LOGITS_DB = 60.0
MIN_LOW_PRECISION_LOGITS_DB = 10.0
MIN_AUDIO_DB = 35.0


class Finding(NamedTuple):
    """The result of one check."""

    passed: bool
    text: str
    audio: Audio | None = None  # the take that was judged


@dataclass(frozen=True)
class RecordingSampler(Sampler):
    """A sampler that keeps the logits that it draws from."""

    logits: list[Tensor] = field(default_factory=list)

    def draw(self, logits: Tensor, uniforms: Tensor, repeated: Tensor | None = None) -> Tensor:
        self.logits.append(logits[0].float().cpu())
        return super().draw(logits, uniforms, repeated)


def findings(
    engine: Engine, listener: Listener | None, python: str | None, on_progress: OnProgress, voice: Voice | None = None
) -> Iterator[Finding]:
    """Run the checks one after another. A model for sound effects has no `listener`.

    `python` is the interpreter for the checkpoint's own code. It is None unless the user consented to running that.
    `voice` speaks the sentences.
    """
    sentences = SIMPLE_SENTENCES if engine.info.vocabulary else SENTENCES
    if listener is None:
        yield _check_sound(engine, on_progress)
    else:
        yield from _check_speech(engine, sentences, voice, listener, on_progress)
    if python:
        yield from _compare_with_code(require_code(engine), _request(engine, sentences[0]), python, on_progress)


def _request(engine: Engine, text: str) -> Request:
    """A request for the model's main task."""
    task = engine.info.tasks[0]
    request = Request(text, task, speaker_count=1)
    if task == "sound":
        return replace(request, seconds=SOUND_SECONDS)
    if task == "dialogue":
        request = replace(request, text=f"[S1] {text}")
    elif task == "design":
        request = replace(request, instruction="A clear female voice.")
    return replace(request, max_new_tokens=MAX_TAKE_STEPS)


def _check_sound(engine: Engine, on_progress: OnProgress) -> Finding:
    (take,) = engine.generate([_request(engine, "Rain on a tin roof.")], on_progress)
    return Finding(
        _is_audible(take), f"A sound of {take.audio.seconds:.1f} s. Only your ears can judge it.", take.audio
    )


def _check_speech(
    engine: Engine, sentences: tuple[str, ...], voice: Voice | None, listener: Listener, on_progress: OnProgress
) -> Iterator[Finding]:
    """Speak each sentence, and then the last one again in the voice of the first take. Convert the second, too."""
    if voice is None and engine.info.needs_reference:
        voice = Voice(read_audio(SPARE_REFERENCE))
    requests = [replace(_request(engine, sentence), voices=(voice,) if voice else ()) for sentence in sentences]
    takes = engine.generate(requests, on_progress)
    for sentence, take in zip(sentences, takes, strict=True):
        yield _check_words("Speech", sentence, take.audio, listener, on_progress)

    if engine.info.can(Ability.CLONE) and _is_audible(takes[0]):
        (clone,) = engine.generate([replace(requests[-1], voices=(Voice(takes[0].audio),))], on_progress)
        yield _check_words("A clone of the first take", sentences[-1], clone.audio, listener, on_progress)

    if engine.info.can(Ability.CONVERT) and _is_audible(takes[0]) and _is_audible(takes[1]):
        (converted,) = engine.convert([takes[1].audio], Voice(takes[0].audio), 0, on_progress)
        yield _check_words("The second take, converted", sentences[1], converted, listener, on_progress)


def _check_words(label: str, sentence: str, audio: Audio, listener: Listener, on_progress: OnProgress) -> Finding:
    heard = listener.hear(audio, "English", on_progress).text if audio.seconds else ""
    mistakes, error_rate = compare(sentence, heard, "en")  # without the slips that a listener makes anyway
    passed = not mistakes
    verdict = "which is right" if passed else f"{error_rate:.0%} of the words differ from “{sentence}”"
    return Finding(passed, f"{label}, {audio.seconds:.1f} s. Whisper heard “{heard}”, {verdict}.", audio)


def _is_audible(take: Take) -> bool:
    return take.ending != "empty" and not is_silent(take.audio.samples)


def _compare_with_code(engine: MossEngine, request: Request, python: str, on_progress: OnProgress) -> Iterator[Finding]:
    """Compare the logits of the request's first step, and the audio of some random codes."""
    family = engine.family
    generator = torch.Generator().manual_seed(0)
    codes = torch.randint(family.codebook_size, (COMPARED_FRAMES, family.codebooks), generator=generator)
    greedy = Sampling(temperature=0, top_p=1, top_k=1)
    with computing():
        request, _ = engine.prepare(replace(request, sampling=greedy))
        job = family.job(request, engine.encode)
        logits = first_step_logits(engine, job, on_progress)
        audio = engine.load(engine.codec.decoder, on_progress).decode(codes, on_progress)

    # The other process needs the memory for its own copy of the model.
    engine.scheduler.release()
    for module in (engine.main_module, engine.codec.encoder, engine.codec.decoder):
        module.evict(keep_in_ram=False)
    is_float32 = engine.placement.storage == "float32"
    dtype = "float32" if is_float32 else "bfloat16"
    answer = run_checkpoint_code(engine, python, replace(job, max_steps=1), codes, dtype)
    yield _check_logits(logits, answer["logits"], is_float32)
    yield _check_audio(audio, answer["audio"])


def first_step_logits(engine: MossEngine, job: Job, on_progress: OnProgress) -> Tensor:
    """The logits from which the job's first codes are drawn, [codebooks, codes]."""
    network = engine.load(engine.main_module, on_progress)
    positions = len(job.prompt) + 1
    state = network.idle_state(1, positions, job.channels)
    network.prefill(state, 0, job, on_layer=lambda read: on_progress(Progress("reading", read, len(job.prompt))))
    sampler = RecordingSampler(**vars(state.audio_sampler))
    network.step(replace(state, audio_sampler=sampler), positions)
    return torch.cat(sampler.logits)


def _check_logits(ours: Tensor, theirs: Tensor, is_float32: bool) -> Finding:
    bound = MIN_FLOAT32_LOGITS_DB
    if not is_float32:
        bound = MIN_LOW_PRECISION_LOGITS_DB
        # In a depth model each codebook's logits depend on the codes before it. Rounding may change one of those,
        # so only the first codebook can be compared.
        ours = ours[:1]
    # Their heads may also score the padding code, which we never draw.
    theirs = theirs[: len(ours), : ours.shape[1]]
    if theirs.shape != ours.shape:
        return _other_shapes("logits", ours, theirs)
    agreement = _agreement_db(ours, theirs)
    gap = float((ours - theirs).abs().max())
    return Finding(
        agreement >= bound, f"Logits agree to {agreement:.0f} dB (at least {bound:.0f}); largest gap {gap:.2g}."
    )


def _check_audio(ours: Tensor, theirs: Tensor) -> Finding:
    if theirs.shape != ours.shape:
        return _other_shapes("samples", ours, theirs)
    agreement = _agreement_db(ours, theirs)
    return Finding(
        agreement >= MIN_AUDIO_DB, f"Decoded audio agrees to {agreement:.0f} dB (at least {MIN_AUDIO_DB:.0f})."
    )


def _other_shapes(what: str, ours: Tensor, theirs: Tensor) -> Finding:
    return Finding(False, f"Our {what} have the shape {list(ours.shape)}, and the checkpoint's {list(theirs.shape)}.")


def _agreement_db(ours: Tensor, theirs: Tensor) -> float:
    """The signal-to-noise ratio, with our difference from theirs as the noise. NaN or infinity fails every bound."""
    signal = max(float(theirs.norm()), 1e-30)
    noise = max(float((ours - theirs).norm()), 1e-30)
    return 20 * (math.log10(signal) - math.log10(noise))
