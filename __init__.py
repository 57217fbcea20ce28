"""ComfyUI's entry point. It loads this folder under a name made from its path, so every import is relative."""

from .nodes import NODE_CLASS_MAPPINGS, NODE_DISPLAY_NAME_MAPPINGS
from .utils.folders import register_models_folder

WEB_DIRECTORY = "./web"

register_models_folder()

__all__ = ["NODE_CLASS_MAPPINGS", "NODE_DISPLAY_NAME_MAPPINGS", "WEB_DIRECTORY"]
