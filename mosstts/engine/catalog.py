"""The models: where each comes from, what it can do and how its folder shows which one it is."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ..checkpoints.repository import Repository
from ..core.types import Sampling
from ..text import languages, model_tags, normalizer
from ..text.tags import Tags
from .model_info import Ability, CodecInfo, ModelInfo, Signs, Sizes, WeightSizes

DEMO_FOLDER = Path(__file__).resolve().parents[1] / "demo"
SPARE_REFERENCE = DEMO_FOLDER / "voices" / "female.wav"  # for a trial take of a model that has no voice


def _official(name: str, revision: str, *files: str, unused: tuple[str, ...] = ()) -> Repository:
    return Repository(f"OpenMOSS-Team/{name}", revision, files, unused)


CODEC_FILES = ("config.json", "model.safetensors")
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
CODEC_V1 = CodecInfo(
    repository=_official("MOSS-Audio-Tokenizer", "3cd226ba2947efa357ef453bcad111b6eafba782", *CODEC_FILES),
    stages=8,
    gpu_precision="float16",
    download_gb=7.1,
    decoder=WeightSizes(1696, 852, 613, tables=1, stored_in_float32=True),
    output=(24000, 1),
)
CODEC_V2 = CodecInfo(
    repository=_official("MOSS-Audio-Tokenizer-v2", "f6e20e543b33d2c252a7ef71bdf8aa71e5ff9169", *CODEC_FILES),
    stages=12,
    gpu_precision="bfloat16",
    download_gb=8.5,
    decoder=WeightSizes(2029, 1019, 733, tables=1, stored_in_float32=True),
)
CODEC_NANO = CodecInfo(
    repository=_official("MOSS-Audio-Tokenizer-Nano", "6aa02b01e445cc585582cf0ba480bc3ea6c8dd68", *CODEC_FILES),
    stages=9,
    gpu_precision="float32",
    download_gb=0.09,
    decoder=WeightSizes(24, 14, 11, stored_in_float32=True),
)
CODECS = (CODEC_V1, CODEC_V2, CODEC_NANO)
TIED_HEADS = ("text_lm_head.", "audio_lm_heads.")  # copies of the embeddings, which are never read
LARGE_CACHE = (36, 8, 128)  # of Qwen3 4B and 8B
SMALL_CACHE = (28, 8, 128)  # of Qwen3 1.7B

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
    sizes=Sizes(17.0, WeightSizes(13761, 7140, 4978, tables=257), LARGE_CACHE),
    extra_steps=32,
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
    sizes=Sizes(6.1, WeightSizes(4014, 2137, 1716, tables=129), SMALL_CACHE),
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
    sizes=Sizes(16.7, WeightSizes(13505, 6884, 4722, tables=129), LARGE_CACHE),
    extra_steps=16,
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
    sizes=Sizes(4.2, WeightSizes(2816, 1474, 1053, tables=64), SMALL_CACHE),
    extra_steps=16,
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
    sizes=Sizes(16.7, WeightSizes(13505, 6884, 4722, tables=129), LARGE_CACHE),
    extra_steps=16,
    sampling=Sampling(1.5, 0.6, 50, 1.2),
)
TTS_V15 = replace(
    TTS,
    name="tts-v1.5",
    label="MOSS-TTS v1.5 (Delay 8B)",
    repository=_official("MOSS-TTS-v1.5", "cdd3b911b1585e3f2dbc7775ef10f9926f58850a", *MODEL_FILES),
    signs=Signs("moss_tts_delay", 32, proof="tts_robust_normalizer_single_script.py"),
    languages=languages.V15,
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
    languages=languages.V15,
    sizes=Sizes(9.1, WeightSizes(7196, 3661, 2562, tables=61), LARGE_CACHE, context=32768),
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
    sizes=Sizes(0.24, WeightSizes(224, 136, 113, tables=24), (12, 12, 64), context=32768),
    slow_on_mps=True,
    segment_frames=220,  # the makers split a text after 75 tokens
    spells_numbers=True,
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
    sizes=Sizes(4.7, WeightSizes(3261, 1726, 1305, tables=125), SMALL_CACHE),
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
    sizes=Sizes(
        download_gb=10.6,
        model=WeightSizes(2735, 1404, 902, tables=1, stored_in_float32=True),
        cache=None,
        text_encoder=WeightSizes(2688, 1345, 925, tables=1),
        vae=WeightSizes(144, 144, 144, stored_in_float32=True),
        activations_mib=512,
    ),
    extra_steps=0,
    longest_seconds=30,
    own_output=(48000, 1),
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
    sizes=Sizes(0.0, WeightSizes(3, 2, 2), (5, 2, 64)),
    extra_steps=4,
    segment_frames=85,  # 16 words: it is reliable up to 32, a continued recording's included
    shortest_reference=0.5,
)
S3GEN = WeightSizes(247, 191, 191, tables=48, stored_in_float32=True)
CHATTERBOX_TURBO = ModelInfo(
    name="chatterbox-turbo",
    label="Chatterbox Turbo",
    family="chatterbox_turbo",
    repository=Repository(
        "ResembleAI/chatterbox-turbo",
        "749d1c1a46eb10492095d68fbcf55691ccf137cd",
        files=(
            *("t3_turbo_v1.safetensors", "s3gen_meanflow.safetensors", "ve.safetensors", "conds.pt"),
            *("vocab.json", "merges.txt", "added_tokens.json"),
        ),
        unused=("tfmr.wte.", "text_head.", "similarity_", "tokenizer.window"),
    ),
    codec=None,
    signs=Signs("chatterbox", marker="t3_turbo_v1.safetensors"),
    tasks=("speech",),
    abilities=Ability.CLONE | Ability.CONVERT,
    languages=("English",),
    sampling=Sampling(0.8, 0.95, 1000, 1.2),
    sizes=Sizes(
        download_gb=3.0,
        model=WeightSizes(618, 331, 249, tables=30, stored_in_float32=True),
        cache=(24, 16, 64),
        context=8196,
        synthesizer=S3GEN,
    ),
    segment_frames=500,  # about the 300 characters that the makers' demo takes
    least_reference=0.5,
    tags=Tags(model_tags.TURBO_TAGS),
    heard_opening=10.0,
    has_own_voice=True,
    watermarks=True,
    transposed=("tfmr.h.",),
    frame_rate=25,
)
CHATTERBOX = replace(
    CHATTERBOX_TURBO,
    name="chatterbox",
    label="Chatterbox Multilingual",
    family="chatterbox",
    repository=Repository(
        "ResembleAI/chatterbox",
        "5bb1f6ee58e50c3b8d408bc82a6d3740c2db6e18",
        files=(
            *("t3_mtl23ls_v3.safetensors", "s3gen.safetensors", "ve.safetensors", "conds.pt"),
            *("grapheme_mtl_merged_expanded_v1.json", "Cangjie5_TC.json"),
        ),
        unused=("tfmr.embed_tokens.", "text_head.", "similarity_", "tokenizer.window"),
        # What the official code downloads.
        alternatives=(
            ("t3_mtl23ls_v3.safetensors", "t3_mtl23ls_v2.safetensors"),
            ("s3gen.safetensors", "s3gen.pt"),
            ("ve.safetensors", "ve.pt"),
        ),
    ),
    signs=Signs("chatterbox", marker="t3_mtl23ls_v3.safetensors"),
    heard_opening=6.0,
    transposed=(),
    abilities=Ability.CLONE | Ability.CONVERT | Ability.LANGUAGE_TAG | Ability.EXAGGERATION,
    languages=(
        *("Arabic", "Chinese", "Danish", "Dutch", "English", "Finnish", "French", "German", "Greek", "Hebrew"),
        *("Hindi", "Italian", "Japanese", "Korean", "Malay", "Norwegian", "Polish", "Portuguese", "Russian"),
        *("Spanish", "Swahili", "Swedish", "Turkish"),
    ),
    needs_language=True,
    tags=Tags(model_tags.MULTILINGUAL_TAGS),
    sampling=Sampling(0.8, 1.0, 8194, 1.2),  # the makers use no top-k, and this is the size of the head
    sizes=Sizes(
        download_gb=3.2,
        model=WeightSizes(1002, 523, 376, tables=29, stored_in_float32=True),
        cache=(30, 16, 64),
        context=3086,
        synthesizer=S3GEN,
    ),
)
COSYVOICE3 = ModelInfo(
    name="cosyvoice3",
    label="CosyVoice3 (0.5B)",
    family="cosyvoice",
    repository=Repository(
        "FunAudioLLM/Fun-CosyVoice3-0.5B-2512",
        "29e01c4e8d000f4bcd70751be16fa94bf3d85a18",
        files=(
            *("cosyvoice3.yaml", "llm.pt", "flow.pt", "hift.pt", "campplus.onnx", "speech_tokenizer_v3.onnx"),
            *("CosyVoice-BlankEN/config.json", "CosyVoice-BlankEN/vocab.json", "CosyVoice-BlankEN/merges.txt"),
        ),
        unused=("llm.model.lm_head.",),
    ),
    codec=None,
    signs=Signs("cosyvoice3", marker="cosyvoice3.yaml"),
    tasks=("speech",),
    abilities=Ability.CLONE | Ability.CONVERT | Ability.INSTRUCTION | Ability.TRANSCRIPT,
    languages=(
        "Chinese",
        "Cantonese",
        "English",
        "French",
        "German",
        "Italian",
        "Japanese",
        "Korean",
        "Russian",
        "Spanish",
    ),
    sampling=Sampling(1.0, 0.8, 25, 1.0),
    sizes=Sizes(
        download_gb=4.4,
        model=WeightSizes(705, 365, 245, tables=12, stored_in_float32=True),
        cache=(24, 2, 64),
        context=32768,
        synthesizer=WeightSizes(407, 230, 230, tables=46, stored_in_float32=True),
    ),
    segment_frames=500,  # the makers split a text after 60 to 80 tokens
    shortest_reference=3.0,
    least_reference=0.5,
    longest_reference=30.0,
    tags=Tags(model_tags.COSYVOICE_TAGS),
    needs_reference=True,
    runs_onnx=True,
    frame_rate=25,
)

# In the order of the loader's menu.
MODELS = (
    *(TTS, LOCAL, TTSD, VOICE_GENERATOR, SOUND_EFFECT, TTS_V15, LOCAL_V15, NANO, REALTIME, SOUND_EFFECT_V2, DEMO),
    *(CHATTERBOX_TURBO, CHATTERBOX, COSYVOICE3),
)


def find(name: str) -> ModelInfo | None:
    """Find a model by its short name, its label or its repository, in upper or lower case."""
    wanted = name.strip().lower()
    for model in MODELS:
        repository_name = model.id.rpartition("/")[2]
        if wanted in (model.name, model.label.lower(), model.id.lower(), repository_name.lower()):
            return model
    return None
