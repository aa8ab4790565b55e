import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "own_data.ipynb"
SMALL = """
from convcp.training import layerwise

COUNT, SETTINGS = 200, {"n_filters": 64, "iterations": 2}
layerwise.SAMPLE_PATCHES, layerwise.PATCHES = 2000, 512
"""


def accuracies(notebook):
    printed = [out.get("text", "") for cell in notebook.cells for out in cell.get("outputs", [])]
    return [float(value) for value in re.findall(r"accuracy (\S+)", "".join(printed))]


def test_it_is_stored_with_outputs_and_runs_at_a_small_size(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert len(accuracies(notebook)) == 5
    (parameters,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    parameters.source = SMALL
    NotebookClient(notebook).execute(cwd=tmp_path)
    pictures, series, video, on_pixels, on_features = accuracies(notebook)
    assert min(pictures, series, video) > 0.8
    assert on_features > on_pixels
