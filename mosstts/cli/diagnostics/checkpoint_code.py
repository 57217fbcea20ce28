"""Runs a checkpoint's own code on one of our prompts.

This is a script of its own, because that code needs another environment: transformers 5.0.0. It reads an order
from the file in its first argument, and writes the answer to the second.
"""

import importlib
import json
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import torch


def main(order_path: str, answer_path: str) -> None:
    order = torch.load(order_path, weights_only=True)
    device, started = torch.device(order["device"]), time.perf_counter()
    model = _open("model", order, dtype=getattr(torch, order["dtype"]), attn_implementation="sdpa").to(device).eval()
    codec = _open("codec", order, dtype=torch.float32).to(device).eval()
    torch.backends.cuda.enable_cudnn_sdp(False)  # as the makers advise
    prompt, codes = order["prompt"][None].to(device), order["codes"].T[:, None].to(device)
    logits: list[torch.Tensor] = []
    heads = list(model.audio_lm_heads) if hasattr(model, "audio_lm_heads") else list(model.lm_heads)[1:]

    def note(_: Any, __: Any, output: torch.Tensor) -> None:
        logits.append(output.reshape(-1, output.shape[-1])[-1].float().cpu())

    def generate(steps: int, **settings: Any) -> Any:
        mask = torch.ones(prompt.shape[:2], dtype=torch.bool, device=device)
        return model.generate(input_ids=prompt, attention_mask=mask, max_new_tokens=steps, **settings)

    with torch.no_grad():
        hooks = [head.register_forward_hook(note) for head in heads]
        generate(
            1, text_temperature=1.0, text_top_k=1, audio_temperature=1.0, audio_top_k=1, audio_repetition_penalty=1.0
        )
        for hook in hooks:
            hook.remove()
        answer: dict[str, Any] = {
            "logits": torch.stack(logits[-len(heads) :]),
            "load": time.perf_counter() - started,
            "runs": [],
        }
        for _ in range(order["repeats"]):
            started = time.perf_counter()
            generate(order["steps"], **order["sampling"])
            generated = time.perf_counter()
            decoded = codec.decode(codes, return_dict=True, **order["decoding"])
            answer["audio"] = decoded.audio[0].float().cpu()
            answer["runs"].append((generated - started, time.perf_counter() - started))
    answer["gpu_peak"] = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else 0
    torch.save(answer, answer_path)


def _open(part: str, order: dict[str, Any], **options: Any) -> Any:
    """Imported from the folder itself: transformers' own copying misses files that are imported indirectly."""
    folder, package = Path(order[part]), ModuleType(f"checkpoint_{part}")
    package.__path__ = [str(folder)]
    sys.modules[package.__name__] = package
    module, name = json.loads((folder / "config.json").read_bytes())["auto_map"]["AutoModel"].split(".")
    return getattr(importlib.import_module(f"{package.__name__}.{module}"), name).from_pretrained(folder, **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
