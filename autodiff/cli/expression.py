"""Expressions as people type them, turned into graphs. Nothing here is ever run as Python."""

import ast
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from autodiff.core import catalogue
from autodiff.core.operation import Operation
from autodiff.functions import many
from autodiff.output.notation import printable

LONGEST = 4000  # Characters
DEEPEST = 100  # Levels of brackets, signs and powers

CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
OPERATORS: dict[type, Operation] = {
    ast.Add: catalogue.add,
    ast.Sub: catalogue.sub,
    ast.Mult: catalogue.mul,
    ast.Div: catalogue.div,
    ast.Pow: catalogue.pow,
    ast.USub: catalogue.neg,
    ast.UAdd: catalogue.pos,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    # Every function of the catalogue that has a derivative, and then other spellings.
    **{name: op for name, op in catalogue.FUNCTIONS.items() if any(op.rules)},
    "ln": catalogue.log,
    "arcsin": catalogue.asin,
    "arccos": catalogue.acos,
    "arctan": catalogue.atan,
    "pow": catalogue.pow,
    "clip": many.clip,
    "norm": lambda *xs: many.norm(xs),
    "min": lambda *xs: many.min(xs),
    "max": lambda *xs: many.max(xs),
    "sum": lambda *xs: many.sum(xs),
    "mean": lambda *xs: many.mean(xs),
    "logsumexp": lambda *xs: many.logsumexp(xs),
}

NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>{NAME})"
    r"|(?P<sign>\*\*|[-+*/^(),])|(?P<other>\S)"
)
_SPELLINGS = str.maketrans(
    dict.fromkeys("−–—‐", "-")
    | dict.fromkeys("×·⋅∙∗・", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | {"、": ",", "√": " sqrt"}
    | dict.fromkeys("\u200b\ufeff\u2060", "")
)
_RAISED = "⁰¹²³⁴-⁹⁺⁻⁽⁾ⁿˣʸᵃᵇᵏᵐᵗⁱ"
_HINTS = {
    "|": "write abs(x) for |x|",
    **dict.fromkeys("[]{}", "use round brackets"),
}
_TOO_DEEP = f"the expression is nested more than {DEEPEST} levels deep"


class ExpressionError(ValueError):
    """The text is no expression that can be evaluated. The message says why, in one line."""


def normalise(text: str) -> str:
    """Plain spellings for full-width characters, superscripts and typographic signs."""
    # NFKC alone would turn x² into x2, and 2½ into 21/2.
    text = re.sub(f"[{_RAISED}]+", _as_exponent, text)
    text = re.sub(r"√\s*([^\W\d]\w*(?![\w(])|[\d.]+)", r"√(\1)", text)
    text = re.sub("[¼-¾⅐-⅞]", r"(\g<0>)", text)
    return unicodedata.normalize("NFKC", text).translate(_SPELLINGS)


def _as_exponent(raised: re.Match[str]) -> str:
    if re.search("[ⁿˣʸᵃᵇᵏᵐᵗⁱ][⁰¹²³⁴-⁹]", raised[0]):
        raise ExpressionError(f"the exponent {printable(raised[0])} is ambiguous: write it with ^")
    return f"^({raised[0]})"


def evaluate(text: str, variables: Mapping[str, Any]) -> Any:
    """The value of an expression, with numbers of any kind for its variables.

    >>> evaluate("2 × x² − ln(e)", {"x": 3.0})
    17.0
    """
    if len(text) > LONGEST:
        raise ExpressionError(f"the expression is longer than {LONGEST} characters")
    tree, words = _parse(normalise(text))

    # Post-order with a stack of our own, as a long sum is a deep tree.
    values: dict[ast.expr, Any] = {}
    stack = [(tree, 0)]
    while stack:
        node, depth = stack[-1]
        if depth > DEEPEST:
            raise ExpressionError(_TOO_DEEP)
        if isinstance(node, ast.Name):
            values[node] = _look_up(words[node.id], variables)
        else:
            function, operands = _call_of(node, words, variables)
            if operands[0] not in values:
                # In a + b + c the first operand is the rest of a chain, which is no nesting.
                first_depth = depth if isinstance(node, ast.BinOp) else depth + 1
                stack += [(operand, depth + 1) for operand in reversed(operands[1:])]
                stack.append((operands[0], first_depth))
                continue
            values[node] = function(*(values[operand] for operand in operands))
        stack.pop()
    return values[tree]


def _parse(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree. Names and numbers become placeholders, so `lambda` and `007` are fine."""
    if "=" in text:
        raise ExpressionError(
            'cannot read "=": give the formula alone, and each value after it, as in "x^2" x=3'
        )
    for match in re.finditer(rf"({NAME})\s*(\^|\*\*)\s*(\w+|\([^()]*\))\s*\(", text):
        if match[1] in FUNCTIONS and match[3] not in FUNCTIONS:
            raise ExpressionError(f"a function's power goes last: write {match[1]}(x)^2")
    words: dict[str, str] = {}
    pieces = []
    previous, depth = "", 0
    for token in _TOKEN.finditer(text):
        word = token[0]
        if token.lastgroup == "other":
            hint = _HINTS.get(word, "the operators are + - * / and ^")
            raise ExpressionError(f"cannot read {word!r}: {hint}")
        _check_neighbours(previous, word)
        if word == "(":
            depth += 1
        elif word == ")":
            depth -= 1
        if depth < 0:
            raise ExpressionError("a ')' has no '(' before it")
        if depth > DEEPEST:
            raise ExpressionError(_TOO_DEEP)
        if token.lastgroup == "sign":
            pieces.append("**" if word == "^" else word)
        else:
            pieces.append(f"w{len(words)}")
            words[pieces[-1]] = word
        previous = word
    if depth:
        raise ExpressionError("a '(' is never closed")
    if not pieces:
        raise ExpressionError("the expression is empty")
    try:
        return ast.parse(" ".join(pieces), mode="eval").body, words
    except SyntaxError:
        raise ExpressionError(f"an operand is missing in {printable(text, 60)!r}") from None
    except (RecursionError, MemoryError):
        raise ExpressionError(_TOO_DEEP) from None


def _check_neighbours(left: str, right: str) -> None:
    left_is_name = re.fullmatch(NAME, left)
    ends_an_operand = re.search(r"[\w.)]$", left)
    begins_an_operand = re.match(r"[\w.]", right) or (right == "(" and not left_is_name)
    if ends_an_operand and begins_an_operand:
        left, right = printable(left), printable(right)
        if left in FUNCTIONS:
            raise ExpressionError(f"a function needs brackets: write {left}({right})")
        raise ExpressionError(f"an operator is missing: to multiply, write {left}*{right}")


def _look_up(word: str, variables: Mapping[str, Any]) -> Any:
    if not re.fullmatch(NAME, word):
        if math.isinf(float(word)):
            raise ExpressionError(f"the number {printable(word)} is too large")
        return float(word)
    if word in variables:
        return variables[word]
    if word in CONSTANTS:
        return CONSTANTS[word]
    if word in FUNCTIONS:
        raise ExpressionError(f"{word} is a function: write {word}(x), or {word}(x)^2")
    raise ExpressionError(
        f"the variable {printable(word)} has no value: add {printable(word)}=1, say"
    )


def _call_of(
    node: ast.expr, words: Mapping[str, str], variables: Mapping[str, Any]
) -> tuple[Callable[..., Any], list[ast.expr]]:
    """The whitelist: what to call for a node of the tree, and on which children."""
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)], [node.left, node.right]
    if isinstance(node, ast.UnaryOp):
        return OPERATORS[type(node.op)], [node.operand]
    if isinstance(node, ast.Tuple) and node.elts:
        raise ExpressionError("a comma only separates a function's arguments: write 1.5, not 1,5")
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)) or node.keywords:
        raise ExpressionError("an operand is missing")
    word = words[node.func.id]
    name = printable(word)
    function = FUNCTIONS.get(word) or FUNCTIONS.get(word.lower())
    if function is None:
        if word in variables or word in CONSTANTS:
            raise ExpressionError(f"{name} is no function: to multiply, write {name}*(…)")
        raise ExpressionError(f"unknown function {name}; there are {', '.join(sorted(FUNCTIONS))}")
    # max, sum and their like take one argument or more.
    wanted = max(len(node.args), 1)
    if isinstance(function, Operation):
        wanted = len(function.rules)
    elif function is many.clip:
        wanted = 3
    if len(node.args) != wanted:
        raise ExpressionError(f"{name} takes {wanted} argument(s), not {len(node.args)}")
    return function, node.args
