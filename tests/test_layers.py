"""Imports point one way. Those inside functions and under TYPE_CHECKING count too."""

import ast
import graphlib
from pathlib import Path

import pytest

import autodiff

ROOT = Path(__file__).parent.parent

# Lowest first. A part of autodiff may import itself, and the parts of lower layers.
LAYERS = [
    ["errors"],
    ["arrays"],
    ["core"],
    ["functions", "output"],
    ["calculus"],
    ["compiler", "pictures"],
    ["pickling"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for package in ("autodiff", "nn")
    for path in sorted((ROOT / package).rglob("*.py"))
}


def imports(tree):
    """The modules of ours that some code imports."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are written in full"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                found.add(whole if whole in SOURCES else node.module)
    return {name for name in found if name.split(".")[0] in ("autodiff", "nn")}


def circles(sources):
    try:
        graphlib.TopologicalSorter({name: imports(sources[name]) for name in sources}).prepare()
    except graphlib.CycleError as error:
        yield " <- ".join(error.args[1])


def may_import(importer, imported):
    package, part, *_ = *importer.split("."), "__init__"
    other_package, other_part, *_ = *imported.split("."), "__init__"
    if package == "nn":
        return other_package == "nn" or imported == "autodiff"
    return other_package == "autodiff" and (part == other_part or HEIGHT[part] > HEIGHT[other_part])


def wrong_arrows(sources):
    for name, tree in sources.items():
        yield from (f"{name} -> {other}" for other in imports(tree) if not may_import(name, other))


def private_names_in_nn(sources):
    for name in (name for name in sources if name.split(".")[0] == "nn"):
        used = set()
        for node in ast.walk(sources[name]):
            if isinstance(node, ast.ImportFrom) and node.module == "autodiff":
                used.update(alias.name for alias in node.names)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("ad", "autodiff"):
                used.add(node.attr)
        yield from (f"{name}: {private}" for private in used - set(autodiff.__all__))


def slots_outside_the_core(sources):
    for name in (name for name in sources if not name.startswith("autodiff.core")):
        for node in ast.walk(sources[name]):
            if isinstance(node, ast.Attribute) and node.attr in ("_x", "_y", "_dx", "_dy"):
                yield f"{name}, line {node.lineno}: {node.attr}"


@pytest.mark.parametrize(
    "faults", [circles, wrong_arrows, private_names_in_nn, slots_outside_the_core]
)
def test_the_source_keeps_the_rule(faults):
    assert list(faults(SOURCES)) == []


@pytest.mark.parametrize(
    ("faults", "module", "code"),
    [
        (circles, "autodiff.core.sweeps", "if TYPE_CHECKING: from autodiff.core import value"),
        (wrong_arrows, "autodiff.core.value", "def f(): import autodiff.pictures.draw"),
        (wrong_arrows, "autodiff.compiler.tape", "from autodiff.pictures import draw"),
        (wrong_arrows, "autodiff.cli.command", "import nn"),
        (wrong_arrows, "nn.module", "from autodiff.core.value import Value"),
        (private_names_in_nn, "nn.module", "ad.catalogue.mul"),
        (private_names_in_nn, "nn.module", "from autodiff import catalogue"),
        (slots_outside_the_core, "autodiff.pictures.draw", "node._dx"),
    ],
)
def test_a_breach_is_found(faults, module, code):
    sources = dict.fromkeys(SOURCES, ast.parse(""))
    sources["autodiff.core.value"] = ast.parse("import autodiff.core.sweeps")
    (fault,) = faults(sources | {module: ast.parse(code)})
    assert module in fault
