"""Runs a checkpoint's own code on one of our prompts.

This file is a script, and imports nothing of ours, because that code needs another environment: transformers 5.0.0.
It reads an order from the file in its first argument, and writes the answer to the file in its second.
`comparison.run_checkpoint_code` describes both.
"""

import importlib
import json
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

GREEDY = {
    "text_temperature": 1.0,
    "text_top_k": 1,
    "audio_temperature": 1.0,
    "audio_top_k": 1,
    "audio_repetition_penalty": 1.0,
}


def main(order_path: str, answer_path: str) -> None:
    order = torch.load(order_path, weights_only=True)
    with torch.no_grad():
        torch.save(_answer(order), answer_path)


def _answer(order: dict[str, Any]) -> dict[str, Any]:
    device = torch.device(order["device"])
    started = time.perf_counter()
    model = _open("model", order, dtype=getattr(torch, order["dtype"]), attn_implementation="sdpa").to(device).eval()
    codec = _open("codec", order, dtype=torch.float32).to(device).eval()
    torch.backends.cuda.enable_cudnn_sdp(False)  # the makers advise against cuDNN attention
    prompt = order["prompt"][None].to(device)
    codes = order["codes"].T[:, None].to(device)  # their codec takes [codebooks, batch, frames]

    answer: dict[str, Any] = {"logits": _first_step_logits(model, prompt), "runs": []}
    answer["load"] = time.perf_counter() - started
    for _ in range(order["repeats"]):
        started = time.perf_counter()
        _generate(model, prompt, order["steps"], order["sampling"])
        generated = time.perf_counter()
        decoded = codec.decode(codes, return_dict=True, **order["decoding"])
        answer["audio"] = decoded.audio[0].float().cpu()
        answer["runs"].append((generated - started, time.perf_counter() - started))
    answer["gpu_peak"] = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else 0
    return answer


def _first_step_logits(model: Any, prompt: Tensor) -> Tensor:
    """The audio heads' logits in one greedy step, [codebooks, codes]. `generate` does not return them."""
    logits: list[Tensor] = []

    def record(head: Any, inputs: Any, output: Tensor) -> None:
        last_position = output.reshape(-1, output.shape[-1])[-1]
        logits.append(last_position.float().cpu())

    heads = _audio_heads(model)
    hooks = [head.register_forward_hook(record) for head in heads]
    _generate(model, prompt, 1, GREEDY)
    for hook in hooks:
        hook.remove()
    return torch.stack(logits[-len(heads) :])


def _audio_heads(model: Any) -> list[Any]:
    if hasattr(model, "audio_lm_heads"):
        return list(model.audio_lm_heads)
    return list(model.lm_heads)[1:]  # the first is the text head


def _generate(model: Any, prompt: Tensor, steps: int, sampling: dict[str, Any]) -> None:
    mask = torch.ones(prompt.shape[:2], dtype=torch.bool, device=prompt.device)
    model.generate(input_ids=prompt, attention_mask=mask, max_new_tokens=steps, **sampling)


def _open(part: str, order: dict[str, Any], **options: Any) -> Any:
    """Load the `model` or the `codec` with the class that its config names.

    The folder is imported as a package. transformers would copy the code elsewhere first, and miss the files that
    are imported indirectly.
    """
    folder = Path(order[part])
    package = ModuleType(f"checkpoint_{part}")
    package.__path__ = [str(folder)]
    sys.modules[package.__name__] = package
    config = json.loads((folder / "config.json").read_bytes())
    module_name, class_name = config["auto_map"]["AutoModel"].split(".")
    module = importlib.import_module(f"{package.__name__}.{module_name}")
    return getattr(module, class_name).from_pretrained(folder, **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
