"""The process that `mock_card.call` starts, in ComfyUI's Python."""

import importlib
import importlib.util
import json
import os
import site
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def import_file(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def start_comfyui(order):
    """Does what ComfyUI's main.py does for memory management, and loads the pack."""
    sys.path.insert(0, order["comfy_folder"])
    importlib.import_module("comfy.cli_args").args.base_directory = order["comfy_base"]
    if order["dynamic_vram"]:
        start_dynamic_vram()
    importlib.import_module("comfy.model_management")
    # The real module would import every built-in node. Status lines go nowhere without a server.
    sys.modules["server"] = type(sys)("server")
    sys.modules["server"].PromptServer = None
    import_file("pack", ROOT / "__init__.py")
    if order["models"]:
        key = sys.modules["pack.mosstts.core.storage"].FOLDER_NAME
        importlib.import_module("folder_paths").add_model_folder_path(key, order["models"], is_default=True)


def start_dynamic_vram():
    control = importlib.import_module("comfy_aimdo.control")
    control.init()
    patchers = importlib.import_module("comfy.model_patcher")
    assert control.init_devices([(0, 0)]), "Dynamic VRAM did not start"
    patchers.CoreModelPatcher = patchers.ModelPatcherDynamic
    importlib.import_module("comfy.memory_management").aimdo_enabled = True


def main():
    order = json.loads(sys.argv[1])
    sys.path[0] = str(ROOT / "tests")
    sys.path.append(str(ROOT))
    # Last, so that they only add what a test file imports and ComfyUI lacks, such as pytest.
    site.addsitedir(order["test_packages"])
    if order["models"]:
        os.environ["MOSSTTS_MODELS_DIR"] = order["models"]
    if order["comfy_folder"]:
        start_comfyui(order)
    function = getattr(import_file("on_card", order["file"]), order["function"])
    result = function(*order["arguments"])
    Path(order["result"]).write_text(json.dumps(result))


main()
