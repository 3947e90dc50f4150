"""Kinks, domain errors, bad input, and very deep graphs."""

import copy
import io
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as ad
from autodiff import Dual, Value
from tests.programs import random_program


def slopes(f, *point):
    """The gradient, once both sweeps and dual numbers agree on it."""
    leaves = [Value(x) for x in point]
    root = f(*leaves)
    root.backward()
    for i, leaf in enumerate(leaves):
        assert root.forward({leaf: 1}).tangent == leaf.grad
        assert f(*(Dual(x, i == j) for j, x in enumerate(point))).tangent == leaf.grad
    return [leaf.grad for leaf in leaves]


@pytest.mark.parametrize(
    ("f", "point", "expected"),
    [
        (ad.relu, [0], [0]),
        (abs, [0], [0]),
        (ad.maximum, [1, 1], [0.5, 0.5]),
        (ad.minimum, [1, 1], [0.5, 0.5]),
        (lambda *xs: ad.max(xs), [2, 2, 1, 2], [1 / 3, 1 / 3, 0, 1 / 3]),
        (lambda x: x**0, [0], [0]),
        (lambda x: x**2, [0], [0]),
        (lambda x: x**2, [-3], [-6]),
        (lambda y: 0**y, [2], [0]),
        (lambda x, y: x**y, [0, 2], [0, 0]),
        (ad.tanh, [-1000], [0]),
        (ad.sigmoid, [-1000], [0]),
        (ad.softplus, [1000], [1]),
        (lambda *xs: ad.logsumexp(xs), [0, 900], [0, 1]),
        (lambda x, y: ad.logsumexp([x, y - math.inf]), [1, 2], [1, 0]),
        (lambda x: ad.where(x > 0, x * x, 1.0), [0], [0]),
    ],
)
def test_slopes_at_the_edges(f, point, expected):
    assert slopes(f, *point) == expected


def test_missing_slopes_in_a_branch_not_picked_have_no_effect():
    for f in (lambda x: ad.where(x > 0, x.sqrt(), 3 * x), lambda x: ad.pick([x.sqrt(), 3 * x], 1)):
        assert ad.grad(f)(0) == ad.jvp(f, (0,), (1,))[1] == 3
        assert ad.hessian(f)(0) == 0


@pytest.mark.parametrize("kind", [float, Dual, lambda x: Value(x, label="x")])
@pytest.mark.parametrize(
    ("f", "x", "name"),
    [
        (ad.log, 0, "log"),
        (ad.log, -1, "log"),
        (ad.asin, 2, "asin"),
        (ad.exp, 1000, "exp"),
    ],
)
def test_a_missing_value_raises_at_once(kind, f, x, name):
    with pytest.raises(ad.DomainError, match=rf"{name}\((x=)?{x}"):
        f(kind(x))


def test_an_operator_error_names_values_and_labels():
    with pytest.raises(ad.DomainError, match=r"div\(1.0, rate=0.0\)"):
        1 / Value(0, label="rate")
    with pytest.raises(ArithmeticError, match=r"pow\(-8.0, 0.5\)"):
        Value(-8) ** 0.5


@pytest.mark.parametrize(
    ("f", "x", "name"),
    [
        (ad.sqrt, 0, "sqrt"),
        (lambda x: x**0.5, 0, "pow"),
        (ad.asin, 1, "asin"),
        (lambda y: (-2) ** y, 3, "pow"),
        (lambda x: ad.sqrt(x) * 0, 0, "sqrt"),
    ],
)
def test_a_missing_slope_raises_only_in_a_sweep_through_it(f, x, name):
    leaf, other = Value(x), Value(1.0)
    other.grad = 7.0
    root = f(leaf) + other
    for sweep in (root.backward, lambda: root.forward({leaf: 1}), lambda: f(Dual(x, 1))):
        with pytest.raises(ad.DomainError, match=f"{name}.*no finite slope"):
            sweep()
    assert (leaf.grad, other.grad) == (0, 7)
    assert root.forward({other: 1}).tangent == 1 and f(Dual(x, 0)).tangent == 0


def test_an_overflow_is_blamed_on_its_node_and_not_on_a_mask():
    x = Value(1e200, label="x")
    root = ad.exp(x - math.inf) + ad.relu(x * x - x * x)
    with pytest.raises(ad.DomainError, match=r"mul\(x=1e\+200, x=1e\+200\) is inf"):
        root.backward()
    with pytest.raises(ad.DomainError, match="overflows at mul"):
        (Value(1e-300) * 1e200 * 1e200).backward()
    with pytest.raises(ad.DomainError, match="mul"):
        Dual(1e200) * 1e200


@pytest.mark.parametrize("hide", [ad.relu, lambda v: ad.max([0, v]), lambda v: ad.minimum(0, v)])
def test_no_operation_hides_a_nan(hide):
    with pytest.raises(ad.DomainError, match="nan"):
        hide(Value(1) * math.nan).backward()


@pytest.mark.parametrize("data", ["1", [1, 2], 1j, None, Value(1)])
def test_value_takes_only_real_numbers(data):
    with pytest.raises(TypeError, match="real number"):
        Value(data)


def test_value_refuses_nan():
    with pytest.raises(ValueError, match="NaN"):
        Value(math.nan)


@pytest.mark.parametrize(
    "mix", [lambda: Dual(Dual(1)), lambda: Dual(1) * Value(1), lambda: Value(1) + Dual(1)]
)
def test_duals_do_not_nest(mix):
    with pytest.raises(TypeError, match="ad.jvp"):
        mix()


def test_the_gradient_is_that_of_the_recorded_computation():
    p = Value(3.0)
    root = p * p + ad.dot([p], [p])
    p.data = 100
    root.backward()
    assert p.grad == 12


def test_a_chain_of_a_million_nodes():
    root = leaf = Value(1.0)
    for _ in range(1_000_000):
        root = root + 1.0
    root.backward()
    assert leaf.grad == root.forward({leaf: 1}).tangent == 1
    assert "1000001" in repr(root)
    twin_leaf, twin = pickle.loads(pickle.dumps((leaf, root)))
    twin.backward()
    assert (twin_leaf.grad, leaf.grad) == (2, 1)
    del root, twin


def test_copies_keep_every_shared_node_at_any_depth():
    states = [Value(1.0)]
    for _ in range(20_000):
        states.append(ad.sum([states[-1], 1]))
    lingering = pickle.Pickler(io.BytesIO())
    lingering.dump(states[-1])
    for twins in (pickle.loads(pickle.dumps(states[::-1])), copy.deepcopy(states[::-1])):
        twins[0].backward()
        assert all(twin.grad == 1 for twin in twins) and states[0].grad == 0


def test_a_graph_can_be_built_on_in_another_process():
    twice = ad.primitive("twice", lambda x: 2 * x, lambda x, out: twice(1.0))
    w = [Value(i) for i in range(1000)][-1]
    script = (
        "import pickle, sys, autodiff as ad; w, f, g = pickle.load(sys.stdin.buffer);"
        "(f * ad.Value(3) + g).backward(); print(w.grad, g.op is ad.exp, ad.count_ops(f).c)"
    )
    content = pickle.dumps((w, twice(w), (w - 999).exp()))
    result = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True)
    assert result.stdout.split() == [b"7.0", b"True", b"0"], result.stderr


def test_the_same_bits_in_every_run_and_thread():
    program, point = random_program(0, steps=500)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(ad.grad(program), [point] * 8))
    assert all(result == ad.grad(program)(point) for result in results)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x**3) ** (1 / 3),
        lambda x: ad.sqrt(x * x),
        lambda x: ad.sqrt(ad.dot([x], [x]) + 0),
        lambda x: ad.acos(ad.cos(x)),
    ],
)
def test_a_tangent_that_comes_to_zero_does_not_hide_a_missing_slope(f):
    leaf = Value(0.0)
    for differentiate in (
        lambda: f(Dual(0, 1)),
        lambda: f(leaf).forward({leaf: 1}),
        lambda: ad.jvp(f, (0,), (1,)),
        lambda: ad.jacobian(f, mode="reverse")(0),
        lambda: ad.jacobian(lambda x: [f(x), x])(0),
    ):
        with pytest.raises(ad.DomainError, match="no finite slope"):
            differentiate()
    assert (f(Dual(0, 0)) + Dual(1, 2)).tangent == 2
    assert ad.jvp(lambda x, y: [f(x), f(x) + y], (0, 1), (0, 2))[1] == [0, 2]


def test_logsumexp_of_infinities():
    assert ad.logsumexp([-math.inf, -math.inf]) == -math.inf
    assert ad.logsumexp([math.inf, 1000]) == math.inf


def test_a_hidden_markov_model_with_forbidden_transitions():
    moves = np.array([[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]])
    log_moves = [[math.log(p) if p else -math.inf for p in column] for column in moves.T]

    def in_logs(*scores):
        alpha = [scores[0], scores[1] - math.inf, -math.inf]
        for _ in range(3):
            alpha = [
                score + ad.logsumexp(a + move for a, move in zip(alpha, column, strict=True))
                for score, column in zip(scores, log_moves, strict=True)
            ]
        return ad.logsumexp(alpha)

    def in_probabilities(scores):
        paths = np.linalg.matrix_power(moves * np.exp(scores), 3)
        return scores[0] + np.log(paths[0].sum())

    point = np.array([-0.5, -1.0, -2.0])
    expected = [in_probabilities(point + 1e-20j * step).imag / 1e-20 for step in np.eye(3)]
    both = ad.value_and_grad(lambda scores: in_logs(*scores))
    for value, gradient in (both(point), ad.compile(both, point)(point)):
        assert value == pytest.approx(in_probabilities(point))
        assert gradient == pytest.approx(expected)
    assert in_logs(Dual(-0.5, 1), -1.0, -2.0).tangent == pytest.approx(expected[0])
