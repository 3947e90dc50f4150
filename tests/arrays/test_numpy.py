"""NumPy as people write it: differentiated and compiled, and judged by NumPy on plain floats."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special

import autodiff as ad

# Semicolons part the expressions. x has four entries, and M(x) is x as a 2 × 2 matrix.
TABLE = """
x + 1; 2 - x; x * x; 1 / x; x ** 3; 2.0 ** x; np.abs(x) ** x; -x; +x; abs(x); x % 0.5
x // 0.5 * x
np.float64(2) * x[0]; C * x[0]; x[1] / C; np.float32(2) + x[0]; np.int64(3) * x; np.square(x)
np.reciprocal(x)
np.power(x, 2); np.float_power(C, x); np.fmod(x, 0.5); np.mod(7.1, x); np.fabs(x)
np.conj(x) * x.real
np.exp(x); np.exp2(x); np.expm1(x); np.log(x * x); np.log2(abs(x)); np.log10(abs(x))
np.log1p(x ** 2)
np.sqrt(1 + x ** 2); np.cbrt(x); np.sin(x); np.cos(x); np.tan(x); np.arcsin(x / 3)
np.arccos(x / 3); np.arctan(x)
np.arctan2(x, C); np.arctan2(1.0, x[0]); np.hypot(3, x); np.sinh(x); np.cosh(x); np.tanh(x)
np.arcsinh(x)
np.arccosh(2 + x ** 2); np.arctanh(x / 3); np.logaddexp(0, x); np.logaddexp2(x, C); np.deg2rad(x)
np.degrees(x)
np.floor(x) * x; np.ceil(x) * x; np.trunc(x) * x; np.rint(x) * x; np.sign(x) * x
np.heaviside(x, 0.5) * x
np.exp(np.maximum(x, 0)); np.minimum(x, C); np.maximum(x[0], 0); np.fmax(x, GAPS)
np.fmin(GAPS, x)
np.where(x > 0, x, 0.1 * x); np.sin(np.where(x > 0, x, 0)); np.where(x[0] > 0, x[1], x[2])
np.where(C > 1, x, 2)
np.where(x[0] < 0, x, C); np.where(x > 0, 1.0, 2.0) * x; ad.where(x > 0, x, x * x)
np.tanh(ad.relu(x))
np.where(abs(x) < 1, x ** 2 / 2, abs(x) - 0.5); np.select([x < -1, x < 0.5], [x * x, -x], 3.0)
np.clip(x, -1, 1); x.clip(0); x.clip(max=0.5); np.clip(x[1], -1, 1); np.clip(C, x[0], 5)
np.clip(x, None, 0)
(x > 0) * x; x * (x <= 0); ((x > -1) & (x < 1)) * x; ((x < -1) | (x > 1)) * x; ~(x > 0) * x
(C > x) * x
((x > 0) + (x > 1)) * x; ((x > 0) ^ (C > 1)) * x; (x > 0).astype(float) * x
(x > 0).astype(int) * x
np.logical_and(x > 0, x < 1) * x; np.logical_not(x > 0) * x; np.sum(x > 0) * x; np.mean(x > 0) * x
np.any(x > 1.5) * x; (x > -1.5).all() * x; np.any(M(x) > 1, axis=0) * x[0]
np.count_nonzero(x > 0) * x
np.isnan(x) + x; np.isfinite(x) * x; np.isinf(x) + x; np.nan_to_num(x); np.isclose(x, 0.3) + x
np.sum(x); x.sum(dtype=float); np.prod(x); np.mean(x); M(x).mean(axis=0)
M(x).sum(1, keepdims=True)
np.max(x); x.min(); np.max(abs(x)); M(x).max(axis=1); np.min(M(x), axis=(0, 1))
np.max(x, initial=1.5); np.ptp(x)
M(x) - M(x).max(-1, keepdims=True); np.var(x); x.var(ddof=1); np.std(x); M(x).std(axis=0, ddof=1)
np.average(x, weights=C); np.cumsum(x); np.cumprod(x); np.maximum.accumulate(x)
np.logaddexp.reduce(x)
np.diff(x); np.trapezoid(x ** 2, C); np.convolve(x, [1, -2, 1]); np.subtract.outer(x, x) ** 2
np.exp(x - x.max()) / np.exp(x - x.max()).sum(); (x - x.mean()) / x.std()
x @ x; A @ x; x @ A @ x; np.maximum(A.dot(x), 0); np.dot(x, C); np.inner(x, x); np.vdot(x, C)
np.outer(x, C)
np.tensordot(x, x, 1); np.tensordot(M(x), M(x)) * x[0]; np.einsum("i,ij,j", x, A, x)
np.kron(x, x[:2])
np.cross(x[:3], x[1:]); np.trace(M(x)); np.diag(x) @ A; np.triu(np.outer(x, x))
np.linalg.matrix_power(M(x), 3)
np.interp(x, [-1, 0, 1], [2, 0, 3]); np.interp(x[0], [-1, 0, 1], [2, 0, 3])
np.interp([0.7, 9], np.sort(C), x)
np.polyval([1, -2, 3], x); np.polyval(x, 0.5); np.polyval(x, C); np.polyval(C, x[0])
np.exp(np.concatenate([x, [1.0]])); np.exp(np.stack([x[0], 1.0])); np.sin(np.append(x, 0))
np.hstack([x, C])
np.vstack([x, C]).max(0); np.cos(np.pad(x, 1)); np.roll(x, 1) * x; np.flip(x); np.tile(x, 2)
np.repeat(x, 2)
x[[0, 2]] * x[::2]; x[:, None] * x; M(x).T.ravel(); np.squeeze(x[:1]); x[:1].reshape(()) * x[1]
np.array(x[0])
np.exp(np.array([x[0], 1.0], like=x)); np.exp(np.zeros_like(x)) * x; np.ones_like(x) + x
np.full_like(x, x[0])
x.astype(float); np.sign(np.atleast_1d(x[0])) * x; np.maximum(*np.meshgrid(x, C))
np.maximum(*np.split(x, 2))
(x > 0) @ (x > -1) * x; (x > 0).dot(x > -1) * x; np.sum(x, where=C > 1)
(np.where(C > 1, x > 0, x < 0) + np.maximum(x > 1, x > 0)) * x
np.isclose(x[0], 1, atol=1) * x; np.isclose(1, x[0], atol=1) * x; ~np.isnan(x[0]) * x
filled(x); rectified(x); accumulated(x)
special.expit(x); special.erf(x); special.erfc(x[0]); special.gammaln(x * x); special.ndtr(x)
special.digamma(x * x)
special.logit((x + 3) / 6); special.log_expit(x); special.xlogy(C, x * x); special.xlog1py(x, C)
special.betaln(C, x * x)
np.linalg.norm(x); np.linalg.norm(x, 1); np.linalg.norm(x, np.inf); np.linalg.norm(M(x), axis=1)
np.linalg.norm(M(x))
np.linalg.solve(M(x), C[:2]); np.linalg.solve(A, x); np.linalg.inv(M(x)); np.linalg.det(M(x))
np.linalg.slogdet(M(x))[1]; np.linalg.slogdet(M(x)).sign * x
np.exp(np.linalg.cholesky(M(x) @ M(x).T))
"""
EXPRESSIONS = [text for line in TABLE.strip().splitlines() for text in line.split("; ")]
FIRST, SECOND = np.array([0.3, -1.2, 0.8, 1.7]), np.array([-0.6, 1.4, -1.9, -0.2])
C = np.array([0.5, 2.0, 1.1, 3.0])
A = np.random.default_rng(0).normal(size=(4, 4))
GAPS = np.array([np.nan, 0.1, 0.2, np.nan])


def M(x):
    return x.reshape(2, 2)


def filled(x):
    out = np.zeros_like(x)
    out[0], out[2:] = x[0] * x[1], x[:2]
    return np.exp(out)


def rectified(x):
    y = x.copy()
    y[y < 0] = 0
    return y


def accumulated(x):
    total = np.zeros(4, like=x)
    total += x
    total *= x
    np.add.at(total, [0, 0], x[:2])
    return np.maximum(total, 0.5, out=total)


def function_of(text):
    return eval(f"lambda x: {text}", {**globals(), "special": special})


def differences(f, x, h=1e-6):
    return np.stack([(f(x + step) - f(x - step)) / (2 * h) for step in h * np.eye(len(x))], -1)


def check(text, backend):
    f = function_of(text)
    compiled = ad.compile(f, backend=backend)
    jacobian = ad.compile(ad.jacobian(f), backend=backend)
    for x in (FIRST, SECOND):
        slopes = pytest.approx(differences(f, x), rel=1e-5, abs=1e-7)
        assert ad.vjp(f, x)[0] == pytest.approx(f(x))
        assert ad.jacobian(f)(x) == slopes
        assert compiled(x) == pytest.approx(f(x)) and np.shape(compiled(x)) == np.shape(f(x))
        assert jacobian(x) == slopes


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression(text):
    check(text, "numpy")


@pytest.mark.parametrize("text", EXPRESSIONS[::12])
def test_an_expression_in_machine_code(text):
    pytest.importorskip("llvmlite")
    check(text, "native")


@pytest.mark.parametrize(
    "text", ["np.sum(x[x > 0])", "np.sort(x)", "np.median(x)", "x[np.argmax(x)]", "np.nanmean(x)"]
)
def test_what_depends_on_the_order_is_recorded_but_not_compiled(text):
    f = function_of(text)
    assert ad.jacobian(f)(SECOND) == pytest.approx(differences(f, SECOND))
    with pytest.raises(ad.TraceError, match="where"):
        ad.compile(f)(SECOND)


def test_derivatives_nest_and_examples_compile():
    f = function_of("np.sum(special.gammaln(np.exp(np.clip(x, -1, 1)))) * np.std(x)")
    assert ad.hessian(f)(FIRST) == pytest.approx(differences(ad.grad(f), FIRST), abs=1e-6)
    value, gradient = ad.compile(f, FIRST, backend="numpy").value_and_grad(SECOND)
    assert value == pytest.approx(f(SECOND))
    assert gradient == pytest.approx(differences(f, SECOND))


@pytest.mark.parametrize("text", ["np.linalg.norm(x) ** 2", "np.linalg.norm(x)", "np.std(x)"])
def test_the_slope_at_the_kink_is_zero(text):
    gradient = ad.grad(function_of(text))
    for g in (gradient, ad.compile(gradient, FIRST, backend="numpy")):
        assert g(np.zeros(4)).tolist() == [0, 0, 0, 0]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("text", "way_out"),
    [
        ("np.zeros(2).__setitem__(0, x[0])", "zeros_like"),
        ("np.zeros(4).__iadd__(x)", "zeros_like"),
        ("np.asarray(x, float)", "asanyarray"),
        ("np.exp(np.array([x[0], 1.0]))", "np.stack"),
        ("np.linalg.det(np.array([[x[0], 1], [2, x[1]]]))", "like=x"),
        ("np.linalg.eigvalsh(M(x))", "ad.primitive"),
        ("np.sinc(x[0])", "np.sinc has no derivative"),
        ("special.j0(x)", "ad.primitive"),
        ("M(x) * np.matrix(M(C))", "np.matrix"),
    ],
)
@pytest.mark.parametrize("transform", [ad.jacobian, ad.compile])
def test_what_cannot_work_says_what_to_write(transform, text, way_out):
    with pytest.raises((TypeError, ad.TraceError), match=way_out):
        transform(function_of(text))(FIRST)


def test_a_compiled_mask_is_an_array_of_bools():
    mask = ad.compile(lambda x: (x > 0) + (x < -1), backend="numpy")(SECOND)
    assert mask.dtype == bool and mask.tolist() == [False, True, True, False]


def test_masks_and_labels_survive_a_ufunc():
    data = np.ma.array(C, mask=[0, 1, 0, 0])
    assert ad.grad(lambda x: np.sum(np.hypot(0, x) / data))(C) == pytest.approx(
        [2, 0, 1 / 1.1, 1 / 3]
    )
    assert ad.grad(lambda x: np.sum(data * x))(C).tolist() == [0.5, 0, 1.1, 3]
    series = pd.Series(C, list("abcd"))
    assert ad.grad(lambda x: (x * series)["b"])(C).tolist() == [0, 2, 0, 0]
    assert ad.grad(lambda p: np.exp(series * p).sum())(0.0) == pytest.approx(C.sum())


def test_numpy_is_not_imported_until_it_is_needed():
    code = "import autodiff, sys; autodiff.grad(autodiff.sin)(1); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("number", [ad.Value(2.0), ad.Dual(2.0, 1.0)])
def test_numpy_compares_single_numbers(number):
    assert np.isclose(number, 2) and np.allclose(2, number) and not np.isclose(number, np.inf)
    assert np.less(number, 3) is np.True_ and np.array_equal(number, 2)
