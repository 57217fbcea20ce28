"""What rounding the weights costs, on a real language model of the same design. Prints a Markdown table.

It downloads SmolLM2-135M-Instruct. Like `mosstts quantize`, it calibrates on text that the model writes itself;
the divergence is measured on other texts of its own.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from torch import Tensor

from mosstts.checkpoints.config import Config
from mosstts.checkpoints.tensors import Tensors
from mosstts.checkpoints.tokenizer import BytePairTokenizer
from mosstts.core.types import ignore_progress
from mosstts.layers.attention import SpanView
from mosstts.layers.cache import KVCache
from mosstts.layers.transformer import Transformer
from mosstts.layers.weights import Weights
from mosstts.models.qwen import STYLE, qwen_spec
from mosstts.runtime.device import placements
from mosstts.tuning.blocks import calibrate
from mosstts.tuning.takes import SENTENCES, SOUNDS, VOICES

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CPU = torch.device("cpu")
OPENING, LENGTH, CALIBRATION_TEXTS, TEST_TEXTS = 4, 192, 64, 16


class Calibrated:
    """The checkpoint's tensors, with the calibrated ones beside them."""

    def __init__(self, original: Tensors, added: dict[str, Tensor]) -> None:
        self.original, self.added, self.dtype = original, added, original.dtype

    def __contains__(self, name: str) -> bool:
        return name in self.added

    def require(self, *_: object) -> None:
        """They were checked when the float32 model was built."""

    def read(self, name: str) -> Tensor:
        return self.added[name] if name in self.added else self.original.read(name)

    def read_rows(self, name: str, rows: range) -> Tensor:
        return self.original.read_rows(name, rows)


@torch.inference_mode()
def main() -> None:
    folder = Path(snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]))
    config, tensors = Config.read(folder / "config.json"), Tensors.open(folder / "model.safetensors")
    config.values["head_dim"] = config.size("hidden_size") // config.size("num_attention_heads")
    spec = replace(qwen_spec(config), style=replace(STYLE, qk_norms=None))
    table = tensors.read("model.embed_tokens.weight").float()

    def weights(precision: str, source: Any = tensors, kv_cache: str = "auto") -> Weights:
        return Weights(source, placements(CPU, precision, "sdpa", kv_cache)[0]) / "model"

    exact = Transformer(weights("float32"), spec)
    texts = _write(exact, table, BytePairTokenizer(folder / "tokenizer.json"))
    calibration, test = texts[:CALIBRATION_TEXTS], texts[CALIBRATION_TEXTS:]
    added = {
        f"{name}.{field}": tensor
        for matrices in calibrate(weights("float32"), spec, list(table[calibration]), ignore_progress)
        for name, matrix in matrices.items()
        for field, tensor in matrix._asdict().items()
    }
    expected = _outputs(exact, table[test])
    print("| Weights | KL divergence |\n|---|---|")
    for name, chosen in {
        "bfloat16": weights("bfloat16"),
        "float32, int8 KV cache": weights("float32", kv_cache="int8"),
        "int8": weights("int8"),
        "int4, plainly rounded": weights("int4"),
        "int4, calibrated": weights("int4", Calibrated(tensors, added)),
    }.items():
        outputs = _outputs(Transformer(chosen, spec), table[test])
        pairs = (
            ((a @ table.T).log_softmax(-1), (b @ table.T).log_softmax(-1))
            for a, b in zip(expected, outputs, strict=True)
        )
        divergence = sum((p.exp() * (p - q)).sum(-1).mean() for p, q in pairs) / TEST_TEXTS
        print(f"| {name} | {divergence:.4f} |", flush=True)


def _write(model: Transformer, table: Tensor, tokenizer: BytePairTokenizer) -> Tensor:
    count, generator = CALIBRATION_TEXTS + TEST_TEXTS, torch.Generator().manual_seed(0)
    openings = [tokenizer.encode(text)[:OPENING] for text in (*SENTENCES, *VOICES, *SOUNDS) if text.isascii()]
    # The test's openings are not among the calibration's.
    pools = [openings[4:]] * CALIBRATION_TEXTS + [openings[:4]] * TEST_TEXTS
    texts, read = torch.tensor([pool[n % len(pool)] for n, pool in enumerate(pools)]), 0
    cache = KVCache(model.cache_shape, count, LENGTH, CPU)
    while texts.shape[1] < LENGTH:
        logits = model(table[texts[:, read:]], SpanView(cache, read, texts.shape[1]))[:, -1] @ table.T
        read = texts.shape[1]
        best, ids = logits.topk(50)
        texts = torch.cat([texts, ids.gather(1, best.softmax(-1).multinomial(1, generator=generator))], 1)
    return texts


def _outputs(model: Transformer, x: Tensor) -> Tensor:
    view = SpanView(KVCache(model.cache_shape, len(x), LENGTH, CPU), 0, LENGTH)
    return model(x.to(model.cache_shape.dtype), view).float()


if __name__ == "__main__":
    main()
