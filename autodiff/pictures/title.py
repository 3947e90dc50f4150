"""A graph as one line of mathematics, for the player's title."""

from autodiff.core.value import Value
from autodiff.output.notation import expression
from autodiff.pictures.named_graph import NamedGraph

LONGEST = 64
PICK, SUM, PRODUCT, SIGN, POWER, ATOM = range(6)  # How tightly each binds.
BINDING = {"add": SUM, "sub": SUM, "sum": SUM, "dot": SUM, "mul": PRODUCT, "div": PRODUCT}
BINDING |= {
    "mod": PRODUCT,
    "floordiv": PRODUCT,
    "neg": SIGN,
    "pos": SIGN,
    "pow": POWER,
    "pick": PICK,
}


def title(graph: NamedGraph) -> str:
    """The result in terms of the inputs; or, if that is long, of nodes nearer to it.

    >>> x = Value(3.0, label="x")
    >>> title(NamedGraph((x + 1) * x - x.exp()))
    'v5 = (x + 1) * x - exp(x)'
    """
    best = graph.expression(graph.root)
    for depth in range(1, LONGEST):
        deeper = _written_out(graph, graph.root, depth)
        if len(deeper) > LONGEST:
            break
        best = deeper
    return f"{graph.name(graph.root)} = {best}"


def _written_out(graph: NamedGraph, node: Value, depth: int) -> str:
    opened = [x for x in dict.fromkeys(node.parents) if x.op and depth > 0]
    if not opened:
        return graph.expression(node)
    # Each stands in as one word, longer than any name, and is then swapped for its own formula.
    stand_ins = {x: f"_{x.index}_{'_' * LONGEST}" for x in opened}
    text = expression(node, lambda x: stand_ins.get(x) or graph.name(x))
    for parent, stand_in in stand_ins.items():
        if stand_in in text:
            inner = _written_out(graph, parent, depth - 1)
            text = text.replace(stand_in, f"({inner})" if _needs_brackets(parent, node) else inner)
    return text


def _needs_brackets(parent: Value, node: Value) -> bool:
    inner, outer = _binding(parent), _binding(node)
    if outer == ATOM:  # A function has brackets of its own.
        return False
    if node.op and node.op.name == "dot":
        return inner <= PRODUCT
    only_first = all(x is not parent for x in node.operands[1:])
    reads_from_the_left = only_first and outer in (SUM, PRODUCT)
    return inner < outer or (inner == outer and not reads_from_the_left)


def _binding(node: Value) -> int:
    return BINDING.get(node.op.name, ATOM) if node.op else ATOM
