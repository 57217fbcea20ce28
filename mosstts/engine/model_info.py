"""What the catalogue says of a model: its abilities, its sizes and the signs of its folder."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto

from ..checkpoints.repository import Repository
from ..core.types import FRAMES_PER_SECOND, Sampling, Task
from ..text import languages
from ..text.tags import NO_TAGS, Tags

# How long a model with a vocabulary takes over a word, and over a punctuation mark.
FRAMES_PER_KNOWN_WORD = 5.3
FRAMES_PER_STOP = 3


class Ability(Flag):
    """What a model can do. Other code asks for these, and never compares models' names."""

    CLONE = auto()
    CONTINUE = auto()
    DURATION = auto()
    LANGUAGE_TAG = auto()
    INSTRUCTION = auto()
    SOUND = auto()  # the prompt has a place for a sound's description
    SEVERAL_VOICES = auto()
    FEWER_CODEBOOKS = auto()
    CLONE_AND_CONTINUE = auto()  # both in one take
    GUIDANCE = auto()  # steps, guidance and a negative prompt take the place of sampling
    EXAGGERATION = auto()  # exaggeration and guidance steer a language model, beside sampling
    TRANSCRIPT = auto()  # the prompt has a place for what the reference says
    CONVERT = auto()  # it gives a recording another voice


@dataclass(frozen=True)
class Signs:
    """What `models/identify.py` looks for in a folder to tell which model it holds."""

    model_type: str  # or a pipeline's class name
    codebooks: int | None = None
    keys: tuple[str, ...] = ()  # keys that the config must have
    proof: str | None = None  # a file that only this model has
    hint: str | None = None  # a file that its lookalikes lack, unless they were fine-tuned
    marker: str | None = None  # the file that shows a model whose config does not, or which has none


@dataclass(frozen=True)
class WeightSizes:
    """The MiB of one module's weights in each precision."""

    bfloat16: int
    int8: int
    int4: int
    tables: int = 0  # the part that has the activations' type, and so doubles where those are float32
    stored_in_float32: bool = False  # in its files


@dataclass(frozen=True)
class Sizes:
    """What the memory plan must know of a model before it is downloaded. A test compares these with the real files."""

    download_gb: float  # without the codec
    model: WeightSizes
    cache: tuple[int, int, int] | None  # the KV cache's layers, heads and head size
    context: int = 40960  # the most positions that prompt and take can fill
    synthesizer: WeightSizes | None = None  # the flow and the vocoder of a model without a codec
    # The rest describe a diffusion model.
    text_encoder: WeightSizes | None = None
    vae: WeightSizes | None = None
    activations_mib: int = 0


@dataclass(frozen=True)
class CodecInfo:
    repository: Repository
    stages: int  # in its encoder, which tells the codecs apart
    gpu_precision: str  # the smallest dtype that keeps its decoder's signal-to-noise ratio above 35 dB
    download_gb: float
    decoder: WeightSizes
    output: tuple[int, int] = (48000, 2)  # rate and channels
    codebook_size: int = 1024


@dataclass(frozen=True)
class ModelInfo:
    name: str  # for the command and `load`
    label: str  # in the loader's menu
    family: str  # the architecture, which `models/loading.py` maps to its module
    repository: Repository | None  # None for the model that is shipped in DEMO_FOLDER
    codec: CodecInfo | None
    signs: Signs
    tasks: tuple[Task, ...]  # what it was made for, the main one first
    abilities: Ability
    languages: tuple[str, ...]
    sampling: Sampling
    sizes: Sizes
    text_sampling: Sampling = Sampling(1.5, 1.0, 50)  # noqa: RUF009 - it is frozen
    normalize: Callable[[str], str] | None = None
    dialogue_template: bool = False
    spells_numbers: bool = False  # its makers write numbers as words before it reads them
    vocabulary: frozenset[str] | None = None  # the only words that it knows
    segment_frames: int = 300  # the longest take that `auto` plans
    shortest_reference: float = 5.0  # seconds of speech, below which the user is warned
    least_reference: float = 0.0  # seconds, below which the model's encoders cannot read a reference
    longest_reference: float | None = None  # seconds, where the model has a limit of its own
    needs_language: bool = False  # it is always given a language tag
    tags: Tags = NO_TAGS  # such as [laugh]
    heard_opening: float | None = None  # seconds, where a part of the voice comes from the reference's start alone
    needs_reference: bool = False  # it has no voice without one
    has_own_voice: bool = False  # without a reference, every take has the same built-in voice
    watermarks: bool = False  # its makers mark every result
    frame_rate: float = 12.5  # frames of audio in a second
    extra_steps: int = 0  # how many more steps than frames a take needs
    longest_seconds: float | None = None  # of a take, for a model that makes exactly the length that is asked for
    own_output: tuple[int, int] = (24000, 1)  # rate and channels, for a model without one of the official codecs
    runs_onnx: bool = False  # its references are read by ONNX graphs
    transposed: tuple[str, ...] = ()  # prefixes of the matrices that are stored as (inputs, outputs)
    slow_on_mps: bool = False  # it runs faster on a Mac's CPU than on its GPU

    @property
    def id(self) -> str:
        return self.repository.id if self.repository else "moss-mini"

    @property
    def output(self) -> tuple[int, int]:
        """The sample rate and channels, for when the model's files are not at hand."""
        return self.codec.output if self.codec else self.own_output

    @property
    def can_be_calibrated(self) -> bool:
        """Whether `mosstts quantize` takes it. That generates its takes as codes of a MOSS codec."""
        return self.sizes.cache is not None and self.sizes.synthesizer is None

    def expected_frames(self, text: str) -> float:
        """How long the model should take to speak a text."""
        if self.vocabulary is None:
            return languages.expected_frames(self.tags.as_letters(text)) * (self.frame_rate / FRAMES_PER_SECOND)
        words = re.findall(r"[^\W_]+", text.lower())
        known_words = sum(word in self.vocabulary for word in words)
        if known_words == 0:
            return 0
        stops = len(re.findall("[.,!?;:]+", text))
        return FRAMES_PER_KNOWN_WORD * known_words + FRAMES_PER_STOP * stops

    def can(self, ability: Ability) -> bool:
        return ability in self.abilities
