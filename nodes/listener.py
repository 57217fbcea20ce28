"""The node MOSS-TTS Listener, which gives the other nodes a Whisper model."""

from pathlib import Path
from typing import Any

from ..mosstts.listening.sizes import SIZES
from ..utils import backend, folders
from ..utils.constants import AUTO, CATEGORY, LISTENER
from . import widgets


class MossTTSListener:
    DESCRIPTION = "Whisper, downloaded on first use. A node that has it retries takes with wrong words."
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = (LISTENER,)
    RETURN_NAMES = ("listener",)
    OUTPUT_TOOLTIPS = ("For any speech node, and for MOSS-TTS Voice.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {
                "model": widgets.choice(list(SIZES), "base suits English. Other languages need small or larger.")
            },
            "optional": widgets.advanced(
                {"local_model_path": widgets.line("Whisper's folder, instead of the download.")}
            ),
            "hidden": widgets.HIDDEN,
        }

    def load(self, model: str, local_model_path: str = "", node_id: str | None = None) -> tuple[Any]:
        from ..mosstts.listening.whisper import load_listener_on_use
        from ..utils.memory import ComfyMemory

        store = folders.model_store()
        memory = ComfyMemory()
        source: str | Path = model
        if local_model_path.strip():
            source = store.folder(local_model_path, "local_model_path")
        device = backend.chosen_device(AUTO)
        with backend.NodeProgress(node_id) as on_progress:
            listener = load_listener_on_use(source, device=device, store=store, memory=memory, on_progress=on_progress)
        return (listener,)
