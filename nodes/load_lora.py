"""The node MOSS-TTS Load LoRA, which gives a model an adapter."""

from typing import Any

from ..mosstts.core.errors import InputError
from ..mosstts.core.messages import Message
from ..mosstts.models.loading import MAX_LORA_STRENGTH, with_lora
from ..utils import backend, folders
from ..utils.constants import CATEGORY, PIPE
from ..utils.file_state import file_state
from ..utils.pipe import Pipe
from . import widgets

NO_ADAPTERS = "(no adapters yet)"


class MossTTSLoadLoRA:
    DESCRIPTION = (
        "Merges a PEFT LoRA adapter into the model while it loads, so that speaking is no slower. Put the adapter's "
        "folder into models/loras and press R. Chain the node for several adapters."
    )
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = (PIPE,)
    RETURN_NAMES = ("moss_pipe",)
    OUTPUT_TOOLTIPS = ("The model with the adapter, for any MOSS-TTS node.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "moss_pipe": widgets.socket(PIPE, "From MOSS-TTS Model Loader, or from another Load LoRA."),
                "lora": widgets.choice(
                    list(folders.adapters()) or [NO_ADAPTERS], "A folder with adapter_config.json, in models/loras."
                ),
                "strength": widgets.number(
                    1.0, -MAX_LORA_STRENGTH, MAX_LORA_STRENGTH, 0.05, "1 is as trained, 0 is off."
                ),
            },
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def VALIDATE_INPUTS(cls, lora: str) -> bool:
        """Replaces ComfyUI's check of the menu. `load` takes either kind of slash, and has the clearer error."""
        return True

    @classmethod
    def IS_CHANGED(cls, lora: str | None = None, **_: object) -> str:
        """Training may save into the folder again. ComfyUI passes None for a name that comes over a link."""
        adapters = folders.adapters()
        chosen = [folder for name, folder in adapters.items() if lora is None or name == _menu_name(lora)]
        files = [path for folder in chosen for path in sorted(folder.glob("adapter_*")) if path.is_file()]
        return "\n".join([str(backend.NodeProgress.setup_failures), *map(file_state, files)])

    def load(self, moss_pipe: Pipe, lora: str, strength: float = 1.0, node_id: str | None = None) -> dict[str, Any]:
        from ..utils.memory import ComfyMemory

        folder = folders.adapters().get(_menu_name(lora))
        if folder is None:
            template = (
                "{lora}: there is no adapter called {name!r}. Put its folder, with adapter_config.json in it, into "
                "ComfyUI's models/loras, press R and choose it."
            )
            raise InputError(Message(template, name=lora))
        # A memory of its own, so that the merged weights are freed with this node's output and not with the loader's.
        memory = ComfyMemory()
        with backend.NodeProgress(node_id) as on_progress:
            engine = with_lora(moss_pipe[0], folder, strength, memory=memory, on_progress=on_progress)
        return backend.node_result((Pipe.of(engine, memory),), engine.warnings, engine.description)


def _menu_name(typed: str) -> str:
    return typed.replace("\\", "/")
