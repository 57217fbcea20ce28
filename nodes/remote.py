"""MOSS-TTS Remote."""

import time
from contextlib import suppress
from typing import Any, ClassVar

from .. import mosstts
from ..mosstts.core.errors import MossError
from ..mosstts.core.types import MAX_CONCURRENCY, SERVER_KINDS, Progress
from ..mosstts.engine import catalog
from ..utils import backend, canvas
from ..utils.constants import AUTO, CATEGORY, PIPE
from ..utils.pipe import Pipe
from . import widgets

MAX_PROBE_SECONDS = 3


class MossTTSRemote:
    DESCRIPTION = "Uses your mosstts serve, SGLang-Omni or vLLM-Omni servers in place of the Model Loader."
    CATEGORY = CATEGORY
    FUNCTION = "connect"
    RETURN_TYPES = (PIPE,)
    RETURN_NAMES = ("moss_pipe",)
    OUTPUT_TOOLTIPS = ("The servers' model, for any MOSS-TTS node.",)
    _last_served: ClassVar[dict[str, str]] = {}  # by `url`

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        kind = widgets.choice(SERVER_KINDS, "Set it where a proxy hides which server it is.")
        return {
            "required": {
                "url": widgets.line("One server, or several with commas between. Your text and voices are sent there."),
                "model_variant": widgets.choice([model.label for model in catalog.MODELS], "The model that they run."),
                "concurrency": widgets.integer(8, 1, MAX_CONCURRENCY, "Requests at once, over all the servers."),
            },
            "optional": widgets.advanced({"server_kind": kind}),
            "hidden": widgets.HIDDEN,
        }

    @classmethod
    def IS_CHANGED(cls, url: str | None = None, model_variant: str = "", server_kind: str = AUTO, **_: Any) -> str:
        """What the servers serve now. While none answers, the last answer holds, so that cached results stay."""
        if not url or not model_variant:  # ComfyUI passes None for an input that comes over a link.
            return ""
        deadline = time.monotonic() + MAX_PROBE_SECONDS

        def give_up_in_time(_: Progress) -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        with suppress(MossError, TimeoutError):  # The run itself reports the failure.
            engine = mosstts.connect(url, model_variant, kind=server_kind, on_progress=give_up_in_time)
            cls._last_served[url] = engine.fingerprint
        return cls._last_served.get(url, "")

    def connect(
        self, url: str, model_variant: str, concurrency: int, server_kind: str = AUTO, node_id: str | None = None
    ) -> dict[str, Any]:
        with backend.NodeProgress(node_id) as on_progress:
            engine = mosstts.connect(
                url, model_variant, concurrency=concurrency, kind=server_kind, on_progress=on_progress
            )
        pipe = Pipe.of(engine, None)
        return canvas.node_result((pipe,), engine.warnings, engine.description)
