"""Transcribes with Whisper. transformers supplies the network, and loading, memory and decoding are ours."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..audio import silence
from ..audio.signal import conform
from ..checkpoints.config import Config
from ..checkpoints.store import Store
from ..checkpoints.tensors import Tensors
from ..checkpoints.tokenizer import BytePairTokenizer
from ..core.errors import CheckpointError, InputError, require_package
from ..core.messages import Message
from ..core.types import Audio, Heard, Listener, OnProgress, Progress, TimedWords, ignore_progress
from ..kernels.placement import Placement
from ..layers.weights import Weights
from ..runtime.computing import computing
from ..runtime.device import computes_bfloat16, find_device
from ..runtime.lazy_module import LazyModule
from ..runtime.memory import Memory
from ..text.languages import CODES
from .alignment import CrossAttention
from .decoding import TextDecoder
from .deferred import DeferredListener
from .phrases import loop_end, spoken_phrases, timed_words
from .sizes import SIZES

RATE = 16000
MAX_WINDOW_SECONDS = 30  # Whisper hears no more at a time
MIN_WINDOW_SECONDS = 15
WORKING_BYTES = 512 << 20


class Whisper:
    """A listener. Its weights are loaded when it first hears a take."""

    def __init__(self, folder: Path, device: torch.device, memory: Memory) -> None:
        config = Config.read(folder / "config.json")
        if config.text("model_type", "") != "whisper":
            raise CheckpointError(
                Message(
                    "{local_model_path}: {folder} does not hold a Whisper model. Name one, or leave it empty.",
                    folder=folder,
                )
            )
        self._transformers = require_package("transformers", "transformers")
        self._config = self._transformers.WhisperConfig.from_dict(config.values)
        self._feature_extractor = self._transformers.WhisperFeatureExtractor(feature_size=self._config.num_mel_bins)
        generation = Config.read(folder / "generation_config.json").values
        self._language_ids: dict[str, int] = generation.get("lang_to_id") or {}  # an English-only model has none
        self._suppressed_ids: list[int] = generation.get("suppress_tokens") or []
        self._alignment_heads: list[list[int]] = generation.get("alignment_heads") or []
        self._tokenizer = BytePairTokenizer(folder / "tokenizer.json")
        self._start_id = self._tokenizer.control_id("<|startoftranscript|>")
        self._tensors = Tensors.open(folder / "model.safetensors")
        self._memory = memory
        self.part = LazyModule("Whisper", self._build, self._tensors, _placement_on(device))
        memory.add_guest(self.part)

    @property
    def fingerprint(self) -> str:
        return self._tensors.fingerprint

    def hear(self, audio: Audio, language: str | None = None, on_progress: OnProgress = ignore_progress) -> Heard:
        """Transcribe the audio. `language` is a name such as French, and without it Whisper decides."""
        code = CODES.get(language or "")
        texts = []
        with self._running(on_progress) as (model, _, report):
            for window in _windows(conform(audio, RATE, 1)):
                decoder = TextDecoder(model, self._encode(model, window), self._tokenizer, report)
                code = self._language_code(decoder.step(self._start_id), code)
                ids = decoder.text(self._task_ids(code), window.seconds, self._suppressed_ids)
                texts.append(self._tokenizer.decode(ids))
        return Heard("".join(texts).strip(), code or "en")

    def time_words(self, audio: Audio, language: str | None, on_progress: OnProgress = ignore_progress) -> TimedWords:
        """The words in up to 30 s of audio, with their times. What is not speech is left out."""
        window = conform(audio, RATE, 1)
        with self._running(on_progress) as (model, hooks, report):
            attention = CrossAttention(model, self._alignment_heads, hooks)
            decoder = TextDecoder(model, self._encode(model, window), self._tokenizer, report)
            logits = decoder.step(self._start_id)
            no_speech_probability = decoder.no_speech_probability(logits)
            code = self._language_code(logits, CODES.get(language or ""))
            if code is not None:
                logits = decoder.step(*self._task_ids(code))
            phrases = decoder.phrases(logits, window.seconds)
            words = []
            for phrase in spoken_phrases(phrases, no_speech_probability, self._tokenizer.decode):
                spans = attention.token_spans(phrase, window.seconds)
                words += timed_words(phrase.ids, spans, self._tokenizer.decode)
        return TimedWords(words, code or "en", loop_end(phrases, self._tokenizer.decode))

    @contextmanager
    def _running(self, on_progress: OnProgress) -> Iterator[tuple[Any, ExitStack, Callable[[], None]]]:
        """Gives the loaded model, a stack that removes hooks from it afterwards, and a function to report progress."""
        report = partial(on_progress, Progress("listening", 0, 1))
        with computing(), ExitStack() as hooks:
            self._memory.make_room(self.part, WORKING_BYTES)
            model = self.part.load(on_progress)
            # Cancel acts when progress is reported, so the slow encoder reports after each layer.
            for layer in model.encoder.layers:
                hooks.enter_context(layer.register_forward_hook(lambda *_: report()))
            yield model, hooks, report

    def _build(self, weights: Weights) -> Any:
        with torch.device("meta"):
            model = self._transformers.WhisperModel(self._config).eval()
        for name, meta_parameter in list(model.named_parameters()):
            module_name, _, attribute = name.rpartition(".")
            tensor = weights.tensor(f"model.{name}", *meta_parameter.shape)
            setattr(model.get_submodule(module_name), attribute, nn.Parameter(tensor, requires_grad=False))
        return model

    def _encode(self, model: Any, window: Audio) -> torch.Tensor:
        placement = self.part.placement
        extracted = self._feature_extractor(window.samples[0].numpy(), sampling_rate=RATE, return_tensors="pt")
        return model.encoder(extracted.input_features.to(placement.device, placement.dtype)).last_hidden_state

    def _language_code(self, first_logits: torch.Tensor, code: str | None) -> str | None:
        """The given code if Whisper knows it, or else the language that it hears. None for an English-only model."""
        if not self._language_ids:
            return None
        if f"<|{code}|>" in self._language_ids:
            return code
        token = max(self._language_ids, key=lambda candidate: float(first_logits[self._language_ids[candidate]]))
        return token.strip("<|>")

    def _task_ids(self, code: str | None) -> list[int]:
        if code is None:
            return []
        return [self._language_ids[f"<|{code}|>"], self._tokenizer.control_id("<|transcribe|>")]


def load_listener(
    size_or_folder: str | Path = "base",
    *,
    device: str | torch.device = "auto",
    store: Store | None = None,
    memory: Memory | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Whisper:
    """Open Whisper by its size, which is downloaded if need be, or from a folder."""
    require_package("transformers", "transformers")
    require_package("jellyfish", "jellyfish")
    require_package("unicode_rbnf", "unicode-rbnf")
    store = store or Store.default()
    if size_or_folder in SIZES:
        folder = store.fetch(SIZES[str(size_or_folder)], on_progress)
    elif isinstance(size_or_folder, str) and size_or_folder.isalnum() and not Path(size_or_folder).exists():
        raise InputError(f"There is no listener called {size_or_folder!r}. Name a folder or one of {', '.join(SIZES)}.")
    else:
        folder = store.folder(size_or_folder, "local_model_path")
    return Whisper(folder, find_device(device), memory or Memory())


def load_listener_on_use(
    size_or_folder: str | Path, *, device: str | torch.device, store: Store, memory: Memory, on_progress: OnProgress
) -> Listener:
    """Like `load_listener`, but a download waits until the listener is needed, so a bad request never starts it."""

    def load(on_progress: OnProgress) -> Whisper:
        return load_listener(size_or_folder, device=device, store=store, memory=memory, on_progress=on_progress)

    if size_or_folder not in SIZES or store.find(SIZES[str(size_or_folder)]) is not None:
        return load(on_progress)
    require_package("transformers", "transformers")
    return DeferredListener(load, on_progress)


def _placement_on(device: torch.device) -> Placement:
    if device.type != "cpu" and computes_bfloat16(device):
        return Placement(device, torch.bfloat16, "bfloat16")
    return Placement(device, torch.float32, "float32")


def _windows(audio: Audio) -> Iterator[Audio]:
    """Cut the audio at pauses into pieces that Whisper can hear at once."""
    while audio.seconds > MAX_WINDOW_SECONDS:
        opening = silence.excerpt(audio, 0, MAX_WINDOW_SECONDS)
        cut = round(silence.best_cut(opening, MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS) * RATE)
        yield Audio(audio.samples[:, :cut], RATE)
        audio = Audio(audio.samples[:, cut:], RATE)
    yield audio
