"""What goes into an engine and what comes out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from torch import Tensor

    from .cues import Cue

FRAMES_PER_SECOND = 12.5  # the unit of `Request.frames`, on every model. `ModelInfo.frame_rate` is a model's own
MAX_SPEAKERS = 5
MAX_TOKENS = 16384
MAX_SEED = 2**64 - 1
MAX_HANDLE_SECONDS = 10.0
MAX_TEXT_CHARS = 2_000_000  # about 38 hours of English
SPEED_RANGE = (0.5, 2.0)
NUMBER_STYLES = ("auto", "spell", "keep")
DUB_PACES = ("natural", "fill")
DEFAULT_DUCK_DB = 12.0  # by which a dub's background is turned down under the speech
MAX_DUCK_DB = 60.0
LOUDNESS_RANGE = (-40.0, -14.0)  # LUFS
MAX_DIFFUSION_STEPS = 500
MAX_GUIDANCE = 20.0
MAX_TOP_K = 500  # unless the model's own is higher
# Chatterbox Multilingual's guidance, which is its makers' `cfg_weight`. 0 is none.
SPEECH_GUIDANCE = 0.5
MAX_SPEECH_GUIDANCE = 2.0
MAX_EXAGGERATION = 2.0
PRECISIONS = ("auto", "bfloat16", "float32", "int8", "int4")
KV_CACHES = ("auto", "int8")
SERVER_KINDS = ("auto", "sglang-omni", "vllm-omni", "mosstts")
MAX_CONCURRENCY = 256

Task = Literal["speech", "design", "sound", "dialogue"]
Ending = Literal["natural", "limit", "empty"]  # the model stopped, it was cut off, or it gave no audio
Stage = Literal[
    "checking",
    "downloading",
    "connecting",
    "loading",
    "encoding",
    "reading",
    "generating",
    "decoding",
    "listening",
    "speaking",
    "converting",
    "calibrating",
    "saving",
]
WAITING_STAGES = ("downloading", "loading")  # left out of the speed, and of the estimate of the time left


def to_request_frames(seconds: float) -> float:
    """A duration in the unit of `Request.frames`, not yet rounded."""
    return seconds * FRAMES_PER_SECOND


def from_request_frames(frames: float) -> float:
    """The seconds that a value of `Request.frames` stands for."""
    return frames / FRAMES_PER_SECOND


@dataclass(frozen=True, eq=False)
class Audio:
    samples: Tensor  # [channels, samples], float32 on the CPU
    rate: int

    @property
    def seconds(self) -> float:
        return self.samples.shape[-1] / self.rate


@dataclass(frozen=True)
class Voice:
    """A recording to clone or to continue."""

    audio: Audio
    transcript: str = ""
    name: str = "the reference"  # what messages call it


@dataclass(frozen=True)
class Sampling:
    """How the model draws each audio code."""

    temperature: float  # 0 is greedy
    top_p: float
    top_k: int
    repetition_penalty: float = 1.0

    def __str__(self) -> str:
        return (
            f"temperature {self.temperature:g}, top_p {self.top_p:g}, top_k {self.top_k}, "
            f"repetition_penalty {self.repetition_penalty:g}"
        )


@dataclass(frozen=True)
class Request:
    """One generation. `text` is the words to speak, a dialogue script or the description of a sound.

    The fields' names and defaults are part of every resume key, so they never change.
    """

    text: str
    task: Task = "speech"
    voices: tuple[Voice | None, ...] = ()  # by speaker
    prefix: Voice | None = None  # a recording to continue, with its transcript
    instruction: str = ""
    language: str | None = None
    frames: int | None = None  # the length to aim for; wins over `seconds`
    seconds: float | None = None
    speaker_count: int = 2
    normalize: bool = True  # the official clean-up of a dialogue script
    codebooks: int | None = None  # None: all of them
    steps: int = 100  # this and the next two are for diffusion
    guidance: float = 4.0  # on Chatterbox Multilingual, this default stands for `SPEECH_GUIDANCE`
    negative_prompt: str = ""
    sampling: Sampling | None = None  # None: what the makers recommend
    max_new_tokens: int = 4096
    seed: int = 0
    verbatim: bool = False  # the text is tidy already, so no official clean-up touches it
    exact_join: bool = False  # after a prefix, keep the frame that the official code cuts
    exaggeration: float = 0.5  # how lively Chatterbox Multilingual's speech is

    @property
    def target_frames(self) -> int | None:
        """The length to aim for, whichever of `frames` and `seconds` gave it."""
        if self.frames is not None or self.seconds is None:
            return self.frames
        return max(1, math.floor(to_request_frames(self.seconds)))


DEFAULT_REQUEST = Request("")  # every field at its default


@dataclass(frozen=True)
class Take:
    """What an engine made of one request."""

    audio: Audio
    ending: Ending
    steps: int
    settings: str  # the sampling or diffusion settings that were used, in words
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Progress:
    """How far one stage of the work has come."""

    stage: Stage
    done: int
    total: int  # an estimate while generating
    subject: str = ""  # what is being downloaded or loaded
    note: str = ""  # shown after the percentage
    warnings: tuple[str, ...] = ()  # those that are known before the work starts. The result repeats them

    def __str__(self) -> str:
        doing = f"{self.stage.capitalize()} {self.subject}".strip()
        if self.stage == "downloading":
            return f"{doing}: {self.done / 1e9:.2f} of {self.total / 1e9:.2f} GB"
        percent = 100 * self.done // max(self.total, 1)
        if self.note:
            return f"{doing}: {percent}%, {self.note}"
        return f"{doing}: {percent}%"


# Called often. Raising from it cancels the work.
OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The callback of a caller who does not watch."""


class Heard(NamedTuple):
    """A listener's transcript of a recording."""

    text: str
    language: str  # a code such as `en`


class TimedWords(NamedTuple):
    """A listener's transcript with a cue for each word. A word's text starts with the space before it, if any."""

    words: list[Cue]
    language: str  # a code such as `en`
    loop_end: float | None = None  # the second at which a phrase ends that was left out for repeating itself


class Listener(Protocol):
    """A speech recogniser, which checks the words of takes and transcribes recordings."""

    @property
    def fingerprint(self) -> str: ...
    def hear(self, audio: Audio, language: str | None, on_progress: OnProgress) -> Heard: ...
    def time_words(self, audio: Audio, language: str | None, on_progress: OnProgress) -> TimedWords: ...
