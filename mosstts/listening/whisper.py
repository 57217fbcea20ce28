"""Whisper as a listener. transformers supplies the network; loading, memory and Cancel are ours."""

import inspect
from collections.abc import Iterator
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
from ..core.types import Audio, Heard, OnProgress, Progress, ignore_progress
from ..kernels.placement import Placement
from ..layers.weights import Weights
from ..runtime import device as hardware
from ..runtime.lazy_module import LazyModule
from ..runtime.memory import Memory
from ..text.languages import NAMES
from .sizes import SIZES

RATE, WINDOW_SECONDS = 16000, 30
WORKING_BYTES = 512 << 20
TOKENS_PER_SECOND = 15  # more is Whisper repeating itself
CODES = {name: code for code, name in NAMES.items()}


class Whisper:
    def __init__(self, folder: Path, device: torch.device, memory: Memory) -> None:
        config = Config.read(folder / "config.json")
        if config.text("model_type", "") != "whisper":
            raise CheckpointError(
                f"local_model_path: {folder} does not hold a Whisper model. Name one, or leave it empty."
            )
        self._transformers = transformers = require_package("transformers", "transformers")
        self._config = transformers.WhisperConfig.from_dict(config.values)
        self._features = transformers.WhisperFeatureExtractor(feature_size=self._config.num_mel_bins)
        self._settings = Config.read(folder / "generation_config.json")
        self._tokenizer = BytePairTokenizer(folder / "tokenizer.json")
        self._tensors, self._memory = Tensors.open(folder / "model.safetensors"), memory
        dtype = "bfloat16" if device.type != "cpu" and hardware.computes_bfloat16(device) else "float32"
        self.part = LazyModule("Whisper", self._build, self._tensors, Placement(device, getattr(torch, dtype), dtype))

    @property
    def fingerprint(self) -> str:
        return self._tensors.fingerprint

    def hear(self, audio: Audio, language: str | None = None, on_progress: OnProgress = ignore_progress) -> Heard:
        """`language` is a name such as French. Without it Whisper decides."""
        with hardware.computing():
            self._memory.make_room(self.part, WORKING_BYTES)
            model, code, texts = self.part.load(on_progress), CODES.get(language or ""), []
            report = partial(on_progress, Progress("listening", 0, 1))
            hooks = [layer.register_forward_hook(lambda *_: report()) for layer in model.encoder.layers]
            try:
                for window in _windows(conform(audio, RATE, 1)):
                    text, code = self._hear_window(model, window, code, report)
                    texts.append(text)
            finally:
                for hook in hooks:
                    hook.remove()
        return Heard("".join(texts).strip(), code or "en")

    def _build(self, weights: Weights) -> Any:
        with torch.device("meta"):
            model = self._transformers.WhisperModel(self._config).eval()
        for name, meta_module in list(model.named_parameters()):
            owner, _, field = name.rpartition(".")
            tensor = weights.tensor(f"model.{name}", *meta_module.shape)
            setattr(model.get_submodule(owner), field, nn.Parameter(tensor, requires_grad=False))
        return model

    def _hear_window(self, model: Any, window: Audio, code: str | None, report: Any) -> tuple[str, str]:
        """Greedy decoding by hand, since `generate` changes with each release of transformers."""
        placement, control = self.part.placement, self._tokenizer.control_id
        features = self._features(window.samples[0].numpy(), sampling_rate=RATE, return_tensors="pt").input_features
        sound, cache = model.encoder(features.to(placement.device, placement.dtype)).last_hidden_state, None
        cache_name = "cache" if "cache" in inspect.signature(model.decoder.forward).parameters else "past_key_values"

        def logits_after(*ids: int) -> torch.Tensor:
            nonlocal cache
            report()
            tokens = torch.tensor([ids], device=placement.device)
            hidden, cache = model.decoder(tokens, None, sound, use_cache=True, **{cache_name: cache})[:2]
            return (model.decoder.embed_tokens.weight @ hidden[0, -1]).float().cpu()

        logits, opening = logits_after(control("<|startoftranscript|>")), []
        if languages := self._settings.values.get("lang_to_id"):
            token = f"<|{code}|>" if f"<|{code}|>" in languages else max(languages, key=lambda t: logits[languages[t]])
            code, opening = token.strip("<|>"), [languages[token], control("<|transcribe|>")]
        end, ids = control("<|endoftext|>"), []
        logits = logits_after(*opening, control("<|notimestamps|>"))
        for _ in range(min(round(TOKENS_PER_SECOND * window.seconds) + 8, self._config.max_target_positions - 5)):
            logits[self._settings.values.get("suppress_tokens") or []] = -torch.inf
            if (best := int(logits[: end + 1].argmax())) == end:
                break
            ids.append(best)
            logits = logits_after(best)
        return self._tokenizer.decode(ids), code or "en"


def load_listener(
    size_or_folder: str | Path = "base",
    *,
    device: str | torch.device = "auto",
    store: Store | None = None,
    memory: Memory | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Whisper:
    """Whisper by its size, downloaded if need be, or from a folder."""
    require_package("transformers", "transformers")
    require_package("unicode_rbnf", "unicode-rbnf")
    store = store or Store.default()
    if size_or_folder in SIZES:
        folder = store.fetch(SIZES[str(size_or_folder)], on_progress)
    elif isinstance(size_or_folder, str) and size_or_folder.isalnum() and not Path(size_or_folder).exists():
        raise InputError(f"There is no listener called {size_or_folder!r}. Name a folder or one of {', '.join(SIZES)}.")
    else:
        folder = store.folder(size_or_folder, "local_model_path")
    return Whisper(folder, hardware.find_device(device), memory or Memory())


def _windows(audio: Audio) -> Iterator[Audio]:
    while audio.seconds > WINDOW_SECONDS:
        cut = round(silence.best_cut(silence.excerpt(audio, 0, WINDOW_SECONDS), 15, WINDOW_SECONDS) * RATE)
        yield Audio(audio.samples[:, :cut], RATE)
        audio = Audio(audio.samples[:, cut:], RATE)
    yield audio
