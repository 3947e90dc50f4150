"""The player's title is the graph's own formula: Python gives it the same value."""

import operator
import random

import pytest

import autodiff as ad
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.title import LONGEST, title

WAYS = [operator.add, operator.sub, operator.mul, operator.truediv]
WAYS += [lambda x, y: x % 0.37 + y, lambda x, y: y * (x // 0.37 + 0.5), lambda x, y: y * (x % 0.37)]
WAYS += [lambda x, y: -x, lambda x, y: abs(x) ** y, lambda x, y: x**2, lambda x, y: -2 * x]
WAYS += [lambda x, y: ad.dot([x, y], [y, 1]), lambda x, y: ad.sum([x, y, x])]


def test_brackets_keep_the_meaning():
    rng = random.Random(0)
    for _ in range(300):
        nodes = [ad.Value(0.7, "a"), ad.Value(1.3, "b")]
        for _ in range(3):
            pair = [nodes[-1], rng.choice(nodes[:-1])]
            nodes.append(rng.choice(WAYS)(*rng.sample(pair, 2)))
        graph = NamedGraph(nodes[-1])
        _, text = title(graph).split(" = ")
        names = {graph.name(node): node.data for node in graph.nodes}
        assert eval(text, names) == pytest.approx(nodes[-1].data), text


def test_a_long_formula_stops_at_inner_nodes():
    v = ad.Value(1.0, "x")
    for _ in range(100):
        v = v * v
    assert LONGEST / 2 < len(title(NamedGraph(v)).split(" = ")[1]) <= LONGEST
