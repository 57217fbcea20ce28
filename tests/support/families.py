"""A tiny model of each autoregressive family."""

import pytest

import mosstts

from .paths import MODELS

FAMILIES = {
    "delay": ("delay", "codec-v1", "tts"),
    "local": ("local", "codec-v1", "local"),
    "local15": ("local15-tiny", "codec-v2", "local-v1.5"),
    "nano": ("nano-tiny", "codec-nano", "nano"),
    "realtime": ("realtime-tiny", "realtime-codec", "realtime"),
}
every_family = pytest.mark.parametrize("family", FAMILIES)


def tiny_diffusion(**options):
    return mosstts.load(MODELS / "sfx2-tiny", **{"device": "cpu", **options})


def tiny(family, **options):
    model, codec, variant = FAMILIES[family]
    return mosstts.load(MODELS / model, variant=variant, codec=MODELS / codec, **{"device": "cpu", **options})
