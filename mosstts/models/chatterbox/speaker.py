"""A voice as Chatterbox needs it: the built-in one, or one that is read from a reference."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from ...audio.signal import conform, resample
from ...checkpoints.config import Config
from ...checkpoints.pickles import read_pickle
from ...core.types import Audio
from ...layers.weights import Weights
from ..s3.layers import Tick
from ..s3.recordings import at_least_one_token, require_reference_length
from ..s3.spectra import ENCODER_RATE, flow_mel
from ..s3.timbre import FRAMES_PER_TOKEN, MEL_BANDS, SAMPLE_RATE, Timbre
from .campplus import CamPlusPlus
from .loudness import reference_gain
from .resampling import resample_sharply
from .speech_tokenizer import TOKEN_COUNT, SpeechTokenizer
from .voice_encoder import VoiceEncoder

# How many seconds from the start of a reference each part of a voice is taken from.
TIMBRE_SECONDS = 10
TURBO_TOKEN_SECONDS = 15
MULTILINGUAL_TOKEN_SECONDS = 6
EMBEDDING_SECONDS = 300  # the limit is ours: the official code averages over any length
MEL_HIGHEST_HZ = 8000


@dataclass(frozen=True, eq=False)
class Speaker:
    """All of it is on the CPU."""

    embedding: Tensor  # [256]: the voice encoder's, for T3
    tokens: Tensor  # [tokens]: the start of the reference as speech tokens, for T3
    timbre: Timbre  # for the flow


class S3Encoder(nn.Module):
    """The two networks in the S3Gen file that read a recording."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        weights = weights.in_float32()
        self.tokenizer = SpeechTokenizer(weights / "tokenizer")
        self.speaker_encoder = CamPlusPlus(weights / "speaker_encoder")


def read_speaker(audio: Audio, voice_encoder: VoiceEncoder, s3_encoder: S3Encoder, turbo: bool, tick: Tick) -> Speaker:
    samples = _reference_samples(audio, EMBEDDING_SECONDS, tick)
    if turbo:
        samples = samples * reference_gain(samples)
    narrow = resample_sharply(samples, SAMPLE_RATE, ENCODER_RATE, tick)
    token_seconds = TURBO_TOKEN_SECONDS if turbo else MULTILINGUAL_TOKEN_SECONDS
    return Speaker(
        embedding=voice_encoder(narrow, tick),
        tokens=s3_encoder.tokenizer(narrow[: token_seconds * ENCODER_RATE], tick),
        timbre=_timbre(samples, s3_encoder, tick),
    )


def read_timbre(audio: Audio, s3_encoder: S3Encoder, tick: Tick) -> Timbre:
    """All that conversion needs of a reference."""
    # The extra second keeps the cut out of the resampling filter's reach.
    return _timbre(_reference_samples(audio, TIMBRE_SECONDS + 1, tick), s3_encoder, tick)


def read_tokens(audio: Audio, s3_encoder: S3Encoder, tick: Tick) -> Tensor:
    """The speech tokens of a recording that is to be converted."""
    return s3_encoder.tokenizer(at_least_one_token(_mono(audio, ENCODER_RATE, tick)), tick)


def built_in_speaker(path: Path, embedding_width: int | None = None, xvector_width: int | None = None) -> Speaker:
    """Read conds.pt. The widths, where they are given, are those that the model takes."""
    contents = Config(read_pickle(path), path)
    t3 = contents.section("t3")
    s3gen = contents.section("gen")
    timbre = Timbre(
        tokens=_stored_tokens(s3gen, "prompt_token"),
        mel=_stored_values(s3gen, "prompt_feat", None, MEL_BANDS),
        xvector=_stored_values(s3gen, "embedding", xvector_width),
    )
    if len(timbre.mel) // FRAMES_PER_TOKEN > len(timbre.tokens) + 1:
        raise contents.refuse("`prompt_feat` is longer than `prompt_token`")
    embedding = _stored_values(t3, "speaker_emb", embedding_width)
    return Speaker(embedding, _stored_tokens(t3, "cond_prompt_speech_tokens"), timbre)


def _reference_samples(audio: Audio, seconds: int, tick: Tick) -> Tensor:
    require_reference_length(audio)
    return _mono(Audio(audio.samples[:, : seconds * audio.rate], audio.rate), SAMPLE_RATE, tick)


def _mono(audio: Audio, rate: int, tick: Tick) -> Tensor:
    return resample_sharply(conform(audio, audio.rate, 1).samples[0], audio.rate, rate, tick)


def _timbre(samples: Tensor, s3_encoder: S3Encoder, tick: Tick) -> Timbre:
    samples = samples[: TIMBRE_SECONDS * SAMPLE_RATE]
    mel = flow_mel(samples, MEL_HIGHEST_HZ)
    # Here alone the official code resamples with torchaudio's filter.
    narrow = resample(samples[None], SAMPLE_RATE, ENCODER_RATE)[0]
    tokens = s3_encoder.tokenizer(narrow, tick)[: len(mel) // FRAMES_PER_TOKEN]
    return Timbre(tokens, mel, s3_encoder.speaker_encoder(narrow, tick))


def _stored(section: Config, key: str, *shape: int | None) -> Tensor:
    """A copy of a tensor without its leading axis of 1. None in `shape` stands for any length."""
    tensor = section.values.get(key)
    if not isinstance(tensor, Tensor):
        raise section.refuse(f"`{key}` is missing")
    wanted = (1, *shape)
    fits = tensor.ndim == len(wanted) and all(size in (None, tensor.shape[axis]) for axis, size in enumerate(wanted))
    if not fits or not tensor.numel():
        raise section.refuse(f"`{key}` has the shape {list(tensor.shape)}")
    # The file's tensors are mapped, and may ask for gradients.
    return tensor[0].detach().clone(memory_format=torch.contiguous_format)


def _stored_values(section: Config, key: str, *shape: int | None) -> Tensor:
    values = _stored(section, key, *shape).float()
    if not values.isfinite().all():
        raise section.refuse(f"`{key}` is not finite")
    return values


def _stored_tokens(section: Config, key: str) -> Tensor:
    tokens = _stored(section, key, None).long()
    if tokens.min() < 0 or tokens.max() >= TOKEN_COUNT:
        raise section.refuse(f"`{key}` holds more than speech tokens")
    return tokens
