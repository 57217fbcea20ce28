"""One row of `s3_speed.py` for the makers' own package. It runs in their environment, and imports nothing of ours.

Only the limit on the tokens is changed from outside. As in our rows, the voice is read once, before the timed takes.
"""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

Order = dict[str, Any]


class Chatterbox:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._options: dict[str, str] = {}
        if order["variant"] == "chatterbox-turbo":
            from chatterbox.tts_turbo import ChatterboxTurboTTS

            self.model = ChatterboxTurboTTS.from_local(order["model"], order["device"])
            self.model.t3.inference_turbo = self._timed(self.model.t3.inference_turbo, "max_gen_len", -1)
        else:
            from chatterbox.mtl_tts import ChatterboxMultilingualTTS

            self.model = ChatterboxMultilingualTTS.from_local(order["model"], order["device"], "v3")
            self.model.t3.inference = self._timed(self.model.t3.inference, "max_new_tokens", 0)
            self._options = {"language_id": "en"}

    def speak(self, steps: int) -> Any:
        self._steps = steps
        return self.model.generate(self._order["text"], **self._options)

    def _timed(self, generate: Any, limit_name: str, offset: int) -> Any:
        def call(**arguments: Any) -> Any:
            started = time.perf_counter()
            tokens = generate(**{**arguments, limit_name: self._steps + offset}).cpu()
            self.language_model = time.perf_counter() - started
            self.steps = tokens.shape[-1]
            return tokens

        return call


class CosyVoice:
    def __init__(self, order: Order) -> None:
        import soundfile
        import torch
        import torchaudio
        from cosyvoice.cli.cosyvoice import CosyVoice3

        def read_wav(path: str, backend: str) -> tuple[Any, int]:
            samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
            return torch.from_numpy(samples.T), rate

        torchaudio.load = read_wav  # today's torchaudio has no soundfile backend
        self._order = order
        self.model = CosyVoice3(order["model"], fp16=order["device"] != "cpu")
        lead = f"You are a helpful assistant.<|endofprompt|>{order['transcript']}"
        self.model.add_zero_shot_spk(lead, order["reference"], "voice")
        self._generate = self.model.model.llm.inference
        self.model.model.llm.inference = self._timed

    def speak(self, steps: int) -> Any:
        self._steps = steps
        (piece,) = self.model.inference_zero_shot(self._order["text"], "", "", "voice", text_frontend=False)
        return piece["tts_speech"]

    def _timed(self, **arguments: Any) -> Any:
        started = time.perf_counter()
        tokens = list(itertools.islice(self._generate(**arguments), self._steps))
        self.language_model = time.perf_counter() - started
        self.steps = len(tokens)
        return tokens


def measure(order: Order) -> dict[str, float]:
    started = time.perf_counter()
    import torch

    peer = (CosyVoice if order["variant"] == "cosyvoice3" else Chatterbox)(order)
    peer.speak(2)
    first_take = time.perf_counter() - started

    runs = []
    for _ in range(order["repeats"]):
        torch.manual_seed(0)
        started = time.perf_counter()
        samples = peer.speak(order["steps"])
        total = time.perf_counter() - started
        runs.append({"total": total, "language_model": peer.language_model})
    return {
        **min(runs, key=lambda run: run["total"]),
        "first_take": first_take,
        "steps": peer.steps,
        "audio": samples.shape[-1] / 24000,
        "gpu_peak": torch.cuda.max_memory_allocated() if order["device"].startswith("cuda") else 0,
    }


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(json.loads(sys.argv[1]))))
