"""The node MOSS-TTS Model Loader, which gives the other nodes their engine."""

from pathlib import Path
from typing import Any

from ..mosstts import load
from ..mosstts.core.types import KV_CACHES, PRECISIONS
from ..mosstts.engine import catalog
from ..mosstts.engine.model_info import ModelInfo
from ..mosstts.models.loading import CUDA_GRAPHS
from ..utils import backend, folders
from ..utils.constants import AUTO, CATEGORY, PIPE
from ..utils.pipe import Pipe
from . import widgets

LISTED_CARDS = 4  # a fixed number, because a saved workflow must find the same menu on every machine


class MossTTSModelLoader:
    DESCRIPTION = (
        "Chooses a model and checks that it fits in memory. The model and its codec are downloaded and loaded "
        "when a node first needs them."
    )
    CATEGORY = CATEGORY
    FUNCTION = "load"
    RETURN_TYPES = (PIPE,)
    RETURN_NAMES = ("moss_pipe",)
    OUTPUT_TOOLTIPS = ("The model, for any MOSS-TTS node.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": _required_inputs(),
            "optional": _optional_inputs(),
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def IS_CHANGED(cls, **_: object) -> int:
        """ComfyUI would otherwise keep a pipe whose files are gone, or whose plan was made for more free memory."""
        return backend.NodeProgress.setup_failures

    def load(
        self,
        model_variant: str,
        local_model_path: str = "",
        codec_local_path: str = "",
        precision: str = AUTO,
        kv_cache: str = AUTO,
        attention: str = AUTO,
        device: str = AUTO,
        cuda_graphs: str = AUTO,
        watermark: bool = True,
        node_id: str | None = None,
    ) -> dict[str, Any]:
        from ..utils.memory import ComfyMemory

        store = folders.model_store()
        memory = ComfyMemory()
        model: str | Path = model_variant
        if local_model_path.strip():
            model = store.folder(local_model_path, "local_model_path")
        with backend.NodeProgress(node_id) as on_progress:
            engine = load(
                model,
                variant=model_variant,
                codec=codec_local_path.strip(),
                precision=precision,
                kv_cache=kv_cache,
                attention=attention,
                device=device,
                cuda_graphs=cuda_graphs if backend.cuda_graphs_allowed() else "off",
                watermark=watermark,
                store=store,
                memory=memory,
                on_progress=on_progress,
                # The text is not known yet, and a mistake in it should not cost a download.
                defer_download=True,
            )
        return backend.node_result((Pipe.of(engine, memory),), engine.warnings, engine.description)


def _required_inputs() -> widgets.Inputs:
    return {
        "model_variant": widgets.choice(
            [model.label for model in catalog.MODELS],
            "The model to use. Demo needs no download, but is a test model that knows only 34 words. With "
            "local_model_path, this settles what the folder's files leave open. The menu gives each download's size.",
            moss_recommended=catalog.LOCAL_V15.label,
            moss_download_gb={model.label: _download_gb(model) for model in catalog.MODELS if model.repository},
        ),
        "local_model_path": widgets.line("A model's folder, instead of the download."),
        **widgets.advanced({"codec_local_path": widgets.line("A codec's folder, instead of the download.")}),
    }


def _download_gb(model: ModelInfo) -> float:
    return model.sizes.download_gb + (model.codec.download_gb if model.codec else 0)


def _optional_inputs() -> widgets.Inputs:
    precision = widgets.choice(
        PRECISIONS,
        "auto is bfloat16 on a GPU and float32 on a CPU, if the model and its decoder then fit together. Otherwise "
        "it is int8, and int4 only if nothing else fits.",
    )
    cards = [f"cuda:{index}" for index in range(LISTED_CARDS)]
    advanced = {
        "kv_cache": widgets.choice(KV_CACHES, "int8 halves the memory that long takes and batches need."),
        "attention": widgets.choice(
            [AUTO, "sdpa", "flash_attention_2"], "auto uses flash-attn where it is installed and can run."
        ),
        "device": widgets.choice([AUTO, "cpu", *cards], "auto is ComfyUI's device. On a Mac, Nano runs on the CPU."),
        "cuda_graphs": widgets.choice(
            list(CUDA_GRAPHS), "auto replays each step as a CUDA graph, which is faster. Choose off if that fails."
        ),
        "watermark": widgets.switch(True, "Chatterbox marks its audio as generated, as its makers do. No other does."),
    }
    return {"precision": precision, **widgets.advanced(advanced)}
