"""Which edges are too long to draw whole.

Graphviz routes an edge through every column that it crosses, so its time grows with the edges'
total length. A bundle of long edges is also more than the eye can follow.
"""

from collections.abc import Sequence

from autodiff.core.value import Value

MOST_COLUMNS_CROSSED = 150  # By all the edges together


def edges_to_cut(nodes: Sequence[Value], inputs_in_a_column: bool) -> set[tuple[Value, Value]]:
    """The longest (parent, node) edges, without which the others are short enough."""
    column: dict[Value, int] = {}
    edges = []
    for node in nodes:
        parents = [parent for parent in node.parents if parent in column]
        column[node] = max((column[parent] + 1 for parent in parents), default=0)
        edges += [(parent, node) for parent in parents]
    if not inputs_in_a_column:  # Each stands just before the first node that reads it.
        for parent, node in sorted(edges, key=lambda edge: -column[edge[1]]):
            if parent.op is None:
                column[parent] = column[node] - 1
    crossed = [column[node] - column[parent] - 1 for parent, node in edges]
    if sum(crossed) <= MOST_COLUMNS_CROSSED:
        return set()
    # Where there are many, a few that stayed whole would only look arbitrary.
    most = 1 if sum(count == 1 for count in crossed) <= MOST_COLUMNS_CROSSED else 0
    return {edge for edge, count in zip(edges, crossed, strict=True) if count > most}
