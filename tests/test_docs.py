"""The manual's examples run, and its links resolve."""

import doctest
import os
import pkgutil
import re
from importlib import import_module
from pathlib import Path
from unittest import mock
from urllib.parse import unquote, urlsplit

import matplotlib.pyplot as plt
import nbformat
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# An editable install hides the two halves from a walk of the package.
ROOTS = ["concordant", "concordant.models", "concordant.combiners"]
MODULES = sorted(
    {
        x.name
        for root in ROOTS
        for x in pkgutil.walk_packages(import_module(root).__path__, f"{root}.")
    }
    | set(ROOTS)
)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    if page.suffix == ".ipynb":
        cells = nbformat.read(page, as_version=4).cells
        return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    return page.read_text(encoding="utf-8")


def examples(page):
    """The page's Python blocks, padded so that a traceback shows the page's own lines."""
    text = read(page)
    blocks = [block for block in FENCED.finditer(text) if block[1] == "python"]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def file_name(page):
    return page.name


# pytest's --doctest-modules would import the folders by their bare names.
@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [name for name in MODULES if ">>>" in read(Path(import_module(name).__file__))],
)
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(import_module(name), verbose=False)
    assert attempted
    assert not failed


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=file_name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    with mock.patch.dict(os.environ):
        for source in examples(page):
            exec(compile(source, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=file_name)
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", FENCED.sub("", read(page)))
    broken = []
    for link in map(urlsplit, re.findall(r"\]\(([^)\s]+)", text)):
        if link.scheme:
            continue
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (
            link.fragment
            and target.suffix == ".md"
            and unquote(link.fragment) not in anchors(target)
        ):
            broken.append(link.geturl())
    assert broken == []
