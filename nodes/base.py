"""What the generating nodes have in common. Each subclass declares its inputs and turns them into a request."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from .. import mosstts
from ..mosstts import InputError, Request, Sampling
from ..mosstts.core.types import SPEECH_GUIDANCE
from ..mosstts.text.languages import language_name
from ..utils import backend, canvas, folders, playback
from ..utils.audio_utils import to_comfy
from ..utils.constants import AUTO, CATEGORY, SINGLE_TAKE
from ..utils.pipe import Pipe
from ..utils.take_lists import store_list
from . import widgets

if TYPE_CHECKING:
    from ..mosstts import Engine, Rendering

AUDIO_TOOLTIP = "The result, at the model's sample rate."
SUBTITLES_TOOLTIP = "The text with its times, as SRT."
REPORT_TOOLTIP = "The model, the settings used, the length, the speed, retries and any warnings."
TAKES_TOOLTIP = "Each segment's id, chapter, speaker, times, text, take and doubt, as JSON."
# A drag on the canvas sends 1.7 as 1.7000000000000002, which would no longer count as the default.
SAMPLING_DECIMALS = 9


def manner_fields(
    instruction: str = "", exaggeration: float = Request.exaggeration, guidance: float = SPEECH_GUIDANCE
) -> dict[str, Any]:
    """The fields of `Request` for the inputs of `widgets.manner`. An unchanged guidance leaves the model its own."""
    guidance = round(guidance, SAMPLING_DECIMALS)
    return {
        "instruction": instruction.strip(),
        "exaggeration": round(exaggeration, SAMPLING_DECIMALS),
        "guidance": Request.guidance if guidance == SPEECH_GUIDANCE else guidance,
    }


class GeneratingNode:
    CATEGORY = CATEGORY
    FUNCTION = "generate"
    RETURN_TYPES: tuple[str, ...] = ("AUDIO", "STRING")
    RETURN_NAMES: tuple[str, ...] = ("audio", "report")
    OUTPUT_TOOLTIPS: tuple[str, ...] = (AUDIO_TOOLTIP, REPORT_TOOLTIP)
    # The defaults of the sampling widgets.
    SAMPLING: ClassVar[Sampling]
    # The inputs that are passed to `render` as options. The node's other inputs go to `request`.
    OPTION_INPUTS: ClassVar[tuple[str, ...]] = ("loop", "head_handle", "tail_handle")

    def request(self, warnings: list[str], *args: Any, **inputs: Any) -> Request:
        """Builds a request from the inputs that are particular to the node. It may add to `warnings`."""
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
        options = {name: inputs.pop(name) for name in self.OPTION_INPUTS if name in inputs}
        options["single_take"] = mode == SINGLE_TAKE
        options["loudness"] = loudness or None
        options["resume"] = folders.resume_folder()
        warnings: list[str] = []
        request = replace(
            self.request(warnings, **inputs),
            sampling=self._sampling(mode, temperature, top_p, top_k, repetition_penalty),
            language=language,
            max_new_tokens=max_new_tokens,
            seed=seed,
        )
        if isinstance(self, SpeechNode) and mode != SINGLE_TAKE:
            options |= playback.render_options(node_id)
        with backend.NodeProgress(node_id, warnings) as on_progress:
            rendering = self.render(moss_pipe.model, request, on_progress=on_progress, **options)
        return self._result(rendering.with_warnings(warnings), seed, has_canvas=node_id is not None)

    def _sampling(self, mode: str, temperature: float, top_p: float, top_k: int, penalty: float) -> Sampling | None:
        """The widgets' settings, or None for the model's own, which `auto` uses while the widgets are unchanged."""
        sampling = Sampling(
            round(temperature, SAMPLING_DECIMALS),
            round(top_p, SAMPLING_DECIMALS),
            top_k,
            round(penalty, SAMPLING_DECIMALS),
        )
        if mode == AUTO and sampling == self.SAMPLING:
            return None
        return sampling

    def outputs(self, rendering: Rendering) -> dict[str, Any]:
        """The value of each output that the node may have, by name."""
        available: dict[str, Any] = {
            "audio": to_comfy(rendering.audio),
            "subtitles": rendering.subtitles,
            "report": rendering.report,
            "takes": rendering.takes,
            "tracks": [to_comfy(track) | {"name": name} for name, track in rendering.tracks.items()],
        }
        if rendering.is_plan:
            available |= {"audio": backend.blocker(), "subtitles": backend.blocker(), "tracks": [backend.blocker()]}
        return available

    def _result(self, rendering: Rendering, seed: int, has_canvas: bool) -> dict[str, Any]:
        available = self.outputs(rendering)
        outputs = tuple(available[name] for name in self.RETURN_NAMES)
        warnings = list(rendering.warnings)
        take_list = None
        if has_canvas and rendering.segments:
            try:
                take_list = store_list(rendering.segments, seed, rendering.is_plan, rendering.left_out)
            except OSError as error:
                warnings.append(
                    f"The takes are not listed: {folders.take_lists_folder()} cannot be written ({error.strerror})."
                )
        return canvas.node_result(outputs, warnings, rendering.summary, take_list)


class SpeechNode(GeneratingNode):
    """A generating node that reads a text aloud, and so has a language and subtitles."""

    RETURN_TYPES: tuple[str, ...] = ("AUDIO", "STRING", "STRING", "STRING")
    RETURN_NAMES: tuple[str, ...] = ("audio", "subtitles", "report", "takes")
    OUTPUT_TOOLTIPS: tuple[str, ...] = (AUDIO_TOOLTIP, SUBTITLES_TOOLTIP, REPORT_TOOLTIP, TAKES_TOOLTIP)
    OPTION_INPUTS: ClassVar[tuple[str, ...]] = (
        *GeneratingNode.OPTION_INPUTS,
        "listener",
        "pronunciations",
        *widgets.directing(),
        *widgets.quote_voice(),
    )
    SAMPLING = Sampling(temperature=1.7, top_p=0.8, top_k=25, repetition_penalty=1.0)

    @classmethod
    def VALIDATE_INPUTS(cls, language: str | None = None) -> bool | str:
        """Replaces ComfyUI's check of the menu, so that API graphs can send a code such as `zh`."""
        try:
            language_name(language and str(language))
        except InputError as error:
            return str(error)
        return True
