"""Builds a prompt of tokens, each a text id and one code for each codebook."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class PromptBuilder:
    def __init__(self, tokenize: Callable[[str], list[int]], codebooks: int, pad_code: int) -> None:
        self._tokenize = tokenize
        self._codebooks = codebooks
        self._pad_code = pad_code
        self._blocks: list[Tensor] = []
        self._pending_text = ""

    def add_text(self, text: str) -> None:
        """Neighbouring texts are tokenised as one string, so a closing `.` merges with the newline after it."""
        self._pending_text += text

    def add_piece(self, text: str) -> None:
        """A text that is tokenised on its own."""
        self.add_ids(*self._tokenize(text))

    def add_ids(self, *ids: int) -> None:
        self._add(ids, torch.full((len(ids), self._codebooks), self._pad_code))

    def add_audio(self, slot_id: int, codes: Tensor) -> None:
        """[frames, codebooks], each frame with `slot_id` on the text channel."""
        self._add([slot_id] * len(codes), codes)

    def finish(self) -> Tensor:
        """[tokens, channels]."""
        self._flush_text()
        return torch.cat(self._blocks)

    def _add(self, ids: Sequence[int], codes: Tensor) -> None:
        self._flush_text()
        text_channel = torch.tensor(ids, dtype=torch.long)[:, None]
        self._blocks.append(torch.cat([text_channel, codes], 1))

    def _flush_text(self) -> None:
        text = self._pending_text
        self._pending_text = ""
        if text:
            self.add_piece(text)
