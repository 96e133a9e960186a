from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.fixture(scope="module")
def notebook_directory(tmp_path_factory):
    """The notebooks share their store, as they do for a user."""
    return tmp_path_factory.mktemp("notebooks")


def test_notebooks_have_no_stored_outputs():
    assert len(NOTEBOOKS) == 4
    for path in NOTEBOOKS:
        cells = nbformat.read(path, 4).cells
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_draws_plots(path, notebook_directory, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(notebook_directory / "ipython"))
    notebook = nbformat.read(path, 4)
    NotebookClient(
        notebook, timeout=600, resources={"metadata": {"path": notebook_directory}}
    ).execute()
    outputs = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    figures = [
        data for data in outputs if data.get("text/plain", "").startswith(("<Figure", "<Plot"))
    ]
    assert figures
    assert all("image/png" in data for data in figures)
