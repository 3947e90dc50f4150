"""The expression that a graph computes, as Python text and as LaTeX."""

import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.calculus.linearisation import results_of
from autodiff.calculus.terms import Term, Terms
from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import number_in
from autodiff.core.backstage.node import history, next_index
from autodiff.core.backstage.printing import for_stdout
from autodiff.core.value import Value
from autodiff.functions.composite import expanded
from autodiff.functions.structure import NUMBER, Structure, flatten
from autodiff.output.algebra import Latex, Python, Text
from autodiff.output.notation import namer

# Sizes, in operations and operands
LONGEST_LINE = 40  # A formula no longer than this needs no names.
LONGEST_REPEAT = 3  # In a longer formula, a part above this size is not written twice.
MOST_LINES_TO_TYPESET = 60


@dataclass(frozen=True, repr=False)
class Formula:
    """An expression. A long one has lines before it that give names to its parts.

    Attributes:
        text: Python text, which `str()` gives too.
        latex: The same for LaTeX's mathematics mode. A notebook typesets it.
    """

    text: str
    latex: str

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return for_stdout(self.text)

    def _repr_latex_(self) -> str | None:
        is_short = self.text.count("\n") < MOST_LINES_TO_TYPESET
        return rf"$\displaystyle {self.latex}$" if is_short else None


def formula(f: Value | Callable[..., Any], *args: Any) -> Formula:
    """The expression that a graph computes: `formula(root)`, or `formula(f, *args)`.

    Variables take their labels, or `f`'s parameter names. The expression is that of the graph as
    recorded, so an `if`, a `where` or the slope at a kink is as it was at these numbers.

    >>> import autodiff as ad
    >>> formula(ad.grad(lambda x: ad.exp(ad.sin(x))), 1.0)
    exp(sin(x)) * cos(x)
    """
    seam.look("writes a formula", "call ad.formula outside it")
    if isinstance(f, Value) and not args:
        roots, structure, start = [f], NUMBER, None
    elif callable(f):
        variables, start = _variables(f, args), next_index()
        roots, structure = results_of(f, variables)
    else:
        raise TypeError("formula takes a Value, or a function and its arguments")
    terms, results = _as_terms(list(map(expanded, roots)), start)
    names = _names_of_parts(terms, results)
    *lines, text = _written(Python(), terms, names, results, structure)
    *rows, latex = _written(Latex(), terms, names, results, structure)
    if rows:
        rows.append(r"\mathrm{result} = " + latex)  # Alone, it would seem to go on from the last.
        latex = r"\begin{array}{l} " + r" \\ ".join(rows) + r" \end{array}"
    return Formula("\n".join([*lines, text]), latex)


def _variables(f: Callable[..., Any], args: Sequence[Any]) -> list[Any]:
    """The arguments, with a leaf for each number, named after its parameter."""
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:  # A built-in function may not say.
        parameters = []
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    spare = ["x"] if len(args) == 1 else [f"x{i}" for i in range(1, len(args) + 1)]
    variables = []
    for name, arg in zip(names + spare[len(names) :], args, strict=False):
        numbers, structure = flatten(arg, for_a_call=True)
        leaves = (
            Value(number_in(x), getattr(x, "label", "") or name + path)
            for x, path in zip(numbers, structure.paths(), strict=True)
        )
        variables.append(structure.rebuild(leaves))
    return variables


def _as_terms(roots: list[Value], start: int | None) -> tuple[list[Term], list[Any]]:
    """The Terms that the roots need, in order, and the roots' own.

    A leaf that has no label, and was made since `start`, is a constant.
    """
    nodes, terms = history(roots), Terms()
    name_of, uses, variables = namer(nodes), Counter[str](), []
    term_of: dict[Any, Any] = {}
    for node in nodes:
        if node.op is not None:
            operands = (x if type(x) is float else term_of[x] for x in node.operands)
            term_of[node] = terms.apply(node.op, *operands)
        elif start is not None and node.index > start and not node.label:
            term_of[node] = node.primal
        else:
            name = name_of(node)
            uses[name] += 1
            term_of[node] = Term(None, name=name if uses[name] == 1 else f"{name}_{uses[name]}")
            variables.append(term_of[node])
    results = [term_of[root] for root in roots]
    every, needed = [*variables, *terms.made.values()], set(results)
    for term in reversed(every):
        if term in needed:
            needed.update(term.operands)
    return [term for term in every if term in needed], results


def _names_of_parts(terms: list[Term], results: list[Any]) -> dict[Term, str]:
    """A name for each part that gets a line of its own, so that the text grows as the graph."""
    sizes: dict[Any, float] = {}  # Written out in full, which may double with each node
    for term in terms:
        sizes[term] = 1.0 + sum(sizes.get(x, 1) for x in term.operands)
    if all(sizes.get(x, 1) <= LONGEST_LINE for x in results):
        return {}
    uses = Counter(itertools.chain(results, *(term.operands for term in terms)))
    taken = {term.name.partition("[")[0] for term in terms}
    taken |= {term.op.name for term in terms if term.op}
    fresh = (name for i in itertools.count(1) if (name := f"t{i}") not in taken)
    names, last = {}, set(results)
    for term in terms:
        sizes[term] = 1 + sum(sizes.get(x, 1) for x in term.operands)
        is_long = sizes[term] > LONGEST_LINE / 2 and term not in last
        if is_long or (uses[term] > 1 and sizes[term] > LONGEST_REPEAT):
            names[term], sizes[term] = next(fresh), 1
    return names


def _written(
    notation: Python,
    terms: list[Term],
    names: dict[Term, str],
    results: list[Any],
    structure: Structure,
) -> list[str]:
    """A line for each named part, and last the result."""
    texts: dict[Term, Text] = {}
    lines = []

    def text_of(x: Any) -> Text:
        return notation.number(x) if type(x) is float else texts[x]

    for term in terms:
        if term.op is None:
            texts[term] = notation.name(term.name)
        else:
            texts[term] = notation.operation(term.op, list(map(text_of, term.operands)))
        if term in names:
            lines.append(f"{notation.name(names[term]).text} = {texts[term].text}")
            texts[term] = notation.name(names[term])
    entries = [text_of(x).text for x in results]
    for length in reversed((len(entries),) if structure.shape is None else structure.shape):
        rows = (entries[i : i + length] for i in range(0, len(entries), length or 1))
        entries = [notation.listed(row) for row in rows] or [notation.listed([])]
    return [*lines, entries[0]]
