"""Every operation's value and first and second derivatives, in both modes, against mpmath."""

import itertools

import mpmath as mp
import pytest

import autodiff as ad
from autodiff.core.catalogue import OPERATIONS

ORDINARY = [(-1.3,), (0.4,), (2.5,)]
WIDE = [*ORDINARY, (1e-9,), (-40.0,), (700.0,), (-700.0,)]
POSITIVE = [(0.4,), (2.5,), (1e-100,), (1e100,)]
UNIT = [(-0.3,), (0.6,), (1e-9,), (1 - 1e-12,)]
PAIRS = [(1.3, -0.4), (-2.0, 0.7), (1e90, 3e-50), (-1e-70, -2e-70)]
LISTS = [(1.0, -2.0, 0.5, 3.0), (1e100, 1e-100, -3e99, 2.0)]

# For each row of the catalogue, the same function in mpmath and where to try it.
REFERENCE = {
    "add": (lambda x, y: x + y, PAIRS),
    "sub": (lambda x, y: x - y, PAIRS),
    "mul": (lambda x, y: x * y, PAIRS),
    "div": (lambda x, y: x / y, PAIRS),
    "pow": (mp.power, [(1.3, -0.4), (2.0, 3.0), (2.0, 0.0), (1e-50, 2.5), (1.001, 5000.0)]),
    "neg": (lambda x: -x, WIDE),
    "pos": (lambda x: x, WIDE),
    "sqrt": (mp.sqrt, POSITIVE),
    "hypot": (mp.hypot, [(1.3, -0.4), (3e200, 4e200), (3e-100, 4e-100)]),
    "slope_of_norm": (lambda x, length: x / length, [(-0.4, 1.3), (3e-50, 1e50)]),
    "exp": (mp.exp, WIDE),
    "expm1": (mp.expm1, WIDE),
    "log": (mp.log, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "log1p": (mp.log1p, [*POSITIVE, (-1 + 1e-12,)]),
    "sin": (mp.sin, [*WIDE, (1e15,)]),
    "cos": (mp.cos, [*WIDE, (1e15,)]),
    "tan": (mp.tan, [*WIDE, (1.5707963,)]),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, [*WIDE, (1e50,)]),
    "atan2": (mp.atan2, [(1.3, -0.4), (-2.0, 0.7), (3e200, 4e200), (3e-100, -4e-100)]),
    "sinh": (mp.sinh, WIDE),
    "cosh": (mp.cosh, WIDE),
    "tanh": (mp.tanh, [*WIDE, (1000.0,), (-1000.0,)]),
    "sigmoid": (lambda x: 1 / (1 + mp.exp(-x)), [*WIDE, (1000.0,), (-1000.0,)]),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [*WIDE, (1000.0,), (-1000.0,)]),
    "erf": (mp.erf, [*ORDINARY, (1e-9,), (-20.0,)]),
    "erfc": (mp.erfc, [*ORDINARY, (1e-9,), (20.0,)]),
    "asinh": (mp.asinh, [*WIDE, (1e100,)]),
    "acosh": (mp.acosh, [(1 + 1e-12,), (2.5,), (1e100,)]),
    "atanh": (mp.atanh, UNIT),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [*WIDE, (1e-100,)]),
    "exp2": (lambda x: 2**x, WIDE),
    "logaddexp": (lambda x, y: mp.log(mp.exp(x) + mp.exp(y)), [*PAIRS[:2], (900.0, 900.0)]),
    "floor": (mp.floor, ORDINARY),
    "ceil": (mp.ceil, ORDINARY),
    "sign": (mp.sign, WIDE),
    "floordiv": (lambda x, y: mp.floor(x / y), [*PAIRS[:2], (7.5, 2.0), (-7.5, -2.0)]),
    "mod": (lambda x, y: x - y * mp.floor(x / y), [*PAIRS[:2], (7.5, 2.0), (-7.5, -2.0)]),
    "min": (min, LISTS),
    "norm": (lambda *xs: mp.norm(xs), [LISTS[0], (3e200, 4e200, 1e200, -2e200)]),
    "relu": (lambda x: max(x, 0), WIDE),
    "abs": (abs, WIDE),
    "maximum": (max, PAIRS),
    "minimum": (min, PAIRS),
    "sum": (lambda *xs: sum(xs), LISTS),
    "dot": (lambda a, b, c, d: a * c + b * d, LISTS),
    "max": (max, LISTS),
    "pick": (lambda i, *xs: xs[int(mp.nint(i))], [(1.0, 5.0, 6.0, 7.0)]),
    "where": (lambda test, x, y: x if mp.nint(test) else y, [(1.0, 2.0, 3.0), (0.0, 2.0, 3.0)]),
    "less": (lambda x, y: int(x < y), PAIRS),
    "less_equal": (lambda x, y: int(x <= y), PAIRS),
    "equal": (lambda x, y: int(x == y), PAIRS),
    "not_equal": (lambda x, y: int(x != y), PAIRS),
}
# These slopes are computed from a result near 1, or cancel near 0: right in absolute terms.
ABSOLUTE = {"tanh", "sigmoid", "softplus", "asin", "acos", "asinh", "atanh", "norm"}
GAMMAS = {"lgamma", "digamma", "polygamma"}  # mpmath is too slow on these at 1,200 digits.


def forward(f, i):
    return lambda *x: ad.jvp(f, x, tuple(float(i == j) for j in range(len(x))))[1]


def by_dual(f, i):
    return lambda *x: f(*(ad.Dual(a, i == j) for j, a in enumerate(x))).tangent


@pytest.mark.parametrize("name", sorted(set(OPERATIONS) - {"stop_gradient"} - GAMMAS))
def test_against_mpmath(name):
    assert name in REFERENCE, f"add the mpmath twin of {name} to REFERENCE"
    reference, points = REFERENCE[name]

    def f(*x):
        return OPERATIONS[name].apply(x)

    def exact(point, *positions):
        with mp.workdps(1200):
            orders = [positions.count(i) for i in range(len(point))]
            number = float(mp.diff(reference, point, orders, h=mp.mpf(10) ** -400))
        return pytest.approx(
            number, rel=1e-11, abs=1e-15 if positions and name in ABSOLUTE else 1e-300
        )

    for point in points:
        for kind in (float, ad.Value, ad.Dual):
            result = f(*map(kind, point))
            assert type(result) is kind
            assert getattr(result, "data", result) == exact(point)
        for i in range(len(point)):
            for mode in (ad.grad, forward, by_dual):
                assert mode(f, i)(*point) == exact(point, i), (point, i)
            for j in range(len(point)):
                second = exact(point, i, j)
                for outer, inner in itertools.product((ad.grad, forward), repeat=2):
                    assert outer(inner(f, i), j)(*point) == second, (point, i, j)


@pytest.mark.parametrize("x", [1e-8, 0.4, 2.5, 11.9, 37.0, 1e9, -1e-9, -0.3, -2.7, -400.25])
@pytest.mark.parametrize("mode", [ad.grad, forward])
def test_lgamma_and_its_derivatives(x, mode):
    f = ad.lgamma
    assert f(x) == pytest.approx(float(mp.loggamma(x).real), rel=1e-12)
    for order in range(4):
        f = mode(f, 0)
        with mp.workdps(40):
            assert f(x) == pytest.approx(float(mp.psi(order, x)), rel=1e-11)
    assert by_dual(ad.digamma, 0)(x) == ad.polygamma(1, x)
    assert ad.polygamma(19, x) == pytest.approx(float(mp.psi(19, x)), rel=1e-11)


@pytest.mark.parametrize("arguments", [(0, 0), (1, -3), (-1, 2), (0.5, 2)])
def test_polygamma_at_a_pole_or_of_no_order(arguments):
    with pytest.raises(ad.DomainError, match="polygamma"):
        ad.polygamma(*arguments)


@pytest.mark.parametrize("length", [ad.norm, lambda xs: ad.hypot(*xs)])
@pytest.mark.parametrize("prepare", [lambda f: f, ad.compile])
def test_a_length_is_flat_at_the_origin_and_has_no_second_derivative_there(length, prepare):
    def squared(xs):
        return length(xs) ** 2

    assert prepare(ad.grad(length))([0, 0]) == prepare(ad.grad(squared))([0, 0]) == [0, 0]
    hessian = prepare(ad.hessian(squared))
    assert hessian([1e-9, 0.0]).ravel() == pytest.approx([2, 0, 0, 2])
    with pytest.raises(ad.DomainError, match="slope_of_norm"):  # 0 would be wrong.
        hessian([0.0, 0.0])
    with pytest.raises(ad.DomainError, match="norm|hypot"):
        prepare(lambda t: ad.derivatives(lambda t: squared([t, t]), t, 2))(0.0)


def test_a_length_curves_beside_the_origin():
    assert ad.hessian(ad.norm)([0, 0, 2]).diagonal().tolist() == [0.5, 0.5, 0]


def test_pythons_rarer_operators_and_clip():
    assert ad.jacobian(lambda x: [*divmod(x, 2), *divmod(7, x)])(3.0).tolist() == [0, 1, 0, -2]
    assert [ad.grad(ad.clip)(x, 0, 1) for x in (-1, 0, 0.5, 2)] == [0, 0.5, 1, 0]
    assert (ad.clip(5, None, 2), ad.clip(-5, 1, None)) == (2, 1)


def test_stop_gradient_keeps_the_value_and_blocks_every_order():
    def f(x):
        return x * ad.stop_gradient(x)

    assert (f(3.0), ad.grad(f)(3.0), by_dual(f, 0)(3.0)) == (9, 3, 3)
    assert ad.grad(ad.grad(f))(3.0) == 0


def test_every_public_name_has_a_docstring_and_unary_functions_are_methods():
    for name in ad.__all__:
        thing = getattr(ad, name)
        assert thing.__doc__, name
        if isinstance(thing, ad.Operation) and len(thing.rules) == 1 and name != "stop_gradient":
            x = 1.5 if name == "acosh" else 0.5
            assert getattr(ad.Value(x), name)().data == thing(x)
