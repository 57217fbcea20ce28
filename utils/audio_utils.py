"""Converts between ComfyUI's AUDIO and the engine's `Audio` and `Voice`.

AUDIO is `{"waveform": tensor[batch, channels, samples], "sample_rate": int}`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..mosstts import Audio, InputError, Voice
from ..mosstts.core.messages import Field, Message

ComfyAudio = Mapping[str, Any]


def to_comfy(audio: Audio) -> dict[str, Any]:
    return {"waveform": audio.samples[None], "sample_rate": audio.rate}


def to_audio(audio: ComfyAudio, input_name: str, warnings: list[str]) -> Audio:
    """The first clip of an AUDIO input, as float32 on the CPU. A batch of several adds a warning."""
    field = Field(input_name)
    _require_audio(audio, field)
    clips = _as_batch(audio["waveform"])
    if len(clips) > 1:
        warnings.append(
            Message("{name} is a batch of {count} clips; only the first was used.", name=field, count=len(clips))
        )
    return Audio(_as_float(clips[0]), int(audio["sample_rate"]))


def named_clips(items: Sequence[ComfyAudio], input_name: str) -> list[tuple[str, Audio]]:
    """Every clip of a list of AUDIO, ready to be saved. A track of Script has its character's name; others have ""."""
    field = Field(input_name)
    clips = []
    for audio in items or [{}]:
        _require_audio(audio, field)
        for clip in map(_as_float, _as_batch(audio["waveform"])):
            if not clip.numel() or not clip.isfinite().all() or audio["sample_rate"] <= 0:
                template = "{name} is empty, or has samples that are not finite. Check where it comes from."
                raise InputError(Message(template, name=field))
            if len(clip) > 2:
                template = "{name} has {count} channels. Only mono and stereo can be saved, so mix it down first."
                raise InputError(Message(template, name=field, count=len(clip)))
            clips.append((str(audio.get("name", "")), Audio(clip, int(audio["sample_rate"]))))
    return clips


def to_voice(audio: ComfyAudio | None, input_name: str, transcript: str, warnings: list[str]) -> Voice | None:
    """An AUDIO input as a voice that is named after the input.

    `audio` is None, and so is the result, for an input that is not connected and for a video without sound.
    """
    if audio is None:
        return None
    name = Message("{name}", name=Field(input_name))
    return Voice(to_audio(audio, input_name, warnings), transcript, name)


def chosen_voice(voice: Voice | None, reference_audio: ComfyAudio | None, warnings: list[str]) -> Voice | None:
    """The voice of a node that has both of these inputs. `voice` wins."""
    if voice is None:
        return to_voice(reference_audio, "reference_audio", "", warnings)
    if reference_audio is not None:
        warnings.append(Message("{reference_audio} was ignored: {voice} is connected too."))
    return voice


def _require_audio(audio: ComfyAudio, field: Field) -> None:
    if not _holds_audio(audio):
        raise InputError(Message("{name} holds no audio. Connect an AUDIO output, such as Load Audio's.", name=field))


def _holds_audio(audio: ComfyAudio) -> bool:
    """Other packs' nodes can put anything on an AUDIO link."""
    try:
        waveform = audio["waveform"]
        int(audio["sample_rate"])
    except (KeyError, TypeError, ValueError):
        return False
    if not isinstance(waveform, torch.Tensor):
        return False
    return 1 <= waveform.ndim <= 3 and len(_as_batch(waveform)) > 0


def _as_batch(waveform: torch.Tensor) -> torch.Tensor:
    """Adds the batch and channel axes that some packs leave out."""
    return waveform if waveform.ndim == 3 else torch.atleast_2d(waveform)[None]


def _as_float(samples: torch.Tensor) -> torch.Tensor:
    """Integer samples are scaled to the range from -1 to 1. The result is a copy, since the input is cached."""
    full_scale = 1 if samples.is_floating_point() else torch.iinfo(samples.dtype).max + 1
    return samples.to("cpu", torch.float32) / full_scale
