"""What the device knows about a batch, as tensors that a step reads and updates in place."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..kernels.sampling import SETTING_DTYPES, Settings
from ..layers.cache import KVCache
from .job import Job
from .sampling import Sampler, settings_of

NEVER = -(2**30)  # in `last_used`
WHOLE_HISTORY = 2**29


@dataclass(frozen=True, eq=False)
class DecodeState:
    """The batch is the first axis of every tensor. A row of zeros is idle, and a step can run on it harmlessly."""

    cache: KVCache
    hidden: Tensor  # [batch, width]: the backbone's last output
    position: Tensor  # where the next token goes in the cache
    steps: Tensor  # the tokens that were generated so far
    last_used: Tensor  # [batch, codebooks, codes with the pad code]: the step that last gave each code
    guided_row: Tensor  # the row that has the job's own prompt
    unguided_row: Tensor  # the row that guidance steers away from; the same one for a job without guidance
    audio_sampler: Sampler
    text_sampler: Sampler
    extras: dict[str, Tensor]  # the family's own state and inputs
    uniforms: Tensor  # [batch, channels]: the next step's random numbers, which the host draws
    token: Tensor  # [batch, channels]: the last step's result
    ends: Tensor  # [batch]: the model chose to end with that token

    @classmethod
    def idle(
        cls, cache: KVCache, width: int, channels: int, table_size: int, extras: dict[str, Tensor], fused: bool
    ) -> DecodeState:
        def zeros(*shape: int, dtype: torch.dtype = torch.long) -> Tensor:
            return torch.zeros(cache.batch, *shape, dtype=dtype, device=cache.device)

        def sampler() -> Sampler:
            return Sampler(Settings(*(zeros(1, 1, dtype=dtype) for dtype in SETTING_DTYPES)), fused)

        return cls(
            cache=cache,
            hidden=zeros(width, dtype=cache.shape.dtype),
            position=zeros(),
            steps=zeros(),
            last_used=zeros(channels - 1, table_size),
            guided_row=zeros(),
            unguided_row=zeros(),
            audio_sampler=sampler(),
            text_sampler=sampler(),
            extras=extras,
            uniforms=zeros(channels, dtype=torch.float32),
            token=zeros(channels),
            ends=zeros(dtype=torch.bool),
        )

    @property
    def codebooks(self) -> int:
        return self.token.shape[1] - 1

    def start_row(self, row: int, job: Job, hidden: Tensor, extras: Mapping[str, float]) -> None:
        """Make `row` the job's, whose prompt is in the cache and gave `hidden`."""
        self.hidden[row] = hidden
        self.position[row] = len(job.prompt)
        self.steps[row] = 0
        self.link([row])
        never_used = torch.full(self.last_used.shape[1:], NEVER, device="cpu")
        self.last_used[row].copy_(never_used.scatter_(1, job.history.T, 0))
        for sampler, given in ((self.audio_sampler, job.audio_sampling), (self.text_sampler, job.text_sampling)):
            for column, value in zip(sampler.settings, settings_of(given), strict=True):
                column[row].copy_(value[0])
        for name, number in extras.items():
            self.extras[name][row] = number

    def link(self, rows: Sequence[int]) -> None:
        """Say where a job's rows are. Its unguided one comes last."""
        for row in rows:
            self.guided_row[row] = rows[0]
            self.unguided_row[row] = rows[-1]

    def idle_from(self, row: int) -> None:
        """Keep the rows from `row` on, whose jobs have left, inside the cache and the batch."""
        for tensor in (self.position, self.guided_row, self.unguided_row):
            tensor[row:].zero_()

    def repeated(self, window: int = WHOLE_HISTORY) -> Tensor:
        """[batch, codebooks, codes with the pad code]: which codes the last `window` steps gave."""
        return self.last_used >= (self.steps - window)[:, None, None]

    def store_token(self, text_id: Tensor, codes: Tensor, ends: Tensor) -> None:
        """Store a step's choices, and count the step."""
        self.token.copy_(torch.cat([text_id[:, None], codes], 1))
        self.ends.copy_(ends)
        codes = codes[:, :, None]
        self.last_used.scatter_(2, codes, self.steps[:, None, None].expand_as(codes))
        self.steps.add_(1)

    def first_rows(self, count: int) -> DecodeState:
        """A view of the first `count` rows."""
        return self._map(lambda tensor: tensor[:count], self.cache.first_rows(count))

    def move_row(self, source: int, target: int, positions: int) -> None:
        self.cache.copy_row(source, target, positions)
        self._map(lambda tensor: tensor[target].copy_(tensor[source]), self.cache)

    def resized(self, batch: int, capacity: int) -> DecodeState:
        """With idle rows added or last rows dropped. This state cannot be used afterwards."""

        def resize(tensor: Tensor) -> Tensor:
            padding = (0, 0) * (tensor.ndim - 1) + (0, batch - len(tensor))
            return F.pad(tensor, padding)

        self.cache.resize(batch, capacity)
        return self._map(resize, self.cache)

    def _map(self, change: Callable[[Tensor], Tensor], cache: KVCache) -> DecodeState:
        def changed(sampler: Sampler) -> Sampler:
            return replace(sampler, settings=Settings(*map(change, sampler.settings)))

        tensors = {name: change(value) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return DecodeState(
            cache=cache,
            audio_sampler=changed(self.audio_sampler),
            text_sampler=changed(self.text_sampler),
            extras={name: change(tensor) for name, tensor in self.extras.items()},
            **tensors,
        )
