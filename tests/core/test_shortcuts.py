"""Each faster twin gives the very bits of the plain code that a reader meets first."""

import pytest

from autodiff import Dual, Value
from autodiff.core import sweeps
from autodiff.core.backstage import shortcuts
from autodiff.core.scalar import Scalar
from tests.programs import random_program

seeds = pytest.mark.parametrize("seed", range(20))


def without_shortcuts(monkeypatch):
    for kind, method in [(Value, "_unary"), (Value, "_binary"), (Dual, "_binary")]:
        monkeypatch.setattr(kind, method, getattr(Scalar, method))


def recorded(seed):
    program, point = random_program(seed)
    return program([Value(x) for x in point])


def as_numbers(root):
    place = {node: i for i, node in enumerate(root.nodes())}
    return [
        (node.op, node.data, node.partials, [place[parent] for parent in node.parents])
        + tuple(x.data if isinstance(x, Value) else x for x in node.operands)
        for node in root.nodes()
    ]


@seeds
def test_operators_record_the_same_nodes(seed, monkeypatch):
    quick = as_numbers(recorded(seed))
    without_shortcuts(monkeypatch)
    assert as_numbers(recorded(seed)) == quick


@seeds
def test_the_reverse_sweep_gives_the_same_adjoints_in_the_same_order(seed):
    root = recorded(seed)
    assert list(map(id, shortcuts.ancestors([root]))) == list(map(id, sweeps.ancestors([root])))
    assert shortcuts.adjoints_of(root) == sweeps.adjoints_of(root)


@seeds
def test_duals_carry_the_same_tangents(seed, monkeypatch):
    program, point = random_program(seed)

    def outcome():
        result = program([Dual(x, i % 2) for i, x in enumerate(point)])
        return result.data, result.tangent

    quick = outcome()
    without_shortcuts(monkeypatch)
    assert outcome() == quick


def test_arithmetic_on_a_subclass_of_dual_makes_duals():
    class Measured(Dual):
        pass

    x = Measured(2.0, 1.0)
    assert {type(y) for y in (x * x, 2 * x, -x)} == {Dual}
