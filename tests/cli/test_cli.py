import contextlib
import io
import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodiff.cli import main
from autodiff.cli.expression import evaluate
from autodiff.core import catalogue


def run(*argv):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(argv)
    return status, out.getvalue(), err.getvalue()


def test_the_worked_example_from_a_shell(tmp_path):
    command = ["x1*x2 + exp(x1 - x2)", "x1=1", "x2=1", "--svg", tmp_path / "graph.svg"]
    result = subprocess.run([sys.executable, "-m", "autodiff", *command], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"gradient = (2, 0)" in result.stdout and b"18 operations" in result.stdout
    assert "exp(v4)" in (tmp_path / "graph.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("argv", "value", "gradient"),
    [
        (["2*x^2+1", "x=3"], 19, {"x": 12}),
        (["-x^2", "x=3"], -9, {"x": -6}),
        (["-h*x", "h=2", "x=3"], -6, {"h": -3, "x": -2}),
        (["2^3^x", "x=0"], 2, {"x": 2 * math.log(2) * math.log(3)}),
        (["ln(e) + cos(pi*x)", "x=0"], 2, {"x": 0}),
        (["3 × θ − θ²", "θ=−1"], -4, {"θ": 5}),
        (["（ｘ＋１）＊２", "ｘ＝１．５"], 5, {"x": 2}),
        (["速度*時間", "速度=2", "時間=3"], 6, {"速度": 3, "時間": 2}),
        (["x", "x=-1e-3"], -0.001, {"x": 1}),
        (["x₁⁻¹", "x1", "=", "1/2"], 2, {"x1": -4}),
        (["lambda*e", "lambda=007,", "e=2"], 14, {"lambda": 2, "e": 7}),
        ([" max(x, 2, 1)\r\n", "x=5", "unused=1"], 5, {"x": 1, "unused": 0}),
        (["xⁿ⁻¹", "x=1", "n=4"], 1, {"x": 3, "n": 0}),
        (["√x + √(x)", "x=4"], 4, {"x": 0.5}),
        (["1+1"], 2, {}),
        (["+".join("x" * 2000), "x=1"], 2000, {"x": 2000}),
    ],
)
def test_expressions_as_people_type_them(argv, value, gradient):
    status, out, err = run(*argv, "--json")
    assert (status, err) == (0, "")
    assert json.loads(out)["value"] == pytest.approx(value)
    assert json.loads(out)["gradient"] == pytest.approx(gradient)


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["2x", "x=1"], "2*x"),
        (["e⁻ˣ²", "x=1"], "ambiguous"),
        (["sin²(x)", "x=1"], "sin(x)^2"),
        (["x^2 x=3"], "each value after it"),
        (["x", "x=1", "--svg", "a.jpg"], ".svg"),
        (["2½"], "operator is missing"),
        (["x(x+1)", "x=1"], "x*("),
        (["sin x", "x=1"], "sin(x)"),
        (["x", "x=1,5"], "1.5"),
        (["x", "x=nan"], "not a number"),
        (["x", "x=1", "x=2"], "two values"),
        (["x", "+", "1"], "quotes"),
        (["foo(x)", "x=1"], "unknown function foo"),
        (["log(x, 2)", "x=1"], "takes 1"),
        (["clip(x, 2)", "x=1"], "takes 3"),
        (["x*y", "x=1"], "y has no value"),
        (["9**9**9**9"], "overflows"),
        (["sqrt(x)", "x=0"], "slope"),
        (["__import__('os')"], "cannot read"),
        (["(x", "x=1"], "never closed"),
        (["x" * 5000], "longer than"),
        (["(" * 500 + "1" + ")" * 500], "nested"),
        (["1^" * 1900 + "1"], "nested"),
        (["1+" + "-" * 3000 + "1"], "nested"),
        (["x", "x=1", "--svg", "no/such/folder.svg"], "does not exist"),
        (["x", "x=1", "--png"], "unknown option"),
        ([], "give an expression"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_cause(argv, cause):
    status, out, err = run(*argv)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


PIECES = [*"xy12e.+-*/^(),= ²×", "**", "sin(", "max(", "1e308", "()"]


@settings(max_examples=600, derandomize=True, deadline=None)
@given(
    st.one_of(st.text(), st.lists(st.sampled_from(PIECES), max_size=8).map("".join)),
    st.one_of(st.just("2"), st.just("0"), st.text()),
)
def test_any_text_is_answered_or_refused(expression, value):
    status, out, err = run(expression, "x=-1", f"y={value}")
    assert (status, bool(out), len(err.splitlines())) in [(0, True, 0), (2, False, 1)]


@pytest.mark.parametrize("name", sorted(catalogue.FUNCTIONS.keys() - {"stop_gradient"}))
def test_the_command_knows_every_function_of_the_catalogue(name):
    op = catalogue.FUNCTIONS[name]
    arguments = [2.0 if name in ("acosh", "polygamma") else 0.5] * len(op.rules)
    assert evaluate(f"{name}({str(arguments)[1:-1]})", {}) == op.compute(*arguments)
