"""Imports go one way, and the reference names everything public."""

import ast
import inspect
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import streamoom as so

ROOT = Path(__file__).parents[1]
# A module may import its own package, and what is on an earlier line.
LAYERS = [
    "_native _storage",
    "_core",
    "context logs",
    "oom snls",
    "predictors",
    "anomaly classifier features metrics",
    "compiling plot testing",
    "cli spark",
    "__main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.glob("streamoom/**/*.py"))
    if path != ROOT / "streamoom/__init__.py"
}


def imports(module):
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "the kernels' cache follows absolute imports only"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield from [name for name in (inner, node.module) if name in FILES][:1]
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)


def test_no_module_imports_from_its_own_layer_or_above():
    pairs = {
        (module.split(".")[1], used.split(".")[1]) for module in FILES for used in imports(module)
    }
    assert len(pairs) > 30
    assert [(a, b) for a, b in pairs if a != b and LEVELS[a] <= LEVELS[b]] == []


def test_there_is_no_cycle_within_a_package():
    order = TopologicalSorter({module: set(imports(module)) for module in FILES}).static_order()
    assert set(order) == set(FILES)


@pytest.mark.parametrize("name", so.__all__)
def test_the_reference_has_every_public_name_and_member(name):
    reference, public = (ROOT / "docs/reference.md").read_text(encoding="utf-8"), getattr(so, name)
    own = [kind for kind in getattr(public, "__mro__", ()) if "streamoom" in kind.__module__]
    members = {member for kind in own for member in vars(kind) if not member.startswith("_")}
    assert [each for each in (name, *members) if f"`{each}" not in reference] == []


@pytest.mark.parametrize("name", [name for name in so.__all__ if name != "metrics"])
def test_help_describes_every_public_member_and_parameter(name):
    public = getattr(so, name)
    own = [kind for kind in getattr(public, "__mro__", ()) if "streamoom" in kind.__module__]
    members = {member for kind in own for member in vars(kind) if not member.startswith("_")}
    described = [member for member in members if inspect.getdoc(getattr(public, member))]
    assert (bool(public.__doc__), set(described)) == (True, members)
    if own and not issubclass(public, Exception):
        parameters = inspect.signature(public).parameters
        assert set(parameters) <= set(re.findall(r"\w+", public.__doc__))
