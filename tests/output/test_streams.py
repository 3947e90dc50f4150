"""Printing and drawing work whatever the standard streams are."""

import contextlib
import io
import subprocess
import sys
from pathlib import Path

import pytest

import autodiff as ad
from autodiff.cli import main

ENCODINGS = ["cp1252", "cp932", "cp437", "ascii"]


@contextlib.contextmanager
def pipe(encoding):
    """Stands in for standard output. Like a real pipe, it raises on a letter that it lacks."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="\n", write_through=True)
    with contextlib.redirect_stdout(stream):
        yield lambda: stream.buffer.getvalue().decode(encoding)


def printed(thing, encoding):
    with pipe(encoding) as read:
        print(thing)
    return read()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_everything_prints(encoding):
    x, y = ad.Value(1.0, label="θ速é🙂"), ad.Value(2.0, label="v3")
    root = ad.sum([x * y, x, y, x, y])
    reverse, forward = ad.steps(root), ad.steps(root, {x: 1.0})
    check = ad.gradcheck(lambda θ: θ * θ, 1.0)
    for thing in (reverse, reverse[0], forward, forward[:], ad.table(root, max_rows=2)):
        assert "v4" in printed(thing, encoding)
    assert "Both bounds hold" in printed(ad.count_ops(root), encoding)
    assert "Passed" in printed(check, encoding)


@pytest.mark.parametrize(
    ("encoding", "rule"),
    [("utf-8", "× ∂v2/∂x"), ("cp932", "× ∂v2/∂x"), ("cp1252", "× dv2/dx"), ("ascii", "* dv2/dx")],
)
def test_only_the_signs_that_are_lacking_are_replaced(encoding, rule):
    assert rule in printed(ad.steps(ad.Value(3.0, label="x").exp())[0], encoding)


def test_a_table_stays_aligned_when_a_label_is_spelled_out():
    headings, _, row = printed(ad.table(ad.Value(1.0, label="θ")), "cp1252").splitlines()
    assert row.startswith(r"\u03b8") and row.index("input") == headings.index("expression")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_command_prints(encoding):
    with pipe(encoding) as read:
        assert main(["θ*速", "θ=2", "速=3"]) == main(["--help"]) == 0
    assert "gradient = (3, 2)" in read()


def test_the_players_page_does_not_depend_on_the_terminal():
    root = ad.Value(1.0, label="θ").exp()
    with pipe("ascii"):
        page = ad.steps(root).html
    assert page == ad.steps(root).html


def test_drawing_and_printing_need_no_streams(tmp_path):
    program = """
import sys
assert sys.stdout is None and sys.stderr is None
import autodiff as ad
root = ad.Value(1.0).exp()
str(ad.table(root))
ad.draw(root).save(sys.argv[1])
"""
    if sys.platform == "win32":
        python, flags = [Path(sys.executable).with_name("pythonw.exe")], subprocess.DETACHED_PROCESS
    else:
        python, flags = ["sh", "-c", 'exec "$@" >&- 2>&-', "sh", sys.executable], 0
    command = [*python, "-c", program, tmp_path / "graph.svg"]
    subprocess.run(command, check=True, creationflags=flags)
    assert "exp(v1)" in (tmp_path / "graph.svg").read_text(encoding="utf-8")


def test_drawing_works_with_stderr_set_to_none(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert "exp(v1)" in ad.draw(ad.Value(1.0).exp()).svg


def test_a_value_with_a_greek_label_prints_on_a_pipe_that_lacks_it(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    print(ad.Value(1.0, label="θ"), flush=True)
    assert b"label='\\u03b8'" in pipe.buffer.getvalue()
