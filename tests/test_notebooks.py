"""Every notebook runs, each cell twice; and each exercise's check tells right from wrong.

An exercise is a code cell tagged "exercise". Its solution is the Python block in the next cell, and
a typical wrong answer is in `data/wrong_answers`, in the same order, after a `# %%` line.
"""

import importlib
import math
import os
import re
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell

import autodiff as ad

FOLDER = Path(__file__).parent.parent / "notebooks"
WRONG_ANSWERS = Path(__file__).parent / "data" / "wrong_answers"
NOISE = np.random.default_rng(0)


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


def with_the_whole_hessian(f, x, v):
    return ad.hessian(f)(x) @ v


def with_noise(tokens):
    return tokens + NOISE.normal(size=tokens.shape)


def with_every_state(w, states):
    return math.prod(w * (1 - h**2) for h in states)


def with_a_misspelling(root, x):
    return root.backwards()


@pytest.mark.parametrize(
    ("module", "name", "answer", "words"),
    [
        ("graphs", "check_idle_edges", [["x", "p"], ["x", "d"], ["d", "r"]], "Right"),
        ("graphs", "check_slope", with_a_misspelling, "return root.backwards()"),
        ("duals", "check_hessian_times", with_the_whole_hessian, "you form the Hessian"),
        ("sharing", "check_positions", with_noise, "another result each time"),
        ("sequences", "check_through_time", with_every_state, "a slope of tanh for h0"),
    ],
)
def test_other_natural_answers(module, name, answer, words, monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setitem(globals(), "__name__", "__main__")  # As in a notebook
    getattr(importlib.import_module(f"checks.{module}"), name)(answer)
    assert words in capsys.readouterr().out
