"""Greedy decoding of one window of Whisper. The loops are ours because transformers' `generate` often changes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ..checkpoints.tokenizer import BytePairTokenizer

MAX_TOKENS_PER_SECOND = 15  # more means that Whisper is repeating itself
SPARE_TOKENS = 8  # for the shortest takes
PROMPT_POSITIONS = 5  # the control tokens before the transcript, and the one that ends it
FRAME_SECONDS = 0.02  # of the encoder's output, and between two timestamp tokens


class Phrase(NamedTuple):
    """The text tokens between two timestamps."""

    start: float
    end: float | None  # None if the window or the token limit cut the phrase off
    ids: list[int]
    steps: list[int]  # the decoder's step that chose each token
    log_probabilities: list[float]


class TextDecoder:
    """Whisper's decoder on one window of encoded audio, with its KV cache."""

    def __init__(
        self, model: Any, encoded: torch.Tensor, tokenizer: BytePairTokenizer, report: Callable[[], None]
    ) -> None:
        self.steps = 0
        self._decoder = model.decoder
        self._encoded = encoded
        self._report = report
        self._cache = None
        # Text tokens come first, then the end, the other control tokens, and the timestamps.
        self._end_id = tokenizer.control_id("<|endoftext|>")
        self._no_timestamps_id = tokenizer.control_id("<|notimestamps|>")
        self._first_timestamp_id = self._no_timestamps_id + 1
        self._free_positions: int = model.config.max_target_positions - PROMPT_POSITIONS
        # The name of this argument depends on the release of transformers.
        arguments = inspect.signature(model.decoder.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"

    def step(self, *ids: int) -> torch.Tensor:
        """Feed the tokens, and return the logits of the next one."""
        self._report()
        self.steps += 1
        tokens = torch.tensor([ids], device=self._encoded.device)
        output = self._decoder(tokens, None, self._encoded, use_cache=True, **{self._cache_argument: self._cache})
        self._cache = output[1]
        last_hidden = output[0][0, -1]
        return (self._decoder.embed_tokens.weight @ last_hidden).float().cpu()

    def no_speech_probability(self, first_logits: torch.Tensor) -> float:
        """The chance that nobody speaks. Its token has two names, but always stands just before <|notimestamps|>."""
        return float(first_logits.softmax(0)[self._no_timestamps_id - 1])

    def text(self, task_ids: Sequence[int], seconds: float, suppressed_ids: list[int]) -> list[int]:
        """The tokens of the transcript, without times."""
        logits = self.step(*task_ids, self._no_timestamps_id)
        ids = []
        for _ in range(self._max_tokens(seconds)):
            logits[suppressed_ids] = -torch.inf
            best_id = int(logits[: self._end_id + 1].argmax())
            if best_id == self._end_id:
                break
            ids.append(best_id)
            logits = self.step(best_id)
        return ids

    def phrases(self, logits: torch.Tensor, seconds: float) -> list[Phrase]:
        """The transcript in timed phrases. `logits` are those after the prompt."""
        phrases: list[Phrase] = []
        frame = 0
        last_step = self.steps + self._max_tokens(seconds)
        while self.steps < last_step:
            frame, timestamp_score = self._next_timestamp(logits, frame)
            if logits[self._end_id] > timestamp_score or frame * FRAME_SECONDS >= seconds:
                break
            phrase = Phrase(frame * FRAME_SECONDS, None, [], [], [])
            end_frame = self._read_phrase(phrase, frame, last_step)
            if end_frame is None:
                return [*phrases, phrase]
            frame = end_frame
            phrases.append(phrase._replace(end=frame * FRAME_SECONDS))
            logits = self.step(self._first_timestamp_id + frame)
        return phrases

    def _read_phrase(self, phrase: Phrase, start_frame: int, last_step: int) -> int | None:
        """Adds text tokens to the phrase. Returns the frame at which it ends, or None if it was cut off."""
        logits = self.step(self._first_timestamp_id + start_frame)
        while self.steps < last_step:
            best_id = int(logits[: self._end_id + 1].argmax())
            end_frame, timestamp_score = self._next_timestamp(logits, start_frame)
            if phrase.ids and timestamp_score > logits[best_id]:
                return end_frame
            if best_id == self._end_id:
                break
            phrase.ids.append(best_id)
            phrase.steps.append(self.steps - 1)
            phrase.log_probabilities.append(float(logits.log_softmax(0)[best_id]))
            logits = self.step(best_id)
        return None

    def _next_timestamp(self, logits: torch.Tensor, earliest_frame: int) -> tuple[int, float]:
        """The likeliest frame from that one on, and the logit of all those timestamps together."""
        candidates = logits[self._first_timestamp_id + earliest_frame :]
        return earliest_frame + int(candidates.argmax()), float(candidates.logsumexp(0))

    def _max_tokens(self, seconds: float) -> int:
        return min(round(MAX_TOKENS_PER_SECOND * seconds) + SPARE_TOKENS, self._free_positions)
