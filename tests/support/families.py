"""A tiny model of each autoregressive family."""

import pytest

import mosstts

from .paths import MODELS

FAMILIES = {
    "delay": ("delay", "codec-v1", "tts"),
    "local": ("local", "codec-v1", "local"),
}
every_family = pytest.mark.parametrize("family", FAMILIES)


def tiny(family, **options):
    model, codec, variant = FAMILIES[family]
    return mosstts.load(MODELS / model, variant=variant, codec=MODELS / codec, **{"device": "cpu", **options})
