"""Builds the entries of `INPUT_TYPES`: first each kind of input, then the groups that several nodes share."""

from collections.abc import Sequence
from typing import Any

from ..mosstts import Sampling
from ..mosstts.core.types import (
    LOUDNESS_RANGE,
    MAX_EXAGGERATION,
    MAX_HANDLE_SECONDS,
    MAX_SEED,
    MAX_SPEECH_GUIDANCE,
    MAX_TOKENS,
    MAX_TOP_K,
    NUMBER_STYLES,
    SPEECH_GUIDANCE,
    SPEED_RANGE,
    Request,
)
from ..mosstts.text import languages
from ..utils.constants import AUTO, CAST, LISTENER, PIPE, SINGLE_TAKE, VOICE

Input = tuple[str | list[str], dict[str, Any]]
Inputs = dict[str, Input]

HIDDEN = {"node_id": "UNIQUE_ID"}


def socket(kind: str, tooltip: str) -> Input:
    """An input that takes only a link."""
    return kind, {"tooltip": tooltip}


def text(tooltip: str, placeholder: str) -> Input:
    """A text box of several lines."""
    return "STRING", {"default": "", "multiline": True, "placeholder": placeholder, "tooltip": tooltip}


def line(tooltip: str, default: str = "") -> Input:
    """A text field of one line."""
    return "STRING", {"default": default, "tooltip": tooltip}


def linked_text(tooltip: str) -> Input:
    """A text that takes only a link."""
    return "STRING", {"forceInput": True, "tooltip": tooltip}


def choice(values: Sequence[str], tooltip: str, **options: Any) -> Input:
    """A menu, whose first value is the default."""
    return list(values), {"default": values[0], "tooltip": tooltip, **options}


def switch(default: bool, tooltip: str) -> Input:
    return "BOOLEAN", {"default": default, "tooltip": tooltip}


def integer(default: int, lowest: int, highest: int, tooltip: str, **options: Any) -> Input:
    return "INT", {"default": default, "min": lowest, "max": highest, "tooltip": tooltip, **options}


def number(default: float, lowest: float, highest: float, step: float, tooltip: str, **options: Any) -> Input:
    return "FLOAT", {"default": default, "min": lowest, "max": highest, "step": step, "tooltip": tooltip, **options}


def advanced(inputs: Inputs) -> Inputs:
    """Marks inputs as advanced, so that the canvas folds them away until the user asks for them."""
    return {name: (kind, {**options, "advanced": True}) for name, (kind, options) in inputs.items()}


def listener(tooltip: str) -> Input:
    return socket(LISTENER, tooltip)


def voice() -> Inputs:
    return {"voice": socket(VOICE, "A prepared or saved voice, instead of reference_audio.")}


def reference_audio() -> Inputs:
    return {"reference_audio": socket("AUDIO", "The voice to clone: 10 to 20 s of one clear speaker.")}


def cast() -> Inputs:
    return {
        "cast": socket(CAST, "The characters' voices. Others come from the voice library, or are made up and kept.")
    }


def loudness() -> Input:
    """0 means automatic. No value between 0 and the loudest level is valid, so web/loudness.js steps over those."""
    quietest, loudest = LOUDNESS_RANGE
    tooltip = f"The level in LUFS, from {quietest:g} to {loudest:g}. 0 is -20, or that of prefix_audio."
    return number(0.0, quietest, 0.0, 0.5, tooltip, moss_loudest=loudest)


def long_form() -> Inputs:
    """The inputs that only speech in `auto` mode uses."""
    settings = {
        "loudness": loudness(),
        "pronunciations": text(
            "A line for each word that the model gets wrong. With == the case must match.", "word = how to say it"
        ),
    }
    return {"listener": listener("Hears each take, so that one with wrong words is made again."), **advanced(settings)}


def directing(with_speed: bool = True) -> Inputs:
    """The inputs that every speech node gained after its first ones. Dub's subtitles set its speed."""
    retakes = text("Chooses take N of a segment, with a line for each. The list of takes fills it in.", "ID = N")
    speed = number(1.0, *SPEED_RANGE, 0.01, "The speed of the speech and its pauses. It keeps the pitch and the takes.")
    numbers = choice(NUMBER_STYLES, "spell writes digits out as words. auto does so where the model's makers do.")
    return {
        **advanced({"retakes": retakes}),
        "plan_only": switch(False, "Lists what would be read and what is left out. Nothing is downloaded or spoken."),
        **advanced({"speed": speed} if with_speed else {}),
        **advanced({"numbers": numbers}),
    }


def quote_voice() -> Inputs:
    return {"quote_voice": socket(VOICE, "A second voice, for the speech in quotation marks.")}


def pipe() -> Inputs:
    return {"moss_pipe": socket(PIPE, "The model, from MOSS-TTS Model Loader or Remote.")}


def manner() -> Inputs:
    """How a cloned voice speaks. `base.manner_fields` turns these into a request's fields."""
    exaggeration = "For Chatterbox Multilingual: higher is livelier, and often faster."
    guidance = "For Chatterbox Multilingual: lower is slower. Use 0 if the reference is in another language."
    inputs = {
        "instruction": line("How to speak, such as: Speak softly. CosyVoice3 follows it."),
        "exaggeration": number(Request.exaggeration, 0.0, MAX_EXAGGERATION, 0.05, exaggeration),
        "guidance": number(SPEECH_GUIDANCE, 0.0, MAX_SPEECH_GUIDANCE, 0.05, guidance),
    }
    return advanced(inputs)


def seed() -> Inputs:
    tooltip = "The same graph and seed give the same audio."
    return {"seed": integer(0, 0, MAX_SEED, tooltip, control_after_generate=True)}


def sampling(defaults: Sampling) -> Inputs:
    settings = {
        "temperature": number(
            defaults.temperature, 0.0, 5.0, 0.01, "Higher is livelier and less steady. 0 is for tests."
        ),
        "top_p": number(defaults.top_p, 0.0, 1.0, 0.01, "Choose among the likeliest codes that add up to this chance."),
        "top_k": integer(defaults.top_k, 1, MAX_TOP_K, "Choose among this many of the likeliest codes."),
        "repetition_penalty": number(
            defaults.repetition_penalty, 0.0, 5.0, 0.01, "Above 1 discourages codes that came before. 0 counts as 1."
        ),
        "max_new_tokens": integer(
            Request.max_new_tokens,
            1,
            MAX_TOKENS,
            "The most steps in one generation. 12.5 make a second of audio, or 25 on Chatterbox and CosyVoice3.",
        ),
    }
    return {**seed(), **advanced(settings)}


def mode() -> Inputs:
    tooltip = (
        "auto splits long text, holds one voice, retries bad takes and levels them. It uses the model's own sampling "
        "while those inputs hold their defaults. single take is one generation with exactly the settings shown."
    )
    return advanced({"mode": choice([AUTO, SINGLE_TAKE], tooltip)})


def language() -> Inputs:
    return {
        "language": choice(
            [AUTO, *languages.ALL], "The text's language. It matters most to v1.5 and Chatterbox Multilingual."
        )
    }


def handles() -> Inputs:
    inputs = {
        "head_handle": number(0.0, 0.0, MAX_HANDLE_SECONDS, 0.1, "Seconds of silence before the audio."),
        "tail_handle": number(0.0, 0.0, MAX_HANDLE_SECONDS, 0.1, "Seconds of silence after the audio."),
    }
    return advanced(inputs)
