import copy
import math
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import autodiff as ad
from autodiff import Dual, Value
from tests.programs import central_differences, random_program, worked_example


@pytest.mark.parametrize("data", [1, True, 1.0, Fraction(1), np.float32(1), np.True_, np.array(1)])
def test_any_real_number_is_kept_as_a_float(data):
    x = Value(data)
    assert type(x.data) is float and x.data == 1
    assert type((x * data).data) is float and (data - x).data == 0


def test_a_node_shows_its_operation_parents_and_partials():
    x, y = Value(2.0), Value(5.0)
    assert (x.op, x.parents, x.partials) == (None, (), ())
    node = 3 * x
    assert (node.op.name, node.partials, len(node.nodes())) == ("mul", (3.0,), 2)
    node = y / x
    assert node.parents[0] is y and node.parents[1] is x and node.partials == (0.5, -1.25)
    assert ad.dot([x, y], [7, x]).partials == (7.0, 2.0, 5.0)


def test_a_second_backward_doubles_the_leaves_only():
    x1, x2, f = worked_example()
    f.backward()
    f.backward()
    assert [node.grad for node in f.nodes()] == [4, 0, 1, 1, 1, 1]
    f.zero_grad()
    assert [node.grad for node in f.nodes()] == [0] * 6


def test_forward_sets_every_tangent_and_checks_its_direction():
    x1, x2, f = worked_example()
    f.forward({x2: 1})
    assert [node.tangent for node in f.nodes()] == [0, 1, 1, -1, -1, 0]
    with pytest.raises(ValueError, match="only a leaf"):
        f.forward({f: 1})
    with pytest.raises(TypeError, match="dict"):
        f.forward(x1)


def test_comparisons_look_at_the_number_and_hashing_at_identity():
    a, b, c = Value(1), Value(1), Value(-2)
    assert a == b and len({a, b}) == 2 and a != c and c < 0 <= a and not Value(0)
    assert max(a, c) is a and sorted([a, c])[0] is c and a != "1"
    assert f"{c:.3f}" == "-2.000"


@pytest.mark.parametrize("kind", [Value, Dual])
def test_float_would_cut_the_graph(kind):
    with pytest.raises(TypeError, match=r"v\.data.*ad\.exp"):
        math.exp(kind(1.0))


@pytest.mark.parametrize("make", [Value, lambda x: Dual(x, 1.0)])
def test_numpy_works_with_both_kinds(make):
    v = make(0.5)
    assert type(np.float64(2) * v) is type(v)
    assert np.exp(v).data == math.exp(0.5) and np.arctan(v).data == math.atan(0.5)
    vector = np.array([1.0, 2.0]) * v
    assert [x.data for x in v * np.array([1, 2])] == [0.5, 1]
    assert (np.eye(2) @ vector @ vector).data == 1.25
    assert np.sum(np.tanh(vector)).data == math.tanh(0.5) + math.tanh(1)
    assert np.std(vector).data == 0.25
    assert ad.sum(ad.relu(vector - 0.75)).data == 0.25


@pytest.mark.parametrize("seed", range(60))
def test_both_modes_agree_with_central_differences_within_their_bounds(seed):
    program, point = random_program(seed)
    leaves = [Value(x) for x in point]
    root = program(leaves)
    root.backward()
    reverse = [leaf.grad for leaf in leaves]
    assert reverse == pytest.approx(central_differences(program, point), abs=1e-7)
    for i, leaf in enumerate(leaves):
        dual = program([Dual(x, i == j) for j, x in enumerate(point)])
        assert root.forward({leaf: 1}).tangent == pytest.approx(reverse[i], abs=1e-12)
        assert dual.tangent == pytest.approx(reverse[i], abs=1e-12)
    assert ad.count_ops(root).holds and ad.count_ops(program, point).holds


def test_functions_of_many_numbers_refuse_bad_shapes():
    with pytest.raises(ValueError, match="not 2 and 3"):
        ad.dot([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="at least one"):
        ad.mean([])
    with pytest.raises(IndexError, match="1.5"):
        ad.pick([1, 2], 1.5)
    assert ad.sum([]) == 0 and ad.pick([1, Value(2)], -1).data == 2


def test_functions_map_over_lists_and_slips_are_named():
    assert ad.relu([[Value(-1), 2]]) == [[0, 2]] and ad.maximum([1, 3], 2) == [2, 3]
    with pytest.raises(TypeError, match=r"\*\* 2"):
        Value(1) ^ 2
    with pytest.raises(TypeError, match=r"v\.data"):
        round(Value(1), 2)


def test_nodes_are_searched_by_identity_and_constants_by_value():
    a, b, stranger = Value(0.0), Value(0.0), Value(0.0)
    for root in (a + b, ad.sum([a, b, 0.0])):
        for nodes in (root.nodes(), root.parents, root.operands, root.parents[:2]):
            assert stranger not in nodes
            assert (nodes.index(b), nodes.count(b)) == (1, 1)
    nodes = (a + b).nodes()
    nodes.remove(b)
    assert nodes[0] is a
    assert (a + 0).operands.index(0) == 1
    assert 3 in ad.grad(lambda xs: 3 * xs[0])(ad.IdentityList([1.0]))


def test_what_the_first_release_pickled_still_opens():
    path = Path(__file__).parents[1] / "data" / "graph-0.1.0.pickle"
    x, root, dual = pickle.loads(path.read_bytes())  # x = 3, x³ + 2x², and Dual(2, 5)
    root.backward()
    assert (root.data, x.grad, ad.exp(dual - 2).tangent) == (45, 39, 5)


class Slotted(Value):
    __slots__ = ("rate",)


class Roomy(Value):
    pass


@pytest.mark.parametrize("kind", [Slotted, Roomy])
def test_a_copy_keeps_the_attributes_of_a_subclass(kind):
    weight = kind(1.0)
    weight.rate = 0.5
    twin = copy.deepcopy(weight)
    assert (type(twin), twin.data, twin.rate) == (kind, 1, 0.5)
