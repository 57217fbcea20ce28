"""Transcribes takes with Whisper. transformers supplies the network, and loading, memory and decoding are ours."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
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
from ..core.types import Audio, Heard, Listener, OnProgress, Progress, ignore_progress
from ..kernels.placement import Placement
from ..layers.weights import Weights
from ..runtime.computing import computing
from ..runtime.device import computes_bfloat16, find_device
from ..runtime.lazy_module import LazyModule
from ..runtime.memory import Memory
from ..text.languages import NAMES
from .deferred import DeferredListener
from .sizes import SIZES

RATE = 16000
MAX_WINDOW_SECONDS = 30  # Whisper hears no more at a time
MIN_WINDOW_SECONDS = 15
WORKING_BYTES = 512 << 20
MAX_TOKENS_PER_SECOND = 15  # more means that Whisper is repeating itself
SPARE_TOKENS = 8  # for the shortest takes
PROMPT_POSITIONS = 5  # the control tokens before the transcript, and the one that ends it
LANGUAGE_CODES = {name: code for code, name in NAMES.items()}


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
        self._tokenizer = BytePairTokenizer(folder / "tokenizer.json")
        self._tensors = Tensors.open(folder / "model.safetensors")
        self._memory = memory
        self.part = LazyModule("Whisper", self._build, self._tensors, _placement_on(device))
        memory.add_guest(self.part)

    @property
    def fingerprint(self) -> str:
        return self._tensors.fingerprint

    def hear(self, audio: Audio, language: str | None = None, on_progress: OnProgress = ignore_progress) -> Heard:
        """Transcribe the audio. `language` is a name such as French, and without it Whisper decides."""
        code = LANGUAGE_CODES.get(language or "")
        report = partial(on_progress, Progress("listening", 0, 1))
        texts = []
        with computing(), ExitStack() as hooks:
            self._memory.make_room(self.part, WORKING_BYTES)
            model = self.part.load(on_progress)
            # Cancel acts when progress is reported, so the slow encoder reports after each layer.
            for layer in model.encoder.layers:
                hooks.enter_context(layer.register_forward_hook(lambda *_: report()))
            for window in _windows(conform(audio, RATE, 1)):
                decoder = TextDecoder(model, self._encode(model, window), report)
                logits, code = self._read_prompt(decoder, code)
                texts.append(self._decode_greedily(decoder, logits, window.seconds))
        return Heard("".join(texts).strip(), code or "en")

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

    def _read_prompt(self, decoder: "TextDecoder", code: str | None) -> tuple[torch.Tensor, str | None]:
        """Feed the control tokens. Returns the logits of the transcript's first token, and the language's code."""
        control_id = self._tokenizer.control_id
        logits = decoder.step(control_id("<|startoftranscript|>"))
        ids = []
        if self._language_ids:
            token = f"<|{code}|>"
            if token not in self._language_ids:
                token = max(self._language_ids, key=lambda candidate: float(logits[self._language_ids[candidate]]))
            code = token.strip("<|>")
            ids = [self._language_ids[token], control_id("<|transcribe|>")]
        return decoder.step(*ids, control_id("<|notimestamps|>")), code

    def _decode_greedily(self, decoder: "TextDecoder", logits: torch.Tensor, seconds: float) -> str:
        """The transcript of one window. The loop is ours because transformers' `generate` changes with each release."""
        end_id = self._tokenizer.control_id("<|endoftext|>")
        plausible_tokens = round(MAX_TOKENS_PER_SECOND * seconds) + SPARE_TOKENS
        free_positions = self._config.max_target_positions - PROMPT_POSITIONS
        ids = []
        for _ in range(min(plausible_tokens, free_positions)):
            logits[self._suppressed_ids] = -torch.inf
            best_id = int(logits[: end_id + 1].argmax())  # the higher ids are control tokens and timestamps
            if best_id == end_id:
                break
            ids.append(best_id)
            logits = decoder.step(best_id)
        return self._tokenizer.decode(ids)


class TextDecoder:
    """Whisper's decoder on one window of encoded audio, with its KV cache."""

    def __init__(self, model: Any, encoded: torch.Tensor, report: Callable[[], None]) -> None:
        self._decoder = model.decoder
        self._encoded = encoded
        self._report = report
        self._cache = None
        # The name of this argument depends on the release of transformers.
        arguments = inspect.signature(model.decoder.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"

    def step(self, *ids: int) -> torch.Tensor:
        """Feed the tokens, and return the logits of the next one."""
        self._report()
        tokens = torch.tensor([ids], device=self._encoded.device)
        output = self._decoder(tokens, None, self._encoded, use_cache=True, **{self._cache_argument: self._cache})
        self._cache = output[1]
        last_hidden = output[0][0, -1]
        return (self._decoder.embed_tokens.weight @ last_hidden).float().cpu()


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
