"""How numbers, nodes and tables are written, in one way everywhere."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autodiff.core import catalogue
from autodiff.core.backstage.printing import for_stdout
from autodiff.core.value import Value

LONGEST_NAME = 40
MOST_TERMS = 4

# Control characters, and others that XML forbids or that would break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def number(x: float) -> str:
    """Four significant digits, so that a small number never shows as 0.

    >>> number(1e-9), number(2.0), number(-0.0), number(123456.7)
    ('1e-9', '2', '0', '1.235e5')
    """
    if math.isnan(x):
        return "undefined"
    if x % 1 == 0 and abs(x) < 1e6:
        return str(int(x))
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{x:.4g}")  # e+05 becomes e5, and e-09 becomes e-9.


def printable(text: object, longest: int = LONGEST_NAME) -> str:
    """A user's text on one line, with control characters spelled out, and cut if very long."""
    line = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text)[: longest + 1])
    return line if len(line) <= longest else line[: longest - 1] + "…"


def namer(nodes: Sequence[Value]) -> Callable[[Value], str]:
    """The function that names each node: by its label, or v1 … vN with the inputs first."""
    places = {node: place for place, node in enumerate(inputs_first(nodes), start=1)}
    labels = {str(node.label) for node in nodes if node.label}

    def name(node: Value) -> str:
        if node.label:
            return printable(node.label)
        automatic = f"v{places[node]}"
        return automatic + "′" if automatic in labels else automatic

    return name


def inputs_first(nodes: Sequence[Value]) -> list[Value]:
    """The textbook's order: the leaves, and then the operations as they ran."""
    return sorted(nodes, key=lambda node: node.op is not None)


def expression(node: Value, name: Callable[[Value], str]) -> str:
    """What a node computes, with its constants in place: `3 * x`."""
    if node.op is None:
        return "input"
    operands, parents = node.operands, set(node.parents)

    def term(x: Any) -> str:
        if isinstance(x, Value):
            if x not in parents:
                return term(x.primal)
            return bracketed(name(x)) if infix else name(x)
        return f"({number(x)})" if x < 0 and infix else number(x)

    kind, symbol = printable(node.op.name), node.op.symbol
    infix = bool(symbol) or node.op is catalogue.dot or node.op is catalogue.sum
    if symbol and len(operands) == 1:
        return symbol + term(operands[0])
    if symbol:
        return f" {symbol} ".join(map(term, operands))
    if node.op is catalogue.dot:
        half = len(operands) // 2

        def product(i: int) -> str:
            x, y = operands[i], operands[half + i]
            return term(x) if not isinstance(y, Value) and y == 1 else f"{term(x)} * {term(y)}"

        return abridged(range(half), product, " + ")
    if node.op is catalogue.pick and len(parents) == 1:
        return f"pick #{term(operands[0])}: {name(*parents)}"
    if node.op is catalogue.sum:
        return abridged(operands, term, " + ")
    return f"{kind}({abridged(operands, term, ', ')})"


def bracketed(name: str) -> str:
    """A name that can stand beside an operator. A label may well be an expression itself.

    >>> [bracketed(name) for name in ("a+b", "2x", "x1", "f(a+b)", "W1[2,3]", "(a+b)")]
    ['(a+b)', '(2x)', 'x1', 'f(a+b)', 'W1[2,3]', '(a+b)']
    """
    outline, removed = name, 1
    while removed:
        outline, removed = re.subn(r"\([^()]*\)|\[[^][]*]", "_", outline)
    is_one_word = all(unicodedata.category(x)[0] in "LMN" or x in "_.′'…" for x in outline)
    return name if is_one_word and not re.match(r"[0-9.]+[^0-9.]", outline) else f"({name})"


def abridged(items: Sequence[Any], write: Callable[[Any], str], joiner: str) -> str:
    """The items joined; of a long list, only the first two and the last."""
    if len(items) <= MOST_TERMS:
        return joiner.join(map(write, items))
    return joiner.join([write(items[0]), write(items[1]), "…", write(items[-1])])


def columns(rows: Iterable[Sequence[object]]) -> str:
    """Rows as aligned text, with a rule under the first."""
    cells = [[for_stdout(str(cell)) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * size for size in widths])
    lines = []
    for row in cells:
        padded = [cell + " " * (size - width(cell)) for cell, size in zip(row, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def width(text: str) -> int:
    """How many columns of a terminal the text fills."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
