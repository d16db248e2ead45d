"""pyproject.toml lists every folder that we ship and every package that we import."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
FOLDERS = {
    "concordant": ROOT / "src" / "concordant",
    "concordant.models": ROOT / "models",
    "concordant.combiners": ROOT / "combiners",
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def canonical(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_the_wheel_has_every_package():
    found = [
        ".".join([package, *marker.parent.relative_to(folder).parts])
        for package, folder in FOLDERS.items()
        for marker in folder.rglob("__init__.py")
    ]
    assert sorted(PROJECT["tool"]["setuptools"]["packages"]) == sorted(found)


def test_every_imported_package_is_declared():
    paths = [path for folder in FOLDERS.values() for path in folder.rglob("*.py")]
    imported = {name.partition(".")[0] for path in paths for name in imported_names(path)}
    foreign = imported - {"concordant", *sys.stdlib_module_names}
    declared, homes = (
        set(map(canonical, PROJECT["project"]["dependencies"])),
        packages_distributions(),
    )
    assert "numpy" in foreign
    assert {name for name in foreign if declared.isdisjoint(map(canonical, homes[name]))} == set()
