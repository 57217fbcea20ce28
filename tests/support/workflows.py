"""Turns a saved workflow into an API graph, matching saved values to widgets by position as the frontend does."""

WIDGET_TYPES = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO", "COMFY_DYNAMICCOMBO_V3")


def to_api_graph(workflow, node_info):
    sources = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
    graph = {}
    for node in workflow["nodes"]:
        if node["type"] in ("Note", "MarkdownNote"):
            continue
        widgets = dict(zip(_widget_names(node_info[node["type"]]), node.get("widgets_values") or [], strict=False))
        widgets.pop(None, None)
        links = {socket["name"]: sources[socket["link"]] for socket in node["inputs"] if socket["link"] is not None}
        graph[str(node["id"])] = {"class_type": node["type"], "inputs": {**widgets, **links}}
    return graph


def _widget_names(info):
    for group in ("required", "optional"):
        for name in info["input_order"].get(group, []):
            kind, *options = info["input"][group][name]
            is_socket = options and options[0].get("forceInput")
            if (isinstance(kind, list) or kind in WIDGET_TYPES) and not is_socket:
                yield name
            if name == "seed":
                yield None  # its "control after generate"
