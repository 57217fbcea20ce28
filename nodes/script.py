"""MOSS-TTS Script, and the cast that it shares with Dub."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import mosstts
from ..mosstts import InputError, Request, Voice
from ..mosstts.text.names import name_key
from ..utils import folders
from ..utils.constants import CAST, CATEGORY, VOICE
from . import widgets
from .base import SpeechNode

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering


class MossTTSCast:
    DESCRIPTION = "Gives a character a voice, for Script and Dub. Chain one for each character."
    CATEGORY = CATEGORY
    FUNCTION = "add"
    RETURN_TYPES = (CAST,)
    RETURN_NAMES = ("cast",)
    OUTPUT_TOOLTIPS = ("The characters so far.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "name": widgets.line("The character, as the script calls it. Narrator reads the lines without a name."),
                "voice": widgets.socket(VOICE, "From MOSS-TTS Voice or Load Voice."),
            },
            "optional": {"cast": widgets.socket(CAST, "The Cast node before this one.")},
        }

    def add(self, name: str, voice: Voice, cast: dict[str, Voice] | None = None) -> tuple[dict[str, Voice]]:
        if not (name := " ".join(name.strip(" []*:：").split())):
            raise InputError("name is empty. Type the character's name as the script has it.")
        if name_key(name) in map(name_key, cast or {}):
            raise InputError(f"name: {name} is in the cast twice. Rename or remove one of the Cast nodes.")
        return ({**(cast or {}), name: voice},)


class MossTTSScript(SpeechNode):
    DESCRIPTION = "Speaks lines such as `Alice: Hello.` with any number of characters, and gives a track for each."
    RETURN_TYPES = (*SpeechNode.RETURN_TYPES, "AUDIO")
    RETURN_NAMES = (*SpeechNode.RETURN_NAMES, "tracks")
    OUTPUT_TOOLTIPS = (
        *SpeechNode.OUTPUT_TOOLTIPS,
        "One for each character, as long as the mix, in the report's order.",
    )
    OUTPUT_IS_LIST = (False, False, False, True)
    RENDER_INPUTS = ("cast",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                **widgets.pipe(),
                "script": widgets.text("A line for each turn. Directions in brackets are left out.", "Alice: Hello."),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {**widgets.cast(), **widgets.language(), **widgets.long_form(), **widgets.handles()},
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def IS_CHANGED(cls, script: str | None = None, **_: Any) -> str:
        return folders.library_state(script)

    def request(self, warnings: list[str], script: str) -> Request:
        return Request(script)

    def render(self, engine: Engine, request: Request, **options: Any) -> Rendering:
        return mosstts.render_script(engine, request, library=folders.voice_library(), **options)
