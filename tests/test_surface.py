"""What saved workflows, scripts and commands depend on, and the shape of the code."""

import ast
import inspect
import json
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass

import pytest
from support.cases import pack
from support.paths import ROOT

import mosstts
from mosstts import cli
from mosstts.rendering.options import Options

PINNED = ROOT / "tests" / "data" / "surface.json"
# From the bottom up. A package may import only those on the lines before its own.
LAYERS = [
    {"core"},
    {"text", "audio"},
    {"checkpoints"},
    {"kernels"},
    {"layers"},
    {"runtime"},
    {"decode"},
    {"engine"},
    {"voices", "listening", "documents"},
    {"models", "rendering"},
    {"tuning", "server"},
    {"__init__"},
    {"cli"},
    {"run", "__main__", "utils"},
    {"nodes"},
]
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}


def surface():
    """Lists whose order matters, to which a later release may only append; and sets, which may only grow."""
    ordered, unordered = (
        {},
        {"python": sorted(mosstts.__all__), "render options": [field.name for field in fields(Options)]},
    )
    for name, node in pack().NODE_CLASS_MAPPINGS.items():
        declared = node.INPUT_TYPES()
        ordered[f"{name} outputs"] = [
            f"{n} {kind}" for n, kind in zip(node.RETURN_NAMES, node.RETURN_TYPES, strict=True)
        ]
        for group in ("required", "optional"):
            inputs = declared.get(group, {})
            ordered[f"{name} {group}"] = [
                f"{n} {'COMBO' if isinstance(k, list) else k}" for n, (k, _) in inputs.items()
            ]
            menus = {n: kind for n, (kind, _) in inputs.items() if isinstance(kind, list) and n not in ("file", "name")}
            unordered |= {f"{name} {n}": menu for n, menu in menus.items()}
    for name, command in cli.parser()._subparsers._group_actions[0].choices.items():
        unordered[f"mosstts {name}"] = [flag for action in command._actions for flag in action.option_strings]
        ordered[f"mosstts {name}"] = [action.dest for action in command._actions if not action.option_strings]
    for name in mosstts.__all__:
        if inspect.isfunction(item := getattr(mosstts, name)) or is_dataclass(item):
            parameters = inspect.signature(item).parameters.values()
            ordered[name] = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
            unordered[name] = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
    return {"ordered": ordered, "unordered": unordered}


def test_the_public_surface_only_grows_and_is_pinned():
    pinned, current = json.loads(PINNED.read_text("utf-8")), surface()
    for name, items in pinned["ordered"].items():
        assert current["ordered"][name][: None if name.endswith("required") else len(items)] == items, f"{name} broke"
    for name, items in pinned["unordered"].items():
        assert set(current["unordered"][name]) >= set(items), f"{name} broke"
    assert current == pinned, f"Nothing broke. Add what is new to {PINNED.name}."


def imported_modules(path):
    package = list(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((False, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            yield from (
                (bool(node.level), [*base, *filter(None, (node.module or "").split(".")), a.name]) for a in node.names
            )


def package_of(parts):
    if parts[0] != "mosstts":
        return parts[0]
    return parts[1] if len(parts) > 1 and parts[1] in LEVELS else "__init__"


def test_every_module_lives_in_a_package_of_the_layout():
    assert {path.name for path in (ROOT / "mosstts").glob("*.py")} == {"__init__.py", "__main__.py"}
    assert {path.parent.name for path in (ROOT / "mosstts").glob("*/*.py")} <= LEVELS.keys()


def test_imports_point_one_way_and_only_declared_packages_are_imported():
    declared = {name.replace("-", "_") for name in re.findall(r'"([\w-]+)>=', (ROOT / "pyproject.toml").read_text())}
    for path in (path for folder in ("mosstts", "utils", "nodes") for path in (ROOT / folder).rglob("*.py")):
        own = path.relative_to(ROOT).with_suffix("").parts
        allowed = {*sys.stdlib_module_names, *declared, "llvmlite", "flash_attn", "PIL"}
        if own[0] == "utils":
            allowed |= {"aiohttp", "comfy", "comfy_api", "comfy_execution", "folder_paths", "server"}
        for is_ours, parts in imported_modules(path):
            if is_ours:
                importer, imported = package_of(own), package_of(parts)
                assert importer == imported or LEVELS[imported] < LEVELS[importer], f"{path} imports {imported}"
            else:
                assert parts[0] in allowed, f"{'.'.join(own)} imports {parts[0]}"


def test_starting_the_pack_imports_nothing_heavy():
    script = f"""
import importlib.util, sys, torch
before = set(sys.modules)
spec = importlib.util.spec_from_file_location("pack", {str(ROOT / "__init__.py")!r})
sys.modules["pack"] = pack = importlib.util.module_from_spec(spec)
spec.loader.exec_module(pack)
[node.INPUT_TYPES() for node in pack.NODE_CLASS_MAPPINGS.values()]
print(*{{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)"""
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(imported.split()) <= {"pack", "safetensors"}


@pytest.mark.parametrize("name", json.loads((ROOT / "locales/zh/nodeDefs.json").read_text("utf-8")))
def test_each_node_has_help_pages_and_chinese_labels(name):
    labels, nodes = json.loads((ROOT / "locales/zh/nodeDefs.json").read_text("utf-8")), pack().NODE_CLASS_MAPPINGS
    declared = nodes[name].INPUT_TYPES()
    inputs = [*declared["required"], *declared.get("optional", {})]
    assert labels.keys() == nodes.keys() and len(labels[name]["outputs"]) == len(nodes[name].RETURN_TYPES)
    assert all(labels[name]["inputs"][each]["name"] and labels[name]["inputs"][each]["tooltip"] for each in inputs)
    for page in (f"{name}.md", f"{name}/zh.md"):
        assert all(f"`{each}`" in (ROOT / "web" / "docs" / page).read_text("utf-8") for each in inputs)


def test_requirements_leave_comfyuis_packages_alone():
    wanted = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    listed = re.search(r"\ndependencies = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.DOTALL)[1]
    assert {*wanted, "torch>=2.7"} == set(re.findall('"(.+)"', listed))
    # llvmlite has no version, because Numba pins it for the packs that use Numba.
    # resemble-perth is held at the release that depends on nothing.
    assert all(re.fullmatch(r"(?!torch)[\w-]+>=[\d.]+|llvmlite|resemble-perth==1.0.1", line) for line in wanted)
