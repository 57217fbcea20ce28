"""The inputs that Book and Save Audio share, and the `Delivery` that they stand for."""

from typing import Any

import torch

from ..mosstts.audio.delivery import BITRATES, PRESET_NAMES, SAMPLE_RATES, Delivery, require_among
from ..mosstts.core.errors import InputError
from ..mosstts.core.messages import Message
from ..utils.constants import AUTO
from . import widgets

IMAGE_CHANNELS = (1, 3, 4)


def inputs(fallback: str = "") -> widgets.Inputs:
    """`fallback` ends the tooltips of the tags, and says what an empty one means."""
    preset = "audiobook is what shops ask for: -20 dB RMS with room tone, 192 kb/s. podcast is -16 LUFS, 128 kb/s."
    encoding = {
        "bitrate": widgets.choice([AUTO, *map(str, BITRATES)], "In kb/s. auto is the preset's, or suits the format."),
        "sample_rate": widgets.choice([AUTO, *map(str, SAMPLE_RATES)], "In Hz. auto is the preset's, or the audio's."),
    }
    return {
        "preset": widgets.choice(PRESET_NAMES, preset),
        "title": widgets.line(f"The title in the tags. {fallback}".strip()),
        "author": widgets.line(f"The author in the tags. {fallback}".strip()),
        "cover": widgets.socket("IMAGE", f"The picture that players show. {fallback}".strip()),
        **widgets.advanced(encoding),
    }


def take_delivery(given: dict[str, Any], warnings: list[str]) -> Delivery:
    """Takes the inputs above out of those that a node was given."""
    settings = {name: given.pop(name) for name in inputs() if name in given}
    for name, allowed in (("bitrate", BITRATES), ("sample_rate", SAMPLE_RATES)):
        chosen = str(settings.get(name, AUTO))
        require_among(name, chosen, (AUTO, *map(str, allowed)))
        settings[name] = None if chosen == AUTO else int(chosen)
    if settings.get("cover") is not None:
        settings["cover"] = _as_jpeg(settings["cover"], warnings)
    return Delivery(**settings)


def _as_jpeg(images: Any, warnings: list[str]) -> bytes:
    """The first picture of an IMAGE, which is a tensor [batch, height, width, channels] of values from 0 to 1."""
    from PIL import Image

    from ..mosstts.audio.covers import to_jpeg

    is_batch = isinstance(images, torch.Tensor) and images.ndim == 4 and images.numel() > 0
    if not is_batch or images.shape[3] not in IMAGE_CHANNELS:
        raise InputError(Message("{cover} is not a picture. Connect an IMAGE output, such as Load Image's."))
    if len(images) > 1:
        warnings.append(Message("{cover} is a batch of {count} pictures; only the first was used.", count=len(images)))
    pixels = (255 * images[0].float().nan_to_num().clamp(0, 1)).round().to("cpu", torch.uint8)
    return to_jpeg(Image.fromarray(pixels.squeeze(2).numpy()))
