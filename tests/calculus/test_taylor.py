"""High derivatives, against mpmath."""

import mpmath as mp
import pytest

import autodiff as ad
from autodiff import Value
from autodiff.core.catalogue import OPERATIONS
from tests.core.test_catalogue import REFERENCE


def exact(f, x, order):
    with mp.workdps(30):
        return [float(derivative) for derivative in mp.diffs(f, mp.mpf(x), order)]


@pytest.mark.parametrize(
    "f",
    [
        lambda m, x: m.exp(m.sin(x)) / (1 + x * x),
        lambda m, x: x**x + m.sqrt(x) * m.log(x),
        lambda m, x: m.atan2(m.cos(x), x) - m.tanh(x) ** 3,
    ],
)
def test_order_twenty(f):
    found = ad.derivatives(lambda x: f(ad, x), 0.7, 20)
    assert found == pytest.approx(exact(lambda x: f(mp, x), 0.7, 20), rel=1e-9)


@pytest.mark.parametrize("name", sorted(set(REFERENCE) - {"pick", "where"}))
def test_every_operation_on_curves(name):
    reference, (point, *_) = REFERENCE[name]
    point = (2.5,) if name == "acosh" else point

    def curves(t):
        return [x + (i + 1) * t + t * t for i, x in enumerate(point)]

    found = ad.derivatives(lambda t: OPERATIONS[name].apply(curves(t)), 0, 6)
    assert found == pytest.approx(exact(lambda t: reference(*curves(t)), 0, 6), rel=1e-9, abs=1e-9)


def test_a_primitive_a_compiled_call_and_a_transform_inside():
    twice = ad.primitive("twice", lambda x: float(mp.exp(2 * x)), lambda x, out: 2 * out)
    fast = ad.compile(ad.sin)
    found = ad.derivatives(lambda x: twice(x) * fast(x) + ad.grad(ad.lgamma)(x), 1.5, 7)
    expected = exact(lambda x: mp.exp(2 * x) * mp.sin(x) + mp.digamma(x), 1.5, 7)
    assert found == pytest.approx(expected, rel=1e-10)


def test_it_nests_and_compiles():
    def third(a, x):
        return ad.derivatives(lambda t: ad.sin(a * t), x, 3)[3]

    def by_hand(a, x):
        return -(a**3) * ad.cos(a * x)

    assert ad.grad(third, (0, 1))(2.0, 0.3) == pytest.approx(ad.grad(by_hand, (0, 1))(2.0, 0.3))
    assert ad.compile(third)(2.0, 0.3) == pytest.approx(by_hand(2.0, 0.3))


def test_polynomials_constants_and_choices_at_zero():
    assert ad.derivatives(lambda x: x**2 + x * x * x, 0, 5) == [0, 0, 2, 6, 0, 0]
    assert ad.derivatives(lambda x: 7, 1, 2) == [7, 0, 0]
    assert ad.derivatives(lambda x: x, 1, 0) == [1]
    assert ad.derivatives(lambda x: ad.where(x > 0, ad.sqrt(x), 2 * x), 0, 2) == [0, 2, 0]
    assert ad.derivatives(lambda x: x * ad.stop_gradient(x), 3, 2) == [9, 3, 0]


def test_errors():
    with pytest.raises(ad.DomainError, match=r"pow.* order 3"):
        ad.derivatives(lambda x: x**2.5, 0, 4)
    for order in (-1, 2.5, 101):
        with pytest.raises(ValueError, match="order"):
            ad.derivatives(ad.sin, 0, order)
    with pytest.raises(TypeError, match="one number"):
        ad.derivatives(ad.sum, [1, 2], 2)


def test_a_nested_gradient_records_no_idle_arithmetic():
    slope = ad.grad(lambda x: ad.exp(ad.sin(x)) - x)(Value(1.0))
    names = [node.op.name for node in slope.nodes() if node.op]
    assert sorted(names) == ["add", "cos", "exp", "mul", "pos", "sin"]
