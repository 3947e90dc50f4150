"""The textbook's claims, each through the public interface."""

import math

import pytest

import autodiff as ad
from tests.programs import worked_example


def test_a_graph_is_inputs_and_then_operations_on_earlier_nodes():
    *_, f = worked_example()
    nodes = f.nodes()
    assert [node.op and node.op.name for node in nodes] == [None, None, "mul", "sub", "exp", "add"]
    assert [node.data for node in nodes] == [1, 1, 1, 0, 1, 2]
    assert ad.count_ops(f).n_f == len(nodes) - 2


def test_forward_mode_gives_a_directional_derivative_and_reverse_mode_the_gradient():
    x1, x2, f = worked_example()
    f.backward()
    assert (x1.grad, x2.grad) == (2, 0)
    assert f.forward({x1: 3, x2: 5}).tangent == 2 * 3 + 0 * 5


@pytest.mark.parametrize(
    ("f", "args", "expected"),
    [
        (lambda a, b: a * b + ad.exp(a - b), (1, 1), (4, 0, 18, 14, 28)),
        (lambda x: 3 * x, (2,), (1, 0, 3, 2, 2)),
        (lambda x: x * x, (2,), (1, 0, 5, 4, 4)),
        (lambda x, y: x / y, (2, 3), (1, 2, 8, 7, 14)),
    ],
)
def test_the_cheap_gradients_counts(f, args, expected):
    cost = ad.count_ops(f, *args)
    assert (cost.n_f, cost.c, cost.reverse, cost.forward, cost.forward_all) == expected


def test_c_is_two_for_the_textbooks_operations():
    def f(x, y):
        return ad.tanh(ad.sigmoid(ad.cos(ad.sin(ad.log(ad.exp(x) + y))))) * x / y - x

    cost = ad.count_ops(f, 1, 2)
    assert cost.c == 2 and cost.reverse <= 9 * cost.n_f


@pytest.mark.parametrize("n", [2, 10, 100])
def test_a_product_is_cheap_in_reverse_and_right_at_a_zero(n):
    def product(xs):
        return math.prod(xs[1:], start=xs[0])

    point = [0.0] + [2.0] * (n - 1)
    cost = ad.count_ops(product, point)
    assert cost.phases["reverse sweep"]["mul"] == 2 * (n - 1)
    assert (cost.reverse, cost.forward_all) == (5 * (n - 1), 4 * n * (n - 1))
    assert ad.grad(product)(point) == [2.0 ** (n - 1)] + [0] * (n - 1)
