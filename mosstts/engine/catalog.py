"""The models: where each comes from, what it can do and how its folder shows which one it is."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Flag, auto
from pathlib import Path

from ..checkpoints.repository import Repository
from ..core.types import Sampling, Task
from ..text import languages, normalizer

DEMO_FOLDER = Path(__file__).resolve().parents[1] / "demo"
FRAMES_PER_KNOWN_WORD, FRAMES_PER_STOP = 5.3, 3  # of a model with a vocabulary


class Ability(Flag):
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


@dataclass(frozen=True)
class Signs:
    """How a folder shows its model. See `identify.py`."""

    model_type: str  # or a pipeline's class name
    codebooks: int | None = None
    keys: tuple[str, ...] = ()  # the config has these
    proof: str | None = None  # a file that only this model has
    hint: str | None = None  # a file that its lookalikes lack, unless they were fine-tuned


@dataclass(frozen=True)
class CodecInfo:
    repository: Repository
    stages: int  # in its encoder, which tells the codecs apart
    gpu_precision: str  # the narrowest in which its decoder stays above 35 dB
    output: tuple[int, int] = (48000, 2)  # rate and channels
    codebook_size: int = 1024


@dataclass(frozen=True)
class ModelInfo:
    name: str  # for the command and `load`
    label: str  # in the loader's menu
    family: str  # the architecture, which `models/loading.py` maps to its module
    repository: Repository | None  # None: shipped in DEMO_FOLDER
    codec: CodecInfo | None
    signs: Signs
    tasks: tuple[Task, ...]  # what it was made for, the main one first
    abilities: Ability
    languages: tuple[str, ...]
    sampling: Sampling
    text_sampling: Sampling = Sampling(1.5, 1.0, 50)  # noqa: RUF009 - it is frozen
    normalize: Callable[[str], str] | None = None
    dialogue_template: bool = False
    vocabulary: frozenset[str] | None = None  # the only words that it knows
    weights_gib: tuple[float, float, float] = (0.0, 0.0, 0.0)  # of its main part in bfloat16, int8 and int4
    segment_frames: int = 300  # the most that `auto` expects of one take
    shortest_reference: float = 5.0  # seconds of speech
    frame_rate: float = 12.5  # frames of audio in a second

    @property
    def id(self) -> str:
        return self.repository.id if self.repository else "moss-mini"

    @property
    def output(self) -> tuple[int, int]:
        """The rate and channels of a model that is not opened here, but on a server."""
        return (self.codec or CODEC_V1).output

    def expected_frames(self, text: str) -> float:
        if self.vocabulary is None:
            return languages.expected_frames(text)
        known = sum(word in self.vocabulary for word in re.findall(r"[^\W_]+", text.lower()))
        return known and FRAMES_PER_KNOWN_WORD * known + FRAMES_PER_STOP * len(re.findall("[.,!?;:]+", text))

    def can(self, ability: Ability) -> bool:
        return ability in self.abilities


def _official(name: str, revision: str, *files: str, unused: tuple[str, ...] = ()) -> Repository:
    return Repository(f"OpenMOSS-Team/{name}", revision, files, unused)


CODEC_FILES = ("config.json", "model.safetensors")
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
CODEC_V1 = CodecInfo(
    _official("MOSS-Audio-Tokenizer", "3cd226ba2947efa357ef453bcad111b6eafba782", *CODEC_FILES),
    8,
    "float16",
    (24000, 1),
)
CODEC_V2 = CodecInfo(
    _official("MOSS-Audio-Tokenizer-v2", "f6e20e543b33d2c252a7ef71bdf8aa71e5ff9169", *CODEC_FILES), 12, "bfloat16"
)
CODEC_NANO = CodecInfo(
    _official("MOSS-Audio-Tokenizer-Nano", "6aa02b01e445cc585582cf0ba480bc3ea6c8dd68", *CODEC_FILES), 9, "float32"
)
CODECS = (CODEC_V1, CODEC_V2, CODEC_NANO)
TIED_HEADS = ("text_lm_head.", "audio_lm_heads.")

PROMPT_FIELDS = Ability.DURATION | Ability.LANGUAGE_TAG | Ability.INSTRUCTION | Ability.SOUND
SPEECH = PROMPT_FIELDS | Ability.CLONE | Ability.CONTINUE | Ability.CLONE_AND_CONTINUE

TTS = ModelInfo(
    name="tts",
    label="MOSS-TTS (Delay 8B)",
    family="delay",
    repository=_official("MOSS-TTS", "b6b0229853ff63c68fa6aeceb380d8c016f55daf", *MODEL_FILES),
    codec=CODEC_V1,
    signs=Signs("moss_tts_delay", 32),
    tasks=("speech",),
    abilities=SPEECH | Ability.SEVERAL_VOICES,
    languages=languages.BEFORE_V15,
    weights_gib=(13.4, 7.0, 4.9),
    sampling=Sampling(1.7, 0.8, 25, 1.0),
)
LOCAL = ModelInfo(
    name="local",
    label="MOSS-TTS (Local 1.7B)",
    family="local",
    repository=_official(
        "MOSS-TTS-Local-Transformer",
        "12aa734e4f11a7b3fdf4eb0ad2aa2029675ffc2e",
        *MODEL_FILES,
        unused=("model.language_model.embed_tokens.",),
    ),
    codec=CODEC_V1,
    signs=Signs("moss_tts_delay", 32, keys=("local_num_layers",)),
    tasks=("speech",),
    abilities=SPEECH | Ability.FEWER_CODEBOOKS,
    languages=languages.BEFORE_V15,
    weights_gib=(3.9, 2.1, 1.7),
    sampling=Sampling(1.0, 0.95, 50, 1.1),
)
TTSD = ModelInfo(
    name="ttsd",
    label="MOSS-TTSD v1.0",
    family="delay",
    repository=_official("MOSS-TTSD-v1.0", "c7cd852d87aff71cab5bd2b9b05509cedc0ef1ba", *MODEL_FILES),
    codec=CODEC_V1,
    signs=Signs("moss_tts_delay", 16, hint="generation_config.json"),
    tasks=("dialogue",),
    abilities=(SPEECH | Ability.SEVERAL_VOICES) & ~Ability.DURATION,
    languages=languages.BEFORE_V15,
    sampling=Sampling(1.1, 0.9, 50, 1.1),
    text_sampling=Sampling(1.1, 0.9, 50),
    weights_gib=(13.2, 6.7, 4.6),
    dialogue_template=True,
    segment_frames=750,
)
VOICE_GENERATOR = ModelInfo(
    name="voice-generator",
    label="MOSS-VoiceGenerator",
    family="delay",
    repository=_official("MOSS-VoiceGenerator", "97521ec2b6f3ec5026ac1f5751f8fc302d82c2d4", *MODEL_FILES),
    codec=CODEC_V1,
    signs=Signs("moss_tts_delay", 16, keys=("gen_token_id",)),
    tasks=("design",),
    abilities=PROMPT_FIELDS | Ability.CONTINUE,
    languages=languages.CHINESE_AND_ENGLISH,
    weights_gib=(2.8, 1.4, 1.0),
    sampling=Sampling(1.5, 0.6, 50, 1.1),
)
SOUND_EFFECT = ModelInfo(
    name="sound-effect",
    label="MOSS-SoundEffect",
    family="delay",
    repository=_official("MOSS-SoundEffect", "1cc77ff2357c8aa8f95fd0c6512cf3cf65860d6e", *MODEL_FILES),
    codec=CODEC_V1,
    signs=Signs("moss_tts_delay", 16),
    tasks=("sound",),
    abilities=PROMPT_FIELDS,
    languages=languages.CHINESE_AND_ENGLISH,
    weights_gib=(13.2, 6.7, 4.6),
    sampling=Sampling(1.5, 0.6, 50, 1.2),
)
TTS_V15 = replace(
    TTS,
    name="tts-v1.5",
    label="MOSS-TTS v1.5 (Delay 8B)",
    repository=_official("MOSS-TTS-v1.5", "cdd3b911b1585e3f2dbc7775ef10f9926f58850a", *MODEL_FILES),
    signs=Signs("moss_tts_delay", 32, proof="tts_robust_normalizer_single_script.py"),
    languages=languages.ALL,
    normalize=normalizer.normalize,
)
LOCAL_V15 = ModelInfo(
    name="local-v1.5",
    label="MOSS-TTS v1.5 (Local 4B)",
    family="local15",
    repository=_official(
        "MOSS-TTS-Local-Transformer-v1.5",
        "be7766a6735b98bd793f7c79fb720b4d0f5d13b8",
        *MODEL_FILES,
        unused=TIED_HEADS,
    ),
    codec=CODEC_V2,
    signs=Signs("moss_tts_local", 12),
    tasks=("speech",),
    abilities=PROMPT_FIELDS | Ability.CLONE | Ability.CONTINUE | Ability.SEVERAL_VOICES,
    languages=languages.ALL,
    weights_gib=(7.0, 3.6, 2.5),
    sampling=Sampling(1.7, 0.8, 25, 1.0),
    text_sampling=Sampling(1.0, 1.0, 50),
)
NANO = ModelInfo(
    name="nano",
    label="MOSS-TTS Nano (100M)",
    family="nano",
    repository=_official(
        "MOSS-TTS-Nano-100M",
        "44502f80dbf9743528fa921cc544d662c685ebec",
        *("config.json", "tokenizer.model", "pytorch_model.bin"),
        unused=TIED_HEADS,
    ),
    codec=CODEC_NANO,
    signs=Signs("moss_tts_nano", 16),
    tasks=("speech",),
    abilities=Ability.CLONE | Ability.CONTINUE,
    languages=languages.SMALL_MODELS,
    sampling=Sampling(0.8, 0.95, 25, 1.2),
    weights_gib=(0.2, 0.1, 0.1),
    segment_frames=220,  # the makers' 75 tokens
    text_sampling=Sampling(1.0, 1.0, 50),
)
REALTIME = ModelInfo(
    name="realtime",
    label="MOSS-TTS Realtime (1.7B)",
    family="realtime",
    repository=_official(
        "MOSS-TTS-Realtime",
        "75682787d8e2fcc73faca37ba2931453ca9c4022",
        *MODEL_FILES,
        unused=("language_model.embed_tokens.",),
    ),
    codec=CODEC_V1,
    signs=Signs("moss_tts_realtime"),
    tasks=("speech",),
    abilities=Ability.CLONE,
    languages=languages.SMALL_MODELS,
    weights_gib=(3.2, 1.7, 1.3),
    sampling=Sampling(0.8, 0.6, 30, 1.1),
)
SOUND_EFFECT_V2 = replace(
    SOUND_EFFECT,
    name="sound-effect-v2",
    label="MOSS-SoundEffect v2.0",
    family="sound_effect",
    repository=_official(
        "MOSS-SoundEffect-v2.0",
        "e35df4d82fbe87fcd5d14e5d100e349c0c3c076d",
        *("model_index.json", "scheduler/scheduler_config.json", "tokenizer/tokenizer.json"),
        *("text_encoder/config.json", "text_encoder/model.safetensors", "vae/vae_128d_48k.pth"),
        *("transformer/config.json", "transformer/diffusion_pytorch_model.safetensors"),
        unused=("lm_head.", "encoder.", "quant_conv."),
    ),
    codec=None,
    signs=Signs("MossSoundEffectPipeline"),
    weights_gib=(2.7, 1.4, 0.9),
    abilities=Ability.SOUND | Ability.DURATION | Ability.GUIDANCE,
)
DEMO_WORDS = """zero one two three four five six seven eight nine hello world good morning thank you yes no this is a
    test voice how are today red green blue yellow the please stop again"""
DEMO = replace(
    TTS,
    name="demo",
    label="Demo (tiny, offline)",
    repository=None,
    codec=None,
    signs=Signs("moss_tts_delay", 4),
    tasks=("speech", "design", "sound", "dialogue"),
    abilities=TTS.abilities & ~Ability.DURATION,
    languages=("English",),
    vocabulary=frozenset(DEMO_WORDS.split()),
    weights_gib=(0.0, 0.0, 0.0),
    segment_frames=85,  # 16 words: it is reliable up to 32, a continued recording's included
    shortest_reference=0.5,
)

# In the order of the loader's menu.
MODELS = (TTS, LOCAL, TTSD, VOICE_GENERATOR, SOUND_EFFECT, TTS_V15, LOCAL_V15, NANO, REALTIME, SOUND_EFFECT_V2, DEMO)


def find(name: str) -> ModelInfo | None:
    """By short name, label or repository, in any case."""
    wanted = name.strip().lower()
    for model in MODELS:
        if wanted in (model.name, model.label.lower(), model.id.lower(), model.id.rpartition("/")[2].lower()):
            return model
    return None
