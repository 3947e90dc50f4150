"""Everyday mathematics: high derivatives, and a maximum-likelihood fit with SciPy."""

import functools
import math

import numpy as np

import autodiff as ad
from benchmarks.harness import duration, once, peer, print_races, print_table, race

jax, jet = peer("jax"), peer("jax.experimental.jet")
sympy, ring_series = peer("sympy"), peer("sympy.polys.ring_series")
autograd, autograd_special = peer("autograd"), peer("autograd.scipy.special")
optimize = peer("scipy.optimize")

POINT, ORDER = 0.5, 20


def curve(m, x):
    return m.exp(m.sin(x)) / (1 + x**2)


def our_derivative(order=ORDER):
    return ad.derivatives(functools.partial(curve, ad), POINT, order)[-1]


def by_sympy_diff():
    sympy.core.cache.clear_cache()  # Or a second call would only look up the first one's answer.
    x = sympy.Symbol("x")
    return sympy.diff(curve(sympy, x), x, ORDER, simplify=False).xreplace({x: sympy.Float(POINT)})


def by_sympy_series():
    """SymPy's quickest way, for which the function is rewritten in calls on truncated series."""
    _, t = sympy.ring("t", sympy.RR)
    x, terms = POINT + t, ORDER + 1
    above = ring_series.rs_exp(ring_series.rs_sin(x, t, terms), t, terms)
    below = ring_series.rs_series_inversion(1 + x**2, t, terms)
    return ring_series.rs_mul(above, below, t, terms).coeff(t**ORDER) * math.factorial(ORDER)


def by_jet(x):
    line = [1.0] + [0.0] * (ORDER - 1)
    return jet.jet(functools.partial(curve, jax.numpy), (x,), (line,))[1][-1]


def high_derivatives():
    jitted = jax and jax.jit(by_jet)
    contenders = {
        "ours": our_derivative,
        "SymPy `diff`": sympy and by_sympy_diff,
        "SymPy `ring_series`": sympy and by_sympy_series,
        "JAX `jet`": jax and (lambda: float(by_jet(POINT))),
        "JAX `jet`, jitted": jax and (lambda: float(jitted(POINT))),
    }
    firsts = {name: once(call)[0] for name, call in contenders.items() if call}
    races = {"first call": firsts, "later calls": race(contenders, rounds=2)}
    print_races(f"Derivative {ORDER} of exp(sin x) / (1 + x²)", races)

    orders = [10, 20, 40, 80]
    times = race({n: functools.partial(our_derivative, n) for n in orders}, check=False, rounds=3)
    powers = [f"{math.log2(times[n] / times[n // 2]):.1f}" for n in orders[1:]]
    rows = [["time", *map(duration, times.values())], ["power of the order", "–", *powers]]
    print_table("How our time grows with the order", ["order", *orders], rows)


def student_t(m, lgamma, mean_of, p, xs):
    """Minus the mean log-likelihood, in the centre and the logs of the scale and the freedom."""
    centre, scale, freedom = p[0], m.exp(p[1]), m.exp(p[2])
    tails = mean_of(lambda x: m.log1p(((x - centre) / scale) ** 2 / freedom), xs)
    height = lgamma((freedom + 1) / 2) - lgamma(freedom / 2) - m.log(freedom * math.pi) / 2 - p[1]
    return (freedom + 1) / 2 * tails - height


def our_loss(p, xs):
    return student_t(ad, ad.lgamma, lambda f, xs: ad.mean(ad.map(f, xs)), p, xs)


def autograd_loss(p, xs):
    return student_t(autograd.numpy, autograd_special.gammaln, lambda f, xs: f(xs).mean(), p, xs)


def compiled(backend):
    loss, hessian = (ad.compile(f, backend=backend) for f in (our_loss, ad.hessian(our_loss)))
    return loss.value_and_grad, hessian


def likelihood_fit():
    xs = 1 + 2 * np.random.default_rng(0).standard_t(4, 1000)

    def fit(both, hessian):
        return optimize.minimize(both, np.zeros(3), (xs,), "trust-exact", jac=True, hess=hessian).x

    makers = {"ours": lambda: compiled("auto"), "ours, NumPy": lambda: compiled("numpy")}
    if autograd:
        makers["autograd"] = lambda: (
            autograd.value_and_grad(autograd_loss),
            autograd.hessian(autograd_loss),
        )
    afresh = {name: lambda make=make: fit(*make()) for name, make in makers.items()}
    again = {name: functools.partial(fit, *make()) for name, make in makers.items()}
    races = {"build time included": race(afresh), "once built": race(again)}
    title = "A Student-t fit to 1,000 points, by `trust-exact`"
    print_races(title, races, ours=("ours", "ours, NumPy"))


def run():
    high_derivatives()
    if optimize:
        likelihood_fit()
