"""MOSS-TTS Model Loader."""

from typing import Any

from ..mosstts import load
from ..mosstts.core.types import KV_CACHES, PRECISIONS
from ..mosstts.engine import catalog
from ..utils import backend, folders
from ..utils.constants import AUTO, CATEGORY, PIPE
from ..utils.pipe import Pipe
from . import widgets


class MossTTSModelLoader:
    DESCRIPTION = (
        "Opens a MOSS model and its codec, downloading them on first use. Weights load when a node needs them."
    )
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = (PIPE,)
    RETURN_NAMES = ("moss_pipe",)
    OUTPUT_TOOLTIPS = ("The model, for any MOSS-TTS node.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        model = widgets.choice(
            [model.label for model in catalog.MODELS],
            "The model to use. Demo needs no download, but is a test model that knows only 34 words. With "
            "local_model_path, this settles what the folder's files leave open.",
        )
        precision = widgets.choice(
            PRECISIONS, "auto is bfloat16 on a GPU and float32 on a CPU while that fits, then int8, then int4."
        )
        rare = {
            "kv_cache": widgets.choice(KV_CACHES, "int8 halves the memory that long takes and batches need."),
            "attention": widgets.choice(
                [AUTO, "sdpa", "flash_attention_2"], "auto uses flash-attn where it is installed and can run."
            ),
            "device": widgets.choice([AUTO, "cpu", *(f"cuda:{n}" for n in range(4))], "auto is ComfyUI's device."),
        }
        return {
            "required": {
                "model_variant": model,
                "local_model_path": widgets.line("A model's folder, instead of the download."),
                **widgets.advanced({"codec_local_path": widgets.line("A codec's folder, instead of the download.")}),
            },
            "optional": {"precision": precision, **widgets.advanced(rare)},
            "hidden": widgets.HIDDEN,
        }

    def load(
        self,
        model_variant: str,
        local_model_path: str = "",
        codec_local_path: str = "",
        precision: str = AUTO,
        kv_cache: str = AUTO,
        attention: str = AUTO,
        device: str = AUTO,
        node_id: str | None = None,
    ) -> dict[str, Any]:
        from ..mosstts.models.local_engine import LocalEngine
        from ..utils.memory import ComfyMemory

        store, memory = folders.model_store(), ComfyMemory()
        with backend.NodeProgress(node_id) as on_progress:
            engine = load(
                store.folder(local_model_path, "local_model_path") if local_model_path.strip() else model_variant,
                variant=model_variant,
                codec=codec_local_path.strip(),
                precision=precision,
                kv_cache=kv_cache,
                attention=attention,
                device=backend.chosen_device(device),
                cuda_graphs=backend.cuda_graphs_allowed(),
                store=store,
                memory=memory,
                on_progress=on_progress,
            )
        assert isinstance(engine, LocalEngine)
        return backend.node_result(
            (Pipe.of(engine, memory.patcher(engine.main_module)),), engine.warnings, engine.description
        )
