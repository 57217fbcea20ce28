"""Run by ComfyUI's Python in its folder: its real memory manager, with `meta` standing in for a card.

Prints which of two parts are on the card after each event.
"""

import importlib
import importlib.util
import json
import sys
from pathlib import Path

import torch

root = Path(sys.argv[1])
sys.path[0] = str(Path.cwd())
importlib.import_module("comfy.cli_args").args.cpu = True
management = importlib.import_module("comfy.model_management")
spec = importlib.util.spec_from_file_location("pack", root / "__init__.py")
sys.modules["pack"] = pack = importlib.util.module_from_spec(spec)
spec.loader.exec_module(pack)

card, memory = torch.device("meta"), importlib.import_module("pack.utils.memory").ComfyMemory()
importlib.import_module("pack.mosstts.runtime.lazy_module").SPARE_RAM_BYTES = 1 << 60  # meta tensors cannot be parked
management.get_free_memory = lambda device=None, torch_free_too=False: (free, 0) if torch_free_too else free
free = 1 << 40
engine = pack.mosstts.load("demo", device=card, memory=memory)
parts, seen = (engine.main_module, engine.codec.decoder), []

for part in (*parts, parts[0]):
    memory.make_room(part, 0)
    part.load(lambda progress: None)
    seen.append([part.resident for part in parts])

# Another model lacks a single byte.
free = 0
management.free_memory(1, card)
seen.append([part.resident for part in parts])
print(json.dumps(seen))
