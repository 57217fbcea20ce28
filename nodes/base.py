"""What the generating nodes have in common. Each adds its inputs and turns them into a request."""

from dataclasses import replace
from typing import Any, ClassVar

from .. import mosstts
from ..mosstts import InputError, Request, Sampling
from ..mosstts.text.languages import language_name
from ..utils.audio_utils import to_comfy
from ..utils.backend import NodeProgress, node_result
from ..utils.constants import AUTO, CATEGORY, SINGLE_TAKE
from ..utils.pipe import Pipe

OUTPUT_TOOLTIPS = {
    "audio": "The result, at the model's sample rate.",
    "subtitles": "The text with its times, as SRT.",
    "report": "The model, the settings used, the length, the speed and any warnings.",
}


class GeneratingNode:
    CATEGORY = CATEGORY
    FUNCTION = "generate"
    RETURN_TYPES: tuple[str, ...] = ("AUDIO", "STRING")
    RETURN_NAMES: tuple[str, ...] = ("audio", "report")
    OUTPUT_TOOLTIPS = tuple(map(OUTPUT_TOOLTIPS.get, RETURN_NAMES))
    SAMPLING: ClassVar[Sampling]

    def request(self, warnings: list[str], *args: Any, **inputs: Any) -> Request:
        """From the node's own inputs."""
        raise NotImplementedError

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
        loop: bool = False,
        head_handle: float = 0.0,
        tail_handle: float = 0.0,
        node_id: str | None = None,
        **inputs: Any,
    ) -> dict[str, Any]:
        # The canvas sends 1.7 as 1.7000000000000002 after a drag.
        sampling = Sampling(round(temperature, 9), round(top_p, 9), top_k, round(repetition_penalty, 9))
        warnings: list[str] = []
        request = replace(
            self.request(warnings, **inputs),
            sampling=None if mode == AUTO and sampling == self.SAMPLING else sampling,
            language=language,
            max_new_tokens=max_new_tokens,
            seed=seed,
        )
        with NodeProgress(node_id) as on_progress:
            result = mosstts.render(
                moss_pipe.model,
                request,
                single_take=mode == SINGLE_TAKE,
                loop=loop,
                head_handle=head_handle,
                tail_handle=tail_handle,
                on_progress=on_progress,
            )
        result = replace(result, warnings=(*result.warnings, *warnings))
        outputs = {"audio": to_comfy(result.audio), "subtitles": result.subtitles, "report": result.report}
        return node_result(tuple(outputs[name] for name in self.RETURN_NAMES), result.warnings)


class SpeechNode(GeneratingNode):
    RETURN_TYPES = ("AUDIO", "STRING", "STRING")
    RETURN_NAMES = ("audio", "subtitles", "report")
    OUTPUT_TOOLTIPS = tuple(map(OUTPUT_TOOLTIPS.get, RETURN_NAMES))

    @classmethod
    def VALIDATE_INPUTS(cls, language: str | None = None) -> bool | str:
        """Lets API graphs send a code such as `zh`, which the menu does not list."""
        try:
            language_name(language and str(language))
        except InputError as error:
            return str(error)
        return True
