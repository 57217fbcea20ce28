"""What the scheduler is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..core.types import Sampling


@dataclass(frozen=True, eq=False)
class Job:
    """One generation. Its channels are the text and each codebook in use."""

    prompt: Tensor  # [tokens, channels]
    history: Tensor  # [tokens, codebooks]: the codes that count as repeats from the start
    audio_sampling: Sampling
    text_sampling: Sampling
    seed: int
    max_steps: int
    expected_steps: int
    prefix_frames: int = 0  # of a recording that the prompt ends with
    exact_join: bool = False
    later_text: tuple[int, ...] = ()  # ids that are fed beside the frames instead of in the prompt
    reusable_tokens: int = 0  # how many at the prompt's start are kept for later jobs in the same voice
    conditioning: Mapping[str, Tensor] = field(default_factory=dict)  # what else the prompt's vectors are made from
    guidance: float = 0.0  # above 0, an unguided row runs beside the job's own, with the same `reusable_tokens`
    min_steps: int = 0  # before which the model may not end the take

    @property
    def rows(self) -> int:
        """How many rows of a batch the job takes."""
        return 2 if self.guidance else 1

    @property
    def channels(self) -> int:
        return self.prompt.shape[1]

    @property
    def prefix(self) -> Tensor:
        return self.prompt[len(self.prompt) - self.prefix_frames :]

    @property
    def planned_positions(self) -> int:
        return planned_positions(len(self.prompt), self.expected_steps, self.max_steps)


def shared_tokens(job: Job, other: Job) -> int:
    """How far the two prompts agree. The job's last token is never shared, because its output starts the take."""
    if not all(torch.equal(tensor, other.conditioning[name]) for name, tensor in job.conditioning.items()):
        return 0
    length = min(len(job.prompt) - 1, len(other.prompt))
    agrees = (job.prompt[:length] == other.prompt[:length]).all(1)
    return int(agrees.cumprod(0).sum())


def planned_positions(prompt_length: int, expected_steps: int, max_steps: int) -> int:
    """The KV cache that a job needs if it runs half as long again as expected."""
    return prompt_length + min(max_steps, expected_steps * 3 // 2)


@dataclass(frozen=True, eq=False)
class Generated:
    tokens: Tensor  # [steps, channels]
    ended: bool  # by the model's choice, not at `max_steps`

    @property
    def before_end(self) -> Tensor:
        """The tokens without the one that ended the take."""
        return self.tokens[:-1] if self.ended else self.tokens
