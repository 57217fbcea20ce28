"""Input declarations, and those that several nodes share."""

from collections.abc import Sequence
from typing import Any

from ..mosstts import Sampling
from ..mosstts.text import languages
from ..mosstts.types import LARGEST_SEED, LONGEST_HANDLE, MOST_TOKENS, Request
from ..utils.constants import AUTO, PIPE, SINGLE_TAKE

Input = tuple[str | list[str], dict[str, Any]]
Inputs = dict[str, Input]

HIDDEN = {"node_id": "UNIQUE_ID"}


def socket(kind: str, tooltip: str) -> Input:
    return kind, {"tooltip": tooltip}


def text(tooltip: str, placeholder: str = "", multiline: bool = True) -> Input:
    return "STRING", {"default": "", "multiline": multiline, "placeholder": placeholder, "tooltip": tooltip}


def choice(options: Sequence[str], tooltip: str) -> Input:
    return list(options), {"default": options[0], "tooltip": tooltip}


def switch(default: bool, tooltip: str) -> Input:
    return "BOOLEAN", {"default": default, "tooltip": tooltip}


def integer(default: int, lowest: int, highest: int, tooltip: str, **options: Any) -> Input:
    return "INT", {"default": default, "min": lowest, "max": highest, "tooltip": tooltip, **options}


def number(default: float, lowest: float, highest: float, step: float, tooltip: str) -> Input:
    return "FLOAT", {"default": default, "min": lowest, "max": highest, "step": step, "tooltip": tooltip}


def pipe() -> Inputs:
    return {"moss_pipe": socket(PIPE, "The model, from MOSS-TTS Model Loader.")}


def sampling(defaults: Sampling) -> Inputs:
    return {
        "seed": integer(
            0, 0, LARGEST_SEED, "The same graph and seed give the same audio.", control_after_generate=True
        ),
        "temperature": number(
            defaults.temperature, 0.0, 5.0, 0.01, "Higher is livelier and less steady. 0 is for tests."
        ),
        "top_p": number(defaults.top_p, 0.0, 1.0, 0.01, "Choose among the likeliest codes that add up to this chance."),
        "top_k": integer(defaults.top_k, 1, 500, "Choose among this many of the likeliest codes."),
        "repetition_penalty": number(
            defaults.repetition_penalty, 0.0, 5.0, 0.01, "Above 1 discourages codes that came before. 0 counts as 1."
        ),
        "max_new_tokens": integer(
            Request.max_new_tokens, 1, MOST_TOKENS, "The most steps in one generation. 12.5 make a second of audio."
        ),
    }


def mode() -> Inputs:
    tooltip = (
        "auto uses the loaded model's recommended sampling while temperature, top_p, top_k and repetition_penalty "
        "hold their defaults. single take is one generation with exactly the settings shown."
    )
    return {"mode": choice([AUTO, SINGLE_TAKE], tooltip)}


def language() -> Inputs:
    return {"language": choice([AUTO, *languages.ALL], "The text's language. Naming it helps the v1.5 models most.")}


def handles() -> Inputs:
    return {
        "head_handle": number(0.0, 0.0, LONGEST_HANDLE, 0.1, "Seconds of silence before the audio."),
        "tail_handle": number(0.0, 0.0, LONGEST_HANDLE, 0.1, "Seconds of silence after the audio."),
    }
