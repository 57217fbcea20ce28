"""ComfyUI's AUDIO to and from the engine's."""

from collections.abc import Mapping
from typing import Any

import torch

from ..mosstts import Audio, InputError, Voice

ComfyAudio = Mapping[str, Any]


def to_comfy(audio: Audio) -> dict[str, Any]:
    return {"waveform": audio.samples[None], "sample_rate": audio.rate}


def to_voice(audio: ComfyAudio | None, name: str, transcript: str, warnings: list[str]) -> Voice | None:
    """`name` is the input's. An input that is not connected, or a video without sound, gives None."""
    if audio is None:
        return None
    try:
        waveform, rate = audio["waveform"], int(audio["sample_rate"])
    except (KeyError, TypeError, ValueError):
        waveform, rate = None, 0
    if (
        not isinstance(waveform, torch.Tensor)
        or not 1 <= waveform.ndim <= 3
        or (waveform.ndim == 3 and not len(waveform))
    ):
        raise InputError(f"{name} holds no audio. Connect an AUDIO output, such as Load Audio's.")
    if waveform.ndim == 3 and len(waveform) > 1:
        warnings.append(f"{name} is a batch of {len(waveform)} clips; only the first was used.")
    samples = torch.atleast_2d(waveform[0] if waveform.ndim == 3 else waveform)
    full_scale = 1 if samples.is_floating_point() else torch.iinfo(samples.dtype).max + 1
    return Voice(Audio(samples.to("cpu", torch.float32) / full_scale, rate), transcript, name)


def one_voice(voice: Voice | None, reference_audio: ComfyAudio | None, warnings: list[str]) -> Voice | None:
    if voice is not None and reference_audio is not None:
        warnings.append("reference_audio was ignored: voice is connected too.")
    return voice or to_voice(reference_audio, "reference_audio", "", warnings)
