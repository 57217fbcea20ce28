"""ComfyUI's entry point. It loads this folder under a name made from its path, so every import is relative."""

from .nodes import NODE_CLASS_MAPPINGS, NODE_DISPLAY_NAME_MAPPINGS
from .utils.chapter_route import register_chapter_route
from .utils.folders import register_models_folder
from .utils.take_routes import register_take_routes

WEB_DIRECTORY = "./web"

register_models_folder()
register_take_routes()
register_chapter_route()

__all__ = ["NODE_CLASS_MAPPINGS", "NODE_DISPLAY_NAME_MAPPINGS", "WEB_DIRECTORY"]
