"""A formula's text evaluates to its graph's value, and a derivative's is SymPy's."""

import ast
import json
import random

import pytest
import sympy
from matplotlib.mathtext import MathTextParser

import autodiff as ad
from autodiff import Value
from autodiff.cli import main
from autodiff.core.catalogue import FUNCTIONS


def evaluate(formula, functions=None, **variables):
    *lines, last = str(formula).splitlines()
    names = (functions or FUNCTIONS | {"norm": ad.norm}) | variables
    exec("\n".join(lines), names)
    return eval(last, names)


def random_text(rng, depth):
    if depth == 0:
        return rng.choice(["x", "y", "x", "y", "2", "1", "(-3)", "0.5"])
    a, b = random_text(rng, depth - 1), random_text(rng, rng.randrange(depth))
    forms = [f"({a} {symbol} {b})" for symbol in ("+", "-", "*", "/", "%", "//")]
    return rng.choice([*forms, f"(-{a})", f"sin({a})", f"(abs({a}) ** -{b})", f"max([{a}, {b}])"])


def random_graphs():
    for seed in range(400):
        names = FUNCTIONS | {"max": ad.max, "x": Value(0.731, "x"), "y": Value(-1.377, "y")}
        try:
            root = eval(random_text(random.Random(seed), 4), names)
        except (ad.DomainError, ArithmeticError):
            continue
        if isinstance(root, Value):
            yield root


def test_the_text_evaluates_to_the_value_and_needs_every_bracket():
    for root in random_graphs():
        formula = ad.formula(root)
        assert evaluate(formula, x=0.731, y=-1.377) == pytest.approx(root.data, rel=1e-9, abs=1e-12)
        text = formula.text
        needless = text.count("** -")  # Python's own writer brackets such an exponent.
        assert text.count("(") == ast.unparse(ast.parse(text)).count("(") - needless, text


@pytest.mark.parametrize(
    "text", ["exp(sin(x)) / (1 + x * x)", "x**x * tanh(x)", "log(cosh(x)) - sqrt(x) * atan(1 / x)"]
)
def test_derivatives_against_sympy_away_from_where_they_were_recorded(text):
    x, f = sympy.Symbol("x"), eval(f"lambda x: {text}", dict(FUNCTIONS))
    for order in (1, 2, 3):
        f = ad.grad(f)
        ours = evaluate(ad.formula(f, 1.0), vars(sympy), x=x)
        theirs = sympy.diff(sympy.sympify(text), x, order)
        assert float(ours.subs(x, 2.3)) == pytest.approx(float(theirs.subs(x, 2.3)), rel=1e-10)


def test_names_lists_and_simple_forms():
    assert str(ad.formula(ad.grad(lambda t: t**3 - ad.log(t)), 2)) == "-1 / t + 3 * t ** 2"
    assert str(ad.formula(ad.grad(lambda p: p[0] * p[1] + p[1]), [1, 2])) == "[p[1], 1 + p[0]]"
    assert str(ad.formula(Value(1, "x") * Value(2, "x") * Value(3, "a+b"))) == "x * x_2 * (a+b)"
    assert str(ad.formula(ad.grad(ad.sin), 0)) == "cos(x)"


def test_the_length_is_linear_where_writing_it_out_would_double():
    def logistic(x, rounds):
        for _ in range(rounds):
            x = 2.5 * x * (1 - x)
        return x

    short, long = (ad.formula(logistic(Value(0.3, "t1"), rounds)) for rounds in (200, 2000))
    assert len(str(long)) < 12 * len(str(short))
    assert evaluate(short, t1=0.3) == pytest.approx(logistic(0.3, 200))


def test_latex():
    formula = ad.formula(lambda alpha, w: (alpha / w[1]) ** 2 * ad.exp(-alpha), 1, [2, 3])
    assert formula.latex == r"\left(\frac{\alpha}{w_{1}}\right)^{2} \, e^{-\alpha}"
    hostile = ad.formula(2 * Value(1, r"}$\input{x}%_^<b>")).latex
    assert r"\input" not in hostile and "<b" not in hostile
    assert MathTextParser("path").parse(f"${hostile}$").width > 0


def test_the_command(capsys):
    assert main(["x*y + sin(x)", "x=1", "y=2", "--formula", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["formula"] == {"x": "cos(x) + y", "y": "x"}
