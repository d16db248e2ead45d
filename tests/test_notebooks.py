"""Run the notebooks. As a script, this file runs those given, or all, and saves their outputs."""

import re
import runpy
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
MOST_BYTES = 250_000
COMPILING = re.compile(r"concordant is compiling.*\n")

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def execute(path):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
        return client.execute(cwd=folder)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def complaints(notebook):
    return [
        output.get("text") or output.evalue
        for output in outputs(notebook)
        if output.output_type == "error"
        or (output.get("name") == "stderr" and not COMPILING.fullmatch(output.text))
    ]


@pytest.mark.slow
@each_notebook
def test_it_runs_without_an_error_or_a_warning(path):
    assert complaints(execute(path)) == []


@each_notebook
def test_its_saved_outputs_are_whole_clean_and_small(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert complaints(notebook) == []
    assert not any(cell.metadata for cell in notebook.cells)
    assert notebook.metadata.kernelspec.name == "python3"
    assert str(ROOT) not in path.read_text(encoding="utf-8")
    assert path.stat().st_size < MOST_BYTES


@pytest.mark.slow
def test_the_quickstart_ranks_held_out_patients(capsys):
    found = runpy.run_path(str(ROOT / "notebooks" / "quickstart.py"))
    assert found["ranker"].score(found["X_test"], found["y_test"]) > 0.8
    assert "Converged." in capsys.readouterr().out


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        notebook = execute(path)
        nbformat.write(notebook, path)
        print(Path(path).name, *complaints(notebook), sep="\n")
