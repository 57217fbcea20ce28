"""Builds a prompt: rows of one text id and one code for each codebook."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Rows:
    def __init__(self, tokenize: Callable[[str], list[int]], codebooks: int, pad_code: int) -> None:
        self._tokenize = tokenize
        self._codebooks = codebooks
        self._pad_code = pad_code
        self._blocks: list[Tensor] = []
        self._pending = ""

    def text(self, text: str) -> "Rows":
        """Neighbouring texts are tokenised as one string: a closing `.` merges with the newline after it."""
        self._pending += text
        return self

    def ids(self, *ids: int) -> "Rows":
        return self._add(ids, torch.full((len(ids), self._codebooks), self._pad_code))

    def audio(self, slot: int, codes: Tensor) -> "Rows":
        return self._add([slot] * len(codes), codes)

    def finish(self) -> Tensor:
        return torch.cat(self.ids()._blocks)

    def _add(self, ids: Sequence[int], codes: Tensor) -> "Rows":
        if self._pending:
            text, self._pending = self._pending, ""
            self.ids(*self._tokenize(text))
        self._blocks.append(torch.cat([torch.tensor(ids, dtype=torch.long)[:, None], codes], 1))
        return self
