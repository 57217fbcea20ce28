"""MOSS-TTS Script, and the cast that it shares with Dub."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import mosstts
from ..mosstts import InputError, Request, Voice
from ..mosstts.core.messages import Message
from ..mosstts.text.names import name_key
from ..mosstts.text.script import NARRATOR
from ..utils import folders
from ..utils.constants import CAST, CATEGORY, VOICE
from ..utils.file_state import library_state
from . import widgets
from .base import AUDIO_TOOLTIP, REPORT_TOOLTIP, SUBTITLES_TOOLTIP, TAKES_TOOLTIP, SpeechNode, manner_fields

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering

# What surrounds a name in a script, and may have been copied with it.
NAME_PUNCTUATION = " []*:："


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
        cast = cast or {}
        name = " ".join(name.strip(NAME_PUNCTUATION).split())
        if not name:
            raise InputError(Message("{name} is empty. Type the character's name as the script has it."))
        if name_key(name) in map(name_key, cast):
            raise InputError(
                Message("{name}: {speaker} is in the cast twice. Rename or remove one of the Cast nodes.", speaker=name)
            )
        return ({**cast, name: voice},)


class MossTTSScript(SpeechNode):
    DESCRIPTION = "Speaks lines such as `Alice: Hello.` with any number of characters, and gives a track for each."
    RETURN_TYPES = ("AUDIO", "STRING", "STRING", "AUDIO", "STRING")
    RETURN_NAMES = ("audio", "subtitles", "report", "tracks", "takes")
    OUTPUT_TOOLTIPS = (
        AUDIO_TOOLTIP,
        SUBTITLES_TOOLTIP,
        REPORT_TOOLTIP,
        "One for each character, as long as the mix, in the report's order.",
        TAKES_TOOLTIP,
    )
    OUTPUT_IS_LIST = (False, False, False, True, False)
    OPTION_INPUTS = (*SpeechNode.OPTION_INPUTS, "cast")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                **widgets.pipe(),
                "script": widgets.text("A line for each turn. Directions in brackets are left out.", "Alice: Hello."),
                **widgets.sampling(cls.SAMPLING),
            },
            "optional": {
                **widgets.cast(),
                **widgets.language(),
                **widgets.long_form(),
                **widgets.handles(),
                **widgets.directing(),
                **widgets.manner(),
            },
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def IS_CHANGED(cls, script: str | None = None, **_: Any) -> str:
        # Lines without a name are the narrator's, so that voice counts even where the script never names it.
        return library_state(script, NARRATOR)

    def request(self, warnings: list[str], script: str, **manner: Any) -> Request:
        return Request(script, **manner_fields(**manner))

    def render(self, engine: Engine, request: Request, **options: Any) -> Rendering:
        return mosstts.render_script(engine, request, library=folders.voice_library(), **options)
