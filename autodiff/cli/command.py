"""The `autodiff` command: an expression's table, its gradient by both modes, and the cost."""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import autodiff as ad
from autodiff.calculus.linearisation import as_node
from autodiff.cli.expression import NAME, ExpressionError, evaluate, normalise
from autodiff.core.backstage.printing import for_stdout
from autodiff.output.notation import columns, printable

COST_FIELDS = ("n", "n_f", "c", "reverse", "reverse_bound", "forward", "forward_bound", "holds")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ExpressionError(message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _Parser(
        prog="autodiff",
        usage="autodiff EXPRESSION [NAME=VALUE ...] [options]",
        description="Differentiate an expression in both modes, and count what that costs.",
        epilog='example: autodiff "x1*x2 + exp(x1 - x2)" x1=1 x2=1 --svg graph.svg',
        add_help=False,  # Or argparse would take the expression -h*x for an option.
        allow_abbrev=False,
    )
    parser.add_argument("--svg", metavar="FILE", help="draw the graph")
    parser.add_argument("--html", metavar="FILE", help="write a player for the reverse sweep")
    parser.add_argument("--formula", action="store_true", help="write the gradient as a formula")
    parser.add_argument("--json", action="store_true", help="print one JSON object, and no tables")
    parser.add_argument("--help", action="store_true", help="show this text")
    try:
        options, words = parser.parse_known_args(argv)
        if options.help or words == ["-h"]:
            parser.print_help()
        else:
            print(_run([word for word in words if word != "--"], options))
    except (ValueError, ad.DomainError, OSError) as error:
        print(f"autodiff: {printable(error, 500)}", file=sys.stderr)
        return 2
    return 0


def _run(words: list[str], options: argparse.Namespace) -> str:
    if not words:
        raise ExpressionError('give an expression and its variables, as in: autodiff "x^2" x=3')
    for word in words[1:]:
        if word.startswith("--"):
            raise ExpressionError(f"unknown option {word}; see autodiff --help")
    variables = _variables(" ".join(words[1:]))
    root = as_node(evaluate(words[0], variables))

    root.backward()
    reverse = {name: leaf.grad for name, leaf in variables.items()}
    table = str(ad.table(root))
    if options.html is not None:
        ad.steps(root).save(options.html)
    if options.svg is not None:
        ad.draw(root).save(options.svg)
    forward = {name: root.forward({leaf: 1.0}).tangent for name, leaf in variables.items()}
    cost = ad.count_ops(root)
    formulas = {}
    if options.formula:
        formulas = {name: str(_derivative(words[0], variables, name)) for name in variables}

    if options.json:
        counts = {field: getattr(cost, field) for field in COST_FIELDS}
        report = {"value": root.data, "gradient": reverse, "forward": forward, "cost": counts}
        return json.dumps(report | ({"formula": formulas} if options.formula else {}))
    rows = [
        [printable(name), f"{reverse[name]:.12g}", f"{forward[name]:.12g}"] for name in variables
    ]
    gradient = ", ".join(row[1] for row in rows)
    return "\n\n".join(
        [
            table,
            f"value = {root.data:.12g}\ngradient = ({gradient})",
            columns([["variable", "reverse mode", "forward mode"], *rows]),
            *(for_stdout(f"derivative in {name}:\n{text}") for name, text in formulas.items()),
            str(cost),
        ]
    )


def _derivative(expression: str, variables: dict[str, ad.Value], name: str) -> ad.Formula:
    def f(x: ad.Value) -> Any:
        return evaluate(expression, variables | {name: x})

    return ad.formula(ad.grad(f), variables[name])


def _variables(text: str) -> dict[str, ad.Value]:
    """Leaves from text such as `x=1 y = -pi/2`."""
    stray, *parts = re.split(rf"(?:^|(?<=[\s,;]))({NAME})\s*=", normalise(text))
    if stray.strip():
        raise ExpressionError(
            f"expected NAME=VALUE, not {printable(stray.strip())!r}; "
            "if that belongs to the expression, put the whole expression in quotes"
        )
    variables = {}
    for name, spelled in zip(parts[::2], parts[1::2], strict=True):
        spelled = spelled.strip().rstrip(",;")
        if name in variables:
            raise ExpressionError(f"{printable(name)} is given two values")
        try:
            variables[name] = ad.Value(evaluate(spelled, {}), label=name)
        except ExpressionError as error:
            reason = "it is not a number" if "has no value" in str(error) else error
            raise ExpressionError(f"in {printable(f'{name}={spelled}')}, {reason}") from None
    return variables
