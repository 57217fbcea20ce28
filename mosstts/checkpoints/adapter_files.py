"""Recognises the folders of LoRA adapters. It imports no torch, because a node's menu lists them."""

import os
from collections.abc import Iterable
from pathlib import Path

CONFIG_NAME = "adapter_config.json"
WEIGHTS_NAMES = ("adapter_model.safetensors", "adapter_model.bin")
MAX_DEPTH = 4  # of the search. It also ends a circle of links


def has_adapter(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (CONFIG_NAME, *WEIGHTS_NAMES))


def find_adapters(roots: Iterable[Path]) -> dict[str, Path]:
    """The adapters' folders by their paths under a root. An earlier root wins a name, and a folder is listed once."""
    found: dict[str, Path] = {}
    for root in roots:
        for parent, subfolders, files in os.walk(root, followlinks=True):
            folder = Path(parent)
            inside = folder.relative_to(root)
            subfolders[:] = [name for name in subfolders if len(inside.parts) < MAX_DEPTH and not name.startswith(".")]
            if CONFIG_NAME in files and folder not in found.values():
                found.setdefault(inside.as_posix() if inside.parts else root.name, folder)
    return dict(sorted(found.items(), key=lambda item: item[0].casefold()))
