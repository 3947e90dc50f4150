"""Folding a graph by its scopes: a box for each, as deep as a slide has room for."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from autodiff.core.value import Value
from autodiff.pictures.fold import Part, parts_of, summary
from autodiff.pictures.scope_tree import Branch, ScopeTree

MOST_BOXES = 20


@dataclass(eq=False)
class Box(Part):
    """The operations of a scope, or those between scopes, or the inputs.

    Attributes:
        inside: The scopes around it.
        branch: The scope that it is, if it is one.
        weights: The leaves that it is the first to read, and that have an owner.
    """

    inside: Sequence[Branch] = ()
    branch: Branch | None = None
    weights: list[Value] = field(default_factory=list)


def outline(tree: ScopeTree, top: Branch) -> tuple[list[Box], list[tuple[Box, Box]]]:
    """The boxes for what was made in `top`, in the order of their making, and their edges."""
    depth = len(top.line)
    nodes = [node for node, branch in tree.branch_of.items() if branch.line[:depth] == top.line]
    if top.children:
        boxes = _deepest_that_fits(tree, nodes, depth + 1)
        if top is tree.root:
            boxes = _with_unscoped_parts(boxes)
    else:
        boxes = [Box(part.title, part.nodes) for part in parts_of(nodes)]
    if len(boxes) >= MOST_BOXES:
        kept = MOST_BOXES // 2 - 1
        middle = boxes[kept:-kept]
        merged = Box(f"{len(middle):,} more", [node for box in middle for node in box.nodes])
        boxes[kept:-kept] = [merged]

    box_of = {node: box for box in boxes for node in box.nodes}
    sources: dict[Branch | None, Box] = {}  # The inputs, and each table of weights
    edges: dict[tuple[Box, Box], None] = {}
    for node in nodes:
        box = box_of[node]
        for parent in node.parents:
            if parent not in box_of:
                table = tree.tables.get(parent)
                if parent in tree.leaf_names and not table:
                    box_of[parent] = box
                else:
                    if table not in sources:
                        sources[table] = Box(table.title if table else "inputs", branch=table)
                        boxes.insert(boxes.index(box), sources[table])
                    box_of[parent] = sources[table]
                holder = box_of[parent]
                (holder.weights if parent in tree.leaf_names else holder.nodes).append(parent)
            if box_of[parent] is not box:
                edges[box_of[parent], box] = None
    return boxes, list(edges)


def _deepest_that_fits(tree: ScopeTree, nodes: list[Value], least: int) -> list[Box]:
    boxes = _boxes(tree, nodes, least, least)
    for depth in range(least + 1, max(len(tree.branch_of[node].line) for node in nodes) + 1):
        shut = [box.branch for box in boxes if box.branch and _can_open(box.branch)]
        if not shut:
            break
        deeper = _boxes(tree, nodes, least, depth)
        # A whole model in one box would say nothing, so that is opened even if it is long.
        if len(deeper) >= MOST_BOXES and (len(shut) > 1 or len(boxes) > MOST_BOXES // 4):
            break
        boxes = deeper
    return boxes


def _with_unscoped_parts(boxes: list[Box]) -> list[Box]:
    """Fold what is in no scope by its structure, as in a graph with none, if there is room."""
    finer = []
    for box in boxes:
        if box.branch or box.inside:
            finer.append(box)
        else:
            finer += [Box(part.title, part.nodes) for part in parts_of(box.nodes)]
    return finer if len(finer) < MOST_BOXES else boxes


def _boxes(tree: ScopeTree, nodes: list[Value], least: int, depth: int) -> list[Box]:
    """A box for each scope `depth` deep. The other nodes go by the latest scope that feeds them."""
    shown = {branch: _shown(branch, least, depth) for branch in set(tree.branch_of.values())}
    boxes: dict[Hashable, Box] = {}
    places: dict[Branch, int] = {}
    latest: dict[Value, int] = {}
    for node in nodes:
        branch = tree.branch_of[node]
        key: Hashable
        if scope := shown[branch]:
            key, latest[node] = scope, places.setdefault(scope, len(places))
        else:
            latest[node] = max((latest.get(parent, -1) for parent in node.parents), default=-1)
            key = branch, latest[node]
        if key not in boxes:
            inside = scope.line[:-1] if scope else branch.line
            boxes[key] = Box("", inside=inside[least - 1 :], branch=scope)
        boxes[key].nodes.append(node)
    for box in boxes.values():
        box.title = box.branch.title if box.branch else summary([box])
    return list(boxes.values())


def _shown(branch: Branch, least: int, depth: int) -> Branch | None:
    """The scope whose box holds this branch's nodes; None if they lie between such boxes."""
    for outer in branch.line[least - 1 : depth]:
        if len(outer.line) == depth or not _can_open(outer):
            return outer
    return None


def _can_open(branch: Branch) -> bool:
    return bool(branch.children) and not (branch.owner is not None and branch.owner.is_one_box)
