"""Every notebook runs, each cell twice; and each exercise's check tells right from wrong.

An exercise is a code cell tagged "exercise". Its solution is the Python block in the next cell, and
a typical wrong answer is in `data/wrong_answers`, in the same order, after a `# %%` line.
"""

import os
import re
from pathlib import Path

import nbclient
import nbformat
import pytest
from nbformat.v4 import new_code_cell

FOLDER = Path(__file__).parent.parent / "notebooks"
WRONG_ANSWERS = Path(__file__).parent / "data" / "wrong_answers"


def printed(cell, stream="stdout"):
    return "".join(output.text for output in cell.outputs if output.get("name") == stream)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    cells = notebook.cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code), "commit it with its outputs"
    places = [i for i, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", ())]
    wrong_answers = (WRONG_ANSWERS / f"{path.stem[:2]}.txt").read_text("utf-8").split("# %%\n")[1:]
    assert len(places) >= 2

    notebook.cells = [new_code_cell(cell.source) for cell in code for _ in range(2)]
    verdicts = []
    for i, wrong in zip(places, wrong_answers, strict=True):
        (solution,) = re.findall(r"```python\n(.*?)```", cells[i + 1].source, re.S)
        for source, verdict in (cells[i].source, "To do"), (solution, "Right"), (wrong, "Not yet"):
            verdicts.append((new_code_cell(source), verdict))
            # Nothing that other cells left behind may help it.
            notebook.cells += [new_code_cell("%reset -f"), verdicts[-1][0]]

    monkeypatch.setenv("PYTHONPATH", f"{FOLDER}{os.pathsep}{FOLDER.parent}")
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    assert not "".join(printed(cell, "stderr") for cell in notebook.cells)
    for cell, verdict in verdicts:
        assert re.findall("^(To do|Right|Not yet)", printed(cell), re.M) == [verdict], cell.source
        assert "trying your answer" not in printed(cell), "a typical slip deserves its own words"
