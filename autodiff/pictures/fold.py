"""Folding a large graph into a few parts that keep its structure.

Each stage runs only on what the one before left. Nodes that do the same to the same parts become
one part (a layer). A stretch of parts that repeats becomes its first step, its middle and its last
step. Whatever is still too long is cut into equal stretches.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from autodiff.core.backstage.node import by_index
from autodiff.core.value import Value
from autodiff.output.notation import printable

MOST_PARTS = 16  # Of operations. Their inputs get about as many again.
LONGEST_STEP = 200  # Parts in a step that is recognised as repeating


@dataclass(eq=False)
class Part:
    """Some nodes that are drawn as one box, and a few words on what they do."""

    title: str
    nodes: list[Value] = field(default_factory=list)


def fold(nodes: Sequence[Value]) -> tuple[list[Part], list[tuple[Part, Part]]]:
    """The parts of a graph whose nodes come parents first, and the edges between them."""
    parents = {node: node.parents for node in nodes if node.op is not None}
    parts = parts_of(list(parents))
    parts = _inputs(parts, parents) + parts

    part_of = {node: part for part in parts for node in part.nodes}
    edges: dict[tuple[Part, Part], None] = {}
    for node, its_parents in parents.items():
        for source in dict.fromkeys(map(part_of.__getitem__, its_parents)):
            if source is not part_of[node]:
                edges[source, part_of[node]] = None
    return parts, list(edges)


def parts_of(operations: Sequence[Value]) -> list[Part]:
    """The parts of some operations that come parents first, without their inputs."""
    parts = _layers({node: node.parents for node in operations})
    for stage in (_repeats, _repeats, _repeats, _stretches):  # Repeats may hold repeats.
        if len(parts) > MOST_PARTS:
            parts = stage(parts)
    return parts


def _layers(parents: dict[Value, tuple[Value, ...]]) -> list[Part]:
    """Parts of nodes that apply one operation to the same parts. All leaves count as one part."""
    part_of: dict[Value, Part] = {}
    parts: dict[Hashable, Part] = {}
    sources: dict[Part | None, frozenset[Part | None]] = {}
    for node, its_parents in parents.items():
        reads = frozenset(map(part_of.get, its_parents))
        title = _operation(node)
        part = parts.get((title, reads))
        if part is None and len(reads) <= 2:
            # A running total, total = total + term, stays in the part of its earlier self.
            earlier = [p for p in map(part_of.get, its_parents[:2]) if p and p.title == title]
            part = next((p for p in earlier if reads - {p} <= sources[p]), None)
        if part is None:
            part = parts[title, reads] = Part(title)
            sources[part] = reads
        part.nodes.append(node)
        part_of[node] = part
    return _with_activations(list(parts.values()), sources)


def _with_activations(
    parts: list[Part], sources: dict[Part | None, frozenset[Part | None]]
) -> list[Part]:
    """Join each layer of `dot`s with the one function that is applied to all of them."""
    readers = Counter(source for part in parts for source in sources[part])
    joined = set()
    for part in parts:
        if len(sources[part]) != 1:
            continue
        (layer,) = sources[part]
        if layer is None or layer.title != "dot":
            continue
        if readers[layer] == 1 and len(layer.nodes) == len(part.nodes):
            layer.title += f" → {part.title}"
            layer.nodes += part.nodes
            joined.add(part)
    return [part for part in parts if part not in joined]


def _repeats(parts: list[Part]) -> list[Part]:
    """Spell the parts as one letter each, and let a regular expression find what repeats."""
    letters: dict[Hashable, str] = {}
    word = "".join(
        letters.setdefault((part.title, len(part.nodes)), chr(len(letters))) for part in parts
    )
    folded, done = [], 0
    # The shortest stretch that is followed by three or more copies of itself
    for run in re.finditer(rf"(.{{1,{LONGEST_STEP}}}?)\1{{3,}}", word, re.S):
        (start, end), period = run.span(), len(run[1])
        steps = (end - start) // period
        step = summary(parts[start : start + period])
        folded += parts[done:start]
        folded.append(_merge(f"step 1: {step}", parts[start : start + period]))
        folded.append(_merge(f"steps 2 to {steps - 1:,}", parts[start + period : end - period]))
        folded.append(_merge(f"step {steps:,}: {step}", parts[end - period : end]))
        done = end
    return folded + parts[done:]


def _stretches(parts: list[Part]) -> list[Part]:
    *body, result = parts
    size = math.ceil(len(body) / (MOST_PARTS // 3))
    stretches = [body[start : start + size] for start in range(0, len(body), size)]
    return [*(_merge(summary(stretch), stretch) for stretch in stretches), result]


def _inputs(parts: list[Part], parents: dict[Value, tuple[Value, ...]]) -> list[Part]:
    """The leaves, by the part that first reads them and by their labels less any digits."""
    first_reader: dict[Value, Part] = {}
    for part in reversed(parts):
        for node in part.nodes:
            first_reader.update(dict.fromkeys(parents[node], part))
    leaves = sorted((node for node in first_reader if node.op is None), key=by_index)
    stems = [re.sub(r"[\d\W_]+$", "", printable(leaf.label)) for leaf in leaves]
    if len(set(stems)) > MOST_PARTS // 2:
        stems = [""] * len(leaves)
    inputs: dict[tuple[Part, str], list[Value]] = defaultdict(list)
    for leaf, stem in zip(leaves, stems, strict=True):
        inputs[first_reader[leaf], stem].append(leaf)
    return [Part(f"inputs {stem}".strip(), nodes) for (_, stem), nodes in inputs.items()]


def _merge(title: str, parts: list[Part]) -> Part:
    return Part(title, [node for part in parts for node in part.nodes])


def summary(parts: Sequence[Part]) -> str:
    """The first few operations of some parts."""
    names = list(dict.fromkeys(_operation(node) for part in parts for node in part.nodes))
    return ", ".join(names[:4]) + (", …" if names[4:] else "")


def _operation(node: Value) -> str:
    return node.op.name if node.op else ""
