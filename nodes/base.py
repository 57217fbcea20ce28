"""What the generating nodes have in common. Each adds its inputs and turns them into a request."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from .. import mosstts
from ..mosstts import InputError, Request, Sampling
from ..mosstts.text.languages import language_name
from ..utils import backend, folders
from ..utils.audio_utils import to_comfy
from ..utils.constants import AUTO, CATEGORY, SINGLE_TAKE
from ..utils.pipe import Pipe

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering

OUTPUT_TOOLTIPS = {
    "audio": "The result, at the model's sample rate.",
    "subtitles": "The text with its times, as SRT.",
    "report": "The model, the settings used, the length, the speed, retries and any warnings.",
}
OPTIONS = ("loop", "head_handle", "tail_handle", "listener", "pronunciations")


class GeneratingNode:
    CATEGORY = CATEGORY
    FUNCTION = "generate"
    RETURN_TYPES: tuple[str, ...] = ("AUDIO", "STRING")
    RETURN_NAMES: tuple[str, ...] = ("audio", "report")
    OUTPUT_TOOLTIPS = tuple(map(OUTPUT_TOOLTIPS.get, RETURN_NAMES))
    SAMPLING: ClassVar[Sampling]
    RENDER_INPUTS: ClassVar[tuple[str, ...]] = ()  # those that go to `render` and not into the request

    def request(self, warnings: list[str], *args: Any, **inputs: Any) -> Request:
        """From the node's own inputs."""
        raise NotImplementedError

    def render(self, engine: Engine, request: Request, **options: Any) -> Rendering:
        return mosstts.render(engine, request, **options)

    def generate(
        self,
        moss_pipe: Pipe,
        *,
        seed: int,
        temperature: float,
        top_p: float,
        top_k: int,
        repetition_penalty: float,
        max_new_tokens: int,
        mode: str = AUTO,
        language: str = AUTO,
        loudness: float = 0.0,
        node_id: str | None = None,
        **inputs: Any,
    ) -> dict[str, Any]:
        # The canvas sends 1.7 as 1.7000000000000002 after a drag.
        sampling = Sampling(round(temperature, 9), round(top_p, 9), top_k, round(repetition_penalty, 9))
        options = {name: inputs.pop(name) for name in (*OPTIONS, *self.RENDER_INPUTS) if name in inputs}
        options |= {"single_take": mode == SINGLE_TAKE, "loudness": loudness or None, "resume": folders.resume_folder()}
        warnings: list[str] = []
        request = replace(
            self.request(warnings, **inputs),
            sampling=None if mode == AUTO and sampling == self.SAMPLING else sampling,
            language=language,
            max_new_tokens=max_new_tokens,
            seed=seed,
        )
        with backend.NodeProgress(node_id) as on_progress:
            result = self.render(moss_pipe.model, request, on_progress=on_progress, **options)
        result = result.with_warnings(warnings)
        outputs: dict[str, Any] = {
            "audio": to_comfy(result.audio),
            "subtitles": result.subtitles,
            "report": result.report,
        }
        outputs["tracks"] = [to_comfy(track) for track in result.tracks.values()]
        return backend.node_result(tuple(outputs[name] for name in self.RETURN_NAMES), result.warnings, result.summary)


class SpeechNode(GeneratingNode):
    RETURN_TYPES: tuple[str, ...] = ("AUDIO", "STRING", "STRING")
    RETURN_NAMES: tuple[str, ...] = ("audio", "subtitles", "report")
    OUTPUT_TOOLTIPS = tuple(map(OUTPUT_TOOLTIPS.get, RETURN_NAMES))
    SAMPLING = Sampling(1.7, 0.8, 25, 1.0)

    @classmethod
    def VALIDATE_INPUTS(cls, language: str | None = None) -> bool | str:
        """Lets API graphs send a code such as `zh`, which the menu does not list."""
        try:
            language_name(language and str(language))
        except InputError as error:
            return str(error)
        return True
