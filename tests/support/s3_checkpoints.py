"""Checkpoints of Chatterbox and CosyVoice3 with random weights, in the official layouts. They never end a take.

The tiny ones need only the repository. The full-size ones take their shapes and tokenizers from a folder that
describes the real repositories. Both have CosyVoice3's tiny ONNX graphs, which share only the real ones' interface.
"""

import gzip
import json
import math
import re
import shutil
import string
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from mosstts.engine import catalog
from mosstts.models.s3.byte_pairs import BYTE_TOKENS

DATA = Path(__file__).resolve().parents[1] / "data" / "s3"
NAMES = ("chatterbox-turbo", "chatterbox", "cosyvoice3")
GRAPHEMES = "grapheme_mtl_merged_expanded_v1.json"
LANGUAGE_CODES = "ar da de el en es fi fr he hi it ja ko ms nl no pl pt ru sv sw tr zh"
CHATTERBOX_SOUNDS = 6561
COSYVOICE_STOPS = 200


def tiny(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    _write_weights(json.loads(gzip.decompress((DATA / "shapes.json.gz").read_bytes()))[name], folder, 2)
    if name == "cosyvoice3":
        shutil.copytree(DATA / name, folder, dirs_exist_ok=True)
    elif name == "chatterbox":
        _write_graphemes(folder)
    else:
        _write_byte_pairs(folder)
    return folder


def full_size(name, folder, described):
    write_real_settings(name, folder, described)
    _write_weights(real_shapes(name, described), folder, 10)
    return folder


def real_shapes(name, described):
    """Each weights file's tensors and their shapes."""
    source = described / catalog.find(name).repository.name
    if name == "cosyvoice3":
        return {f"{part}.pt": _read(source / f"{part}.tensors.json") for part in ("llm", "flow", "hift")}
    return _read(source / "tensors.json")


def write_real_settings(name, folder, described):
    """All files but the weights."""
    source = described / catalog.find(name).repository.name
    folder.mkdir(parents=True, exist_ok=True)
    if name == "cosyvoice3":
        shutil.copytree(DATA / name, folder, dirs_exist_ok=True)
        shutil.copyfile(described / "tokenizer" / "vocab.json", folder / "CosyVoice-BlankEN" / "vocab.json")
    elif name == "chatterbox":
        _write_cangjie(folder)
    for path in source.rglob("*.*"):
        if not re.search(r"README|files\.json|tensors\.json|prompt\.json|reconstructed", path.name):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            (folder / path.relative_to(source).parent / path.name.removesuffix(".gz")).write_bytes(data)


def write_built_in_voice(files, folder, seconds):
    generator = torch.Generator().manual_seed(1)
    shapes = {name: shape for tensors in files.values() for name, shape in tensors.items()}
    tokens = torch.randint(CHATTERBOX_SOUNDS, (1, 25 * seconds), generator=generator)
    voice = {
        "t3": {
            "speaker_emb": torch.rand(1, shapes["cond_enc.spkr_enc.weight"][1], generator=generator) / 8,
            "cond_prompt_speech_tokens": tokens[:, :150].clone(),
            "emotion_adv": torch.full((1, 1, 1), 0.5),
        },
        "gen": {
            "prompt_token": tokens,
            "prompt_token_len": torch.tensor([tokens.shape[1]]),
            "prompt_feat": torch.randn(1, 50 * seconds, 80, generator=generator) - 5,
            "prompt_feat_len": None,
            "embedding": torch.randn(1, shapes["flow.spk_embed_affine_layer.weight"][1], generator=generator),
        },
    }
    torch.save(voice, folder / "conds.pt")


def _read(path):
    return json.loads(path.read_bytes())


def _write_weights(files, folder, voice_seconds):
    generator = torch.Generator().manual_seed(0)
    for file, shapes in files.items():
        tensors = {name: _random(name, shape, generator) for name, shape in shapes.items()}
        _keep_speaking(tensors)
        if file == "llm.pt":
            tensors["llm.model.lm_head.weight"] = tensors["llm.model.model.embed_tokens.weight"]
        (torch.save if file.endswith(".pt") else save_file)(tensors, folder / file)
    if "ve.safetensors" in files:
        write_built_in_voice(files, folder, voice_seconds)


def _random(name, shape, generator):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if name.endswith("_mel_filters"):
        return torch.rand(shape, generator=generator) / 100
    if name == "tokenizer.window":
        return torch.hann_window(shape[0])
    if name.endswith("inv_freq"):
        return 10000 ** -(torch.arange(shape[0]) / shape[0])
    if name.endswith("classifier.bias"):
        return torch.full(shape, 120.0)  # the pitch, in Hz
    if name.endswith("original0"):
        return torch.full(shape, 0.1 if "conv_post" in name else 0.6)
    if len(shape) == 1:
        middle = 0 if re.search("bias|running_mean", name) else 1
        return middle + 0.2 * (torch.rand(shape, generator=generator) - 0.5)
    is_table = re.search(r"(emb|embedding|embed_tokens|wpe)\.weight$", name)
    inputs = shape[0] if name.startswith("tfmr.h.") else math.prod(shape[1:])  # GPT-2 stores (in, out)
    bound = math.sqrt(3 / (1 if is_table else inputs))
    return torch.empty(shape).uniform_(-bound, bound, generator=generator)


def _keep_speaking(tensors):
    """Spread the sounds' logits, so that a logit of 0 is never among the likely ones. Every stop gets that."""
    for name, sounds in (("speech_head.weight", CHATTERBOX_SOUNDS), ("llm_decoder.weight", -COSYVOICE_STOPS)):
        if name in tensors:
            tensors[name][:sounds] *= 3
            tensors[name][sounds:] = 0


def _write_byte_pairs(folder):
    vocabulary = [*BYTE_TOKENS, "Ġt", "he", "<|endoftext|>"]
    tags = ("[laugh]", "[sigh]", "[clear throat]")
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(vocabulary)}))
    (folder / "merges.txt").write_text("#version: 0.2\nĠ t\nh e\n", "utf-8")
    (folder / "added_tokens.json").write_text(json.dumps({tag: len(vocabulary) + n for n, tag in enumerate(tags)}))


def _write_graphemes(folder):
    first = ["[STOP]", "[UNK]", "[SPACE]"]
    later = ["[START]", "[laughter]", "[sigh]", *(f"[{code}]" for code in LANGUAGE_CODES.split())]
    later += [f"[cj_{key}]" for key in f"{string.ascii_lowercase}{string.digits}."]
    letters = [chr(point) for point in range(33, 33 + 255 - len(first))]
    vocabulary = {token: n for n, token in enumerate([*first, *letters, *later])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([*first, *later])
    tokenizer.save(str(folder / GRAPHEMES))
    _write_cangjie(folder)


def _write_cangjie(folder):
    (folder / "Cangjie5_TC.json").write_text(json.dumps(["日\ta", "曰\ta", "你\tonf", "好\tvnd"]))
