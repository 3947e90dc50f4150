"""The gradient check and the op counter, and that each of them can fail."""

import math

import pytest

import autodiff as ad
from tests.programs import random_program


@pytest.mark.parametrize("seed", range(10))
def test_gradcheck_passes_right_programs(seed):
    report = ad.gradcheck(*random_program(seed))
    assert report and report.max_error < 1e-7


@pytest.mark.parametrize(
    ("f", "x"),
    [(ad.log, 1e-9), (ad.exp, 300), (lambda x: ad.sin(1e5 * x), 1), (lambda x: x + 1e9, 1)],
)
def test_gradcheck_passes_at_odd_scales(f, x):
    assert ad.gradcheck(f, x)


@pytest.mark.parametrize("scale", [1, 1e-12])
@pytest.mark.parametrize("factor", [-1, 1.0001])
def test_gradcheck_names_a_wrong_rule(factor, scale):
    planted = ad.primitive("planted", math.sin, lambda x, out: factor * ad.cos(x))
    report = ad.gradcheck(lambda x, y: scale * ad.exp(planted(x * y)), 0.5, 0.7)
    assert not report
    assert "The rule of planted is wrong" in str(report) and "rule of exp" not in str(report)


@pytest.mark.parametrize("x", [2.0, 1e-12])
def test_gradcheck_notices_a_cut_graph(x):
    report = ad.gradcheck(lambda x: 1 + ad.Value(x.data), x)
    assert not report and "cut its graph" in str(report)


@pytest.mark.parametrize("f", [ad.relu, abs, lambda x: x if x > 0 else 3 * x])
def test_a_kink_is_reported_and_is_no_failure(f):
    report = ad.gradcheck(f, 0.0)
    assert report.ok and "kink" in str(report)
    assert ad.gradcheck(f, 1e-7).ok and "kink" not in str(ad.gradcheck(f, 1.0))


def test_gradcheck_leaves_given_leaves_as_they_were():
    w = ad.Value(2.0, label="w")
    report = ad.gradcheck(lambda _: [w * w, w], [w])
    assert [row.reverse for row in report.rows] == [4, 1] and (w.data, w.grad) == (2, 0)


def test_a_wasteful_rule_raises_the_count_and_c():
    lean = ad.primitive("lean", math.exp, lambda x, out: out)
    wasteful = ad.primitive("wasteful", math.exp, lambda x, out: (out + 1 - 1) * 2 / 2)
    before, after = ad.count_ops(lean, 1.0), ad.count_ops(wasteful, 1.0)
    assert (before.c, before.reverse, after.c, after.reverse) == (0, 3, 4, 7)


def test_a_wasteful_sweep_breaks_the_bound(monkeypatch):
    sweep = ad.calculus.cost.reverse_sweep
    monkeypatch.setattr(
        ad.calculus.cost, "reverse_sweep", lambda *args: (sweep(*args), sweep(*args))
    )
    assert not ad.count_ops(lambda x, y: x * y, 1, 2).holds


def test_many_operand_nodes_count_their_elementary_operations():
    assert ad.count_ops(ad.dot, [1] * 5, [2] * 5).n_f == 9
    assert ad.count_ops(lambda x: ad.dot([*x, 3], [1] * 5), [1] * 4).n_f == 9
    assert ad.count_ops(ad.sum, [1] * 5).n_f == 4
    assert ad.count_ops(lambda x: ad.stop_gradient(x * x) * x, 1).n_f == 3
    assert ad.count_ops(lambda x: x**3, 2).c == 2 < ad.count_ops(pow, 2, 3).c


def test_a_kink_that_the_input_does_not_reach_excuses_nothing():
    assert not ad.gradcheck(lambda x: ad.relu(ad.relu(x)) + x.data * x, -3.0)
    assert ad.gradcheck(lambda x: ad.relu(x) - ad.relu(-x), 0.0).kinks
    assert ad.gradcheck(lambda x: ad.where(x > 0, 1e-4 * x, 0), 0.0).kinks


def test_a_wrong_rule_is_named_where_its_values_are_tiny():
    planted = ad.primitive("planted", math.exp, lambda x, out: 2 * out)
    assert "rule of planted is wrong" in str(ad.gradcheck(lambda x: planted(x).log(), -25.0))


def test_gradcheck_refuses_what_it_cannot_check():
    with pytest.raises(TypeError, match="needs numbers"):
        ad.gradcheck(lambda: 1.0)
    with pytest.raises(ad.DomainError, match="arg1 = 1.0.*label"):
        ad.gradcheck(ad.pick, [1.0, 2.0], 1)


def test_given_leaves_count_as_the_inputs():
    w = ad.Value(2.0)
    assert ad.count_ops(lambda _: w * w, [w]).reverse == 5


@pytest.mark.parametrize("x", [3, 5, 7, -6])
def test_gradcheck_allows_for_terms_that_cancel(x):
    def one(x):
        return ad.cosh(x) ** 2 - ad.sinh(x) ** 2

    assert [row.verdict for row in ad.gradcheck(one, x).rows] == ["ok"]
    assert not ad.gradcheck(lambda x: one(x) + 0.01 * ad.stop_gradient(x), x)


@pytest.mark.parametrize(("f", "operations"), [(ad.norm, 10), (ad.min, 4), (ad.max, 4)])
def test_a_wide_node_counts_as_the_operations_that_it_is_made_of(f, operations):
    cost = ad.count_ops(f, [3.0, 1.0, 4.0, 1.5, 9.0])
    assert cost.n_f == operations and cost.holds


def test_a_kink_excuses_no_error_beside_it():
    assert ad.gradcheck(lambda x: ad.relu(x) + 3 * x, 0.0).ok
    report = ad.gradcheck(lambda x: ad.relu(x) + 3 * x.data, 0.0)
    assert not report.ok and report.rows[-1].derivatives == pytest.approx((1, 1, 4))
