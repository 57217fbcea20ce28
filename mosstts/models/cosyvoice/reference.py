"""Reads a recording with CosyVoice3's two ONNX graphs, on the CPU as the official code does."""

import importlib
import importlib.util
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...audio.signal import conform
from ...checkpoints.config import FETCH_AGAIN
from ...core.errors import CheckpointError, GenerationError, InputError
from ...core.types import Audio
from ..s3.layers import Tick
from ..s3.recordings import at_least_one_token, require_reference_length
from ..s3.spectra import ENCODER_RATE, flow_mel, kaldi_fbank, whisper_mel
from ..s3.timbre import FRAMES_PER_TOKEN, SAMPLE_RATE, Timbre
from .config import CosyConfig

MAX_SECONDS = 30  # the most that the speech tokenizer takes
TICK_SECONDS = 0.1
FATAL_ONLY = 4  # onnxruntime's level of logging. Its errors reach us as exceptions
OUT_OF_MEMORY_SIGNS = ("bad_alloc", "bad allocation", "failed to allocate")
HOW_TO_INSTALL = (
    "Install it with `python -m pip install onnxruntime`, using the Python that runs ComfyUI or mosstts. If that "
    "Python has onnxruntime-gpu, reinstall that one instead: onnxruntime would overwrite it, and take CUDA from other "
    "node packs."
)


def require_onnxruntime() -> None:
    """Check that any build of onnxruntime is installed, without importing it."""
    spec = importlib.util.find_spec("onnxruntime")
    # Uninstalling one of two builds can leave a folder without code, which has no origin.
    if spec is None or spec.origin is None:
        raise InputError(f"CosyVoice3 needs the onnxruntime package to read a reference. {HOW_TO_INSTALL}")


def trimmed(timbre: Timbre) -> Timbre:
    """The timbre with exactly two frames for each token, as speech needs it. Conversion takes it untrimmed."""
    count = min(len(timbre.tokens), len(timbre.mel) // FRAMES_PER_TOKEN)
    return Timbre(timbre.tokens[:count], timbre.mel[: count * FRAMES_PER_TOKEN], timbre.xvector)


class CosyEncoder:
    """Its graphs are opened on first use, and hold 1 GB of memory until `release`."""

    def __init__(self, folder: Path) -> None:
        self._config = CosyConfig.read(folder)
        self._tokenizer = Graph(folder / "speech_tokenizer_v3.onnx")
        self._speaker_encoder = Graph(folder / "campplus.onnx")

    def timbre(self, audio: Audio, tick: Tick) -> Timbre:
        require_reference_length(audio)
        narrow = _at_encoder_rate(audio)
        mel = flow_mel(conform(audio, SAMPLE_RATE, 1).samples[0], SAMPLE_RATE / 2)
        return Timbre(self._tokens(narrow, tick), mel, self._xvector(narrow, tick))

    def tokens(self, audio: Audio, tick: Tick) -> Tensor:
        """The speech tokens of a recording that is to be converted."""
        return self._tokens(at_least_one_token(_at_encoder_rate(audio)), tick)

    def release(self) -> None:
        self._tokenizer.release()
        self._speaker_encoder.release()

    def _tokens(self, samples: Tensor, tick: Tick) -> Tensor:
        mel = whisper_mel(samples)
        tokens = self._tokenizer.run([mel[None].numpy(), np.array([mel.shape[1]], np.int32)], tick)
        are_ids = np.issubdtype(tokens.dtype, np.integer) and tokens.size > 0
        if not are_ids or tokens.min() < 0 or tokens.max() >= self._config.speech_token_size:
            raise self._tokenizer.refuse("it does not give this model's speech tokens")
        return torch.from_numpy(tokens.astype(np.int64))

    def _xvector(self, samples: Tensor, tick: Tick) -> Tensor:
        xvector = self._speaker_encoder.run([kaldi_fbank(samples)[None].numpy()], tick).astype(np.float32)
        if xvector.size != self._config.spk_embed_dim or not np.isfinite(xvector).all():
            raise self._speaker_encoder.refuse(f"it does not give {self._config.spk_embed_dim} finite values")
        return torch.from_numpy(xvector)


class Graph:
    """An ONNX file. It is opened and run on another thread, because each can take seconds and Cancel must not wait."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._session: Any = None

    def run(self, inputs: list[np.ndarray], tick: Tick) -> np.ndarray:
        """The first output, flattened. The inputs are fed by position, as the official code feeds them."""
        onnxruntime = _import_onnxruntime()
        if self._session is None:
            if not self._path.is_file():
                raise CheckpointError.missing(self._path)
            self._session = self._on_thread(lambda: _open_session(onnxruntime, self._path), tick)
        session = self._session
        names = [each.name for each in session.get_inputs()]
        if len(names) != len(inputs):
            raise self.refuse(f"it takes {len(names)} inputs instead of {len(inputs)}")
        options = onnxruntime.RunOptions()
        options.log_severity_level = FATAL_ONLY
        try:
            outputs = self._on_thread(lambda: session.run(None, dict(zip(names, inputs, strict=True)), options), tick)
        finally:
            options.terminate = True  # stops a run that was cancelled
        return np.ravel(outputs[0])

    def release(self) -> None:
        self._session = None

    def refuse(self, reason: str) -> CheckpointError:
        return CheckpointError(f"{self._path} cannot be used: {reason}. {FETCH_AGAIN}")

    def _on_thread(self, work: Callable[[], Any], tick: Tick) -> Any:
        tick()
        pool = ThreadPoolExecutor(1, "mosstts-onnx")
        future = pool.submit(work)
        pool.shutdown(wait=False)
        while wait([future], TICK_SECONDS).not_done:
            tick()
        error = future.exception()
        if error is None:
            return future.result()
        reason = " ".join(str(error).split())
        if isinstance(error, MemoryError) or any(sign in reason.lower() for sign in OUT_OF_MEMORY_SIGNS):
            raise GenerationError.out_of_memory("shorten the recording")
        raise self.refuse(f'onnxruntime says "{reason[:400]}"')


def _at_encoder_rate(audio: Audio) -> Tensor:
    if audio.seconds > MAX_SECONDS:
        raise InputError(
            f"The recording is {audio.seconds:.2f} s long, and CosyVoice3 reads {MAX_SECONDS} s at most. Shorten it."
        )
    return conform(audio, ENCODER_RATE, 1).samples[0]


def _import_onnxruntime() -> Any:
    require_onnxruntime()
    # Its official builds report their use to Microsoft unless this is set before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module("onnxruntime")
    except ImportError as error:
        raise InputError(f"CosyVoice3 needs onnxruntime, which does not start ({error}). {HOW_TO_INSTALL}") from None


def _open_session(onnxruntime: Any, path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = FATAL_ONLY
    # By default a session keeps its activations' memory, and its idle threads spin while torch needs the cores.
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
