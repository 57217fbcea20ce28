"""Lists the nodes for ComfyUI, and gives each what all of them need on the canvas."""

from typing import Any

from ..mosstts.core.errors import MossError
from ..utils import canvas

NODE_CLASS_MAPPINGS: dict[str, type] = {}
NODE_DISPLAY_NAME_MAPPINGS: dict[str, str] = {}


def register(node: Any, title: str, search_aliases: list[str]) -> None:
    """Lists a node class under its own name. `search_aliases` are further words by which the search box finds it."""
    NODE_CLASS_MAPPINGS[node.__name__] = node
    NODE_DISPLAY_NAME_MAPPINGS[node.__name__] = f"MOSS-TTS {title}"
    node.SEARCH_ALIASES = search_aliases
    # With this, ComfyUI sends a node's report to the browser even when the node's result comes from the cache.
    node.HAS_INTERMEDIATE_OUTPUT = True
    _report_error_fields(node)


def _report_error_fields(node: Any) -> None:
    """Has ComfyUI call the node through a method that tells the browser which inputs an error names."""
    function = getattr(node, node.FUNCTION)

    def execute(self: Any, **inputs: Any) -> Any:
        try:
            return function(self, **inputs)
        except MossError as error:
            canvas.send_error_fields(error)
            raise

    node.execute = execute
    node.FUNCTION = "execute"
