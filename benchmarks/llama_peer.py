"""Times llama.cpp on a Qwen3 of VoiceGenerator's shape with random weights. It fetches and builds nothing.

The folder of programs holds llama-batched-bench and llama-quantize, from a build with the processor's own vector
instructions (GGML_NATIVE). The vocabulary stands for the 16 audio heads.
"""

import json
import math
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

LAYERS = 28
WIDTH = 2048
MLP = 6144
HEADS = 16
KV_HEADS = 8
HEAD_SIZE = 128
VOCABULARY = 16400
PROMPT_TOKENS = 100
# GGML's numbers for tensor types.
F32 = 0
BF16 = 30
ALIGNMENT = 32
SETTINGS = {
    "general.architecture": "qwen3",
    "general.file_type": 32,
    "qwen3.block_count": LAYERS,
    "qwen3.context_length": 40960,
    "qwen3.embedding_length": WIDTH,
    "qwen3.feed_forward_length": MLP,
    "qwen3.vocab_size": VOCABULARY,
    "qwen3.attention.head_count": HEADS,
    "qwen3.attention.head_count_kv": KV_HEADS,
    "qwen3.attention.key_length": HEAD_SIZE,
    "qwen3.attention.value_length": HEAD_SIZE,
    "qwen3.attention.layer_norm_rms_epsilon": 1e-6,
    "qwen3.rope.freq_base": 1e6,
    "tokenizer.ggml.model": "no_vocab",
}


def shapes() -> dict[str, tuple[int, ...]]:
    layer = {
        "attn_norm": (WIDTH,),
        "attn_q": (HEADS * HEAD_SIZE, WIDTH),
        "attn_k": (KV_HEADS * HEAD_SIZE, WIDTH),
        "attn_v": (KV_HEADS * HEAD_SIZE, WIDTH),
        "attn_q_norm": (HEAD_SIZE,),
        "attn_k_norm": (HEAD_SIZE,),
        "attn_output": (WIDTH, HEADS * HEAD_SIZE),
        "ffn_norm": (WIDTH,),
        "ffn_gate": (MLP, WIDTH),
        "ffn_up": (MLP, WIDTH),
        "ffn_down": (WIDTH, MLP),
    }
    named = {"token_embd": (VOCABULARY, WIDTH), "output_norm": (WIDTH,), "output": (VOCABULARY, WIDTH)}
    named |= {f"blk.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}
    return {f"{name}.weight": shape for name, shape in named.items()}


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def setting(value: str | int | float) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


def write_random(path: Path) -> None:
    """GGUF version 3. Every tensor's size is a multiple of the alignment, so only the header needs padding."""
    tensors = shapes()
    offset = 0
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(SETTINGS))
    header += b"".join(text(key) + setting(value) for key, value in SETTINGS.items())
    for name, shape in tensors.items():
        kind, size = (F32, 4) if len(shape) == 1 else (BF16, 2)
        header += text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, offset)
        offset += size * math.prod(shape)
    draw = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % ALIGNMENT))
        for shape in tensors.values():
            if len(shape) == 1:
                file.write(np.ones(shape, np.float32).data)
            else:
                weight = (draw.random(shape, np.float32) - 0.5) * np.float32(math.sqrt(12 / shape[1]))
                file.write((weight.view(np.uint32) >> 16).astype(np.uint16).data)


def run(programs: Path, name: str, *arguments: object) -> str:
    done = subprocess.run([programs / name, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{name} failed ({done.returncode}):\n{done.stderr[-2000:]}")
    return done.stdout


def model_file(programs: Path, folder: Path, kind: str) -> Path:
    """The GGUF file of that kind, such as Q8_0. It is written on first use."""
    path = folder / f"voice-generator-{kind}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        if kind == "BF16":
            write_random(unfinished)
        else:
            run(programs, "llama-quantize", model_file(programs, folder, "BF16"), unfinished, kind)
        unfinished.replace(path)
    return path


def measure(programs: Path, path: Path, batch: int, steps: int, threads: int) -> tuple[float, float]:
    """The seconds of reading one prompt that the rows share, and of their steps."""
    positions = batch * 256 * math.ceil((PROMPT_TOKENS + steps) / 256)
    sizes = ("-c", positions, "-npl", batch, "-npp", PROMPT_TOKENS, "-ntg", steps, "-pps")
    settings = ("-m", path, "-t", threads, "-ngl", 0, "-fa", "off", "--output-format", "jsonl")
    lines = run(programs, "llama-batched-bench", *settings, *sizes).splitlines()
    result = next(json.loads(line) for line in lines if line.startswith("{"))
    return result["t_pp"], result["t_tg"]
