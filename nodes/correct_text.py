"""MOSS-TTS Correct Text. web/correct_text.js puts the draft into its box."""

import hashlib
from typing import Any

from ..mosstts import InputError
from ..mosstts.core.messages import Message
from ..utils import backend, canvas
from ..utils.constants import CATEGORY
from . import widgets

DRAFT_ID_CHARACTERS = 12


class MossTTSCorrectText:
    DESCRIPTION = "Stops the first run to show a text, such as a transcript, and passes it on once it is corrected."
    CATEGORY = CATEGORY
    FUNCTION = "correct"
    OUTPUT_NODE = True
    RETURN_TYPES = ("STRING",)
    RETURN_NAMES = ("text",)
    OUTPUT_TOOLTIPS = ("The corrected text. While the box is empty, the nodes after this one do not run.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        text = widgets.text("Correct the draft here. Empty the box to get the draft again.", "Run to get the draft")
        draft_id = widgets.line("Tells which draft the text was made from. It is filled in with the text.")
        return {
            "required": {
                "draft": ("STRING", {"forceInput": True, "tooltip": "The text to correct, such as Transcribe's."}),
                "text": text,
            },
            "optional": widgets.advanced({"draft_id": draft_id}),
        }

    def correct(self, draft: str, text: str, draft_id: str = "") -> dict[str, Any]:
        current_id = hashlib.sha256(draft.encode(errors="replace")).hexdigest()[:DRAFT_ID_CHARACTERS]
        if text.strip():
            warnings = []
            if draft_id not in ("", current_id):
                warnings.append(Message("{draft} has changed since {text} was filled. Empty it to get the new draft."))
            return canvas.node_result((text,), warnings, "The text in the box was passed on.")
        if not draft.strip():
            raise InputError(Message("{draft} is empty. Check the node that it comes from."))
        result = canvas.node_result((backend.blocker(),), [], "Correct the text in the box, then run again.")
        result["ui"] |= {"moss_draft": [draft], "moss_draft_id": [current_id]}
        return result
