"""Programs with loops over data and over time: value and gradient, beside JAX.

Each is written once on scalars, with `loops` as the module of `map` and `scan`: ours, or Python's
own loops. The data are arguments, for us and for JAX. `times` makes a program so much larger.
"""

import functools
import math
import tracemalloc
from types import SimpleNamespace

import numpy as np

import autodiff as ad
from benchmarks.harness import duration, once, peer, print_races, print_table, race

jax = peer("jax")
jnp = jax and jax.numpy


def python_scan(f, carry, xs=None, length=None):
    ys = []
    for x in [None] * length if xs is None else xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, ys


PYTHON = SimpleNamespace(map=lambda f, *xs: list(map(f, *xs)), scan=python_scan)


def normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape)


def least_squares(times):
    """A polynomial of 128 terms, fitted to the sign of t on [-1, 1]."""

    def scalars(loops, coefficients, ts, signs):
        def squared_error(t, sign):
            value = 0
            for coefficient in coefficients[::-1]:
                value = value * t + coefficient
            return (sign - value) ** 2

        return ad.sum(loops.map(squared_error, ts, signs)) / 2

    def arrays(coefficients, ts, signs):
        return ((signs - jnp.polyval(coefficients[::-1], ts)) ** 2).sum() / 2

    ts = np.linspace(-1, 1, 1024 * times)
    return scalars, arrays, (normal(128), ts, np.sign(ts))


def log_sum_exp(times):
    """The shift is not held constant, so the derivative goes through the `max`."""

    def scalars(loops, xs):
        top = ad.max(xs)
        return top + ad.log(ad.sum(loops.map(lambda x: ad.exp(x - top), xs)))

    def arrays(xs):
        return xs.max() + jnp.log(jnp.exp(xs - xs.max()).sum())

    return scalars, arrays, (normal(80_000 * times),)


def runge_kutta(times):
    """Ten steps of the classic method on y₀′ = x₀ and yᵢ′ = xᵢ·yᵢ₋₁, from y = 0 to time 2."""
    h = 0.2

    def scalars(loops, xs):
        def slope(y):
            return loops.map(lambda x, before: x * before, xs, [1.0, *y[:-1]])

        def moved(y, k, by):
            return loops.map(lambda a, b: a + by * b, y, k)

        def step(y, _):
            k1 = slope(y)
            k2 = slope(moved(y, k1, h / 2))
            k3 = slope(moved(y, k2, h / 2))
            k4 = slope(moved(y, k3, h))
            mean = loops.map(lambda a, b, c, d: a + 2 * b + 2 * c + d, k1, k2, k3, k4)
            return moved(y, mean, h / 6), None

        return ad.sum(loops.scan(step, [0.0] * len(xs), length=10)[0])

    def arrays(xs):
        def slope(y):
            return xs * jnp.concatenate([jnp.ones(1), y[:-1]])

        def step(y, _):
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            k4 = slope(y + h * k3)
            return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

        return jax.lax.scan(step, jnp.zeros_like(xs), length=10)[0].sum()

    return scalars, arrays, (np.linspace(0, 1, 1000 * times),)


def squared_distance(x, y):
    differences = [a - b for a, b in zip(x, y, strict=True)]
    return ad.dot(differences, differences)


def k_means(times):
    def scalars(loops, centres, points):
        def nearest(point):
            return -ad.max([-squared_distance(point, centre) for centre in centres])

        return ad.sum(loops.map(nearest, points))

    def arrays(centres, points):
        return ((points[:, None] - centres) ** 2).sum(axis=-1).min(axis=1).sum()

    return scalars, arrays, (normal(10, 8) + 0.1, normal(1000 * times, 8))


def gaussian_mixture(times):
    """In two dimensions. A component is a log-weight, a mean, and a triangular factor of 1/Σ."""

    def scalars(loops, components, points):
        def log_density(point):
            terms = []
            for weight, mean_x, mean_y, a, b, c in components:
                x, y = point[0] - mean_x, point[1] - mean_y
                u, v = ad.exp(a) * x, c * x + ad.exp(b) * y
                terms.append(weight + a + b - (u * u + v * v) / 2)
            return ad.logsumexp(terms)

        total = ad.sum(loops.map(log_density, points))
        return total - len(points) * ad.logsumexp(components[:, 0])

    def arrays(components, points):
        weight, mean_x, mean_y, a, b, c = components.T
        x, y = points[:, :1] - mean_x, points[:, 1:] - mean_y
        u, v = jnp.exp(a) * x, c * x + jnp.exp(b) * y
        terms = weight + a + b - (u * u + v * v) / 2
        return jax.nn.logsumexp(terms, axis=1).sum() - len(points) * jax.nn.logsumexp(weight)

    return scalars, arrays, (normal(5, 6) / 2, normal(1000 * times, 2))


def lstm(times):
    """Two layers of 14 units whose gates have diagonal weights, predicting the next bits."""

    def cell(m, weights, x, hidden, memory):
        forget, write = (
            m.sigmoid(x * weights[0] + weights[1]),
            m.sigmoid(hidden * weights[2] + weights[3]),
        )
        read, change = (
            m.sigmoid(x * weights[4] + weights[5]),
            m.tanh(hidden * weights[6] + weights[7]),
        )
        memory = memory * forget + write * change
        return read * m.tanh(memory), memory

    def scalars(loops, weights, bits):
        def step(state, pair):
            x, target = pair
            new_state = []
            for layer, (hiddens, memories) in zip(weights, state, strict=True):
                units = zip(layer.T, x, hiddens, memories, strict=True)
                x, memories = map(list, zip(*(cell(ad, *unit) for unit in units), strict=True))
                new_state.append((x, memories))
            total = ad.log(ad.sum([ad.exp(z) for z in x]) + 2)
            return new_state, ad.dot(target, [total - z for z in x])

        return ad.mean(loops.scan(step, [([0.0] * 14, [0.0] * 14)] * 2, bits)[1])

    def arrays(weights, bits):
        m = SimpleNamespace(sigmoid=jax.nn.sigmoid, tanh=jnp.tanh)

        def step(state, pair):
            x, new_state = pair[0], []
            for layer, (hidden, memory) in zip(weights, state, strict=True):
                x, memory = cell(m, layer, x, hidden, memory)
                new_state.append((x, memory))
            return new_state, pair[1] @ (jnp.log(jnp.exp(x).sum() + 2) - x)

        return jax.lax.scan(step, [(jnp.zeros(14), jnp.zeros(14))] * 2, bits)[1].mean()

    bits = (normal(1024 * times + 1, 14) > 0) * 1.0
    return scalars, arrays, (normal(2, 8, 14), np.stack([bits[:-1], bits[1:]], axis=1))


def simulation(times):
    """A damped, stiffening spring, by semi-implicit Euler steps."""

    def program(loops, p):
        def step(state, _):
            x, speed = state
            speed = speed - 1e-4 * (p[0] * x + p[1] * x * x * x + p[2] * speed)
            return (x + 1e-4 * speed, speed), None

        (x, speed), _ = loops.scan(step, (p[3], 0.0), length=100_000 * times)
        return x * x + speed * speed

    return program, lambda p: program(jax.lax, p), (np.array([4.0, 1.0, 0.01, 1.0]),)


def hidden_markov(times):
    """The forward algorithm, in logarithms, for 8 states with normal emissions."""

    def scalars(loops, p, observations):
        moves, means = p[:-1], p[-1]

        def step(beliefs, y):
            arrivals = [ad.logsumexp(beliefs + column) for column in moves.T]
            return [x - (y - mean) ** 2 / 2 for x, mean in zip(arrivals, means, strict=True)], None

        return ad.logsumexp(loops.scan(step, [0.0] * 8, observations)[0])

    def arrays(p, observations):
        def step(beliefs, y):
            arrivals = jax.nn.logsumexp(beliefs[:, None] + p[:-1], axis=0)
            return arrivals - (y - p[-1]) ** 2 / 2, None

        return jax.nn.logsumexp(jax.lax.scan(step, jnp.zeros(8), observations)[0])

    return scalars, arrays, (normal(9, 8), normal(500 * times))


def curve_fit(times):
    """Three damped oscillations, fitted by a robust loss."""

    def loss(m, p, t, y):
        curve = sum(a * m.exp(-b * b * t) * m.cos(c * t + d) for a, b, c, d in p)
        return m.log1p((curve - y) ** 2)

    def scalars(loops, p, ts, ys):
        return ad.mean(loops.map(functools.partial(loss, ad, p), ts, ys))

    ts = np.linspace(0, 5, 2000 * times)
    return scalars, lambda *args: loss(jnp, *args).mean(), (normal(3, 4), ts, normal(len(ts)))


PROGRAMS = {
    "polynomial least squares, 1,024 points, 128 terms": least_squares,
    "log-sum-exp of 80,000, through its `max`": log_sum_exp,
    "Runge–Kutta, 1,000 states, 10 steps": runge_kutta,
    "k-means, 10 centres, 1,000 points in 8 dimensions": k_means,
    "Gaussian mixture, 5 components, 1,000 points": gaussian_mixture,
    "LSTM, 2 layers, 1,024 steps": lstm,
    "a simulation of 100,000 steps": simulation,
    "hidden Markov model, 8 states, 500 steps (untuned)": hidden_markov,
    "robust curve fit, 2,000 points (untuned)": curve_fit,
}


def ours(scalars, args, loops=ad, backend="auto"):
    fast = ad.compile(functools.partial(scalars, loops), backend=backend)
    return lambda: fast.value_and_grad(*args)


def jitted(arrays, args):
    both, args = jax.jit(jax.value_and_grad(arrays)), list(map(jnp.asarray, args))
    return lambda: jax.block_until_ready(both(*args))


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return math.ceil(peak / 2**20)


def run():
    for times in (1, 10):
        calls, builds = {}, []
        for name, make in PROGRAMS.items():
            scalars, arrays, args = make(times)
            contenders = {"ours": ours(scalars, args), "JAX": jax and jitted(arrays, args)}
            firsts = [once(call)[0] if call else math.nan for call in contenders.values()]
            calls[name] = race(contenders, rounds=3)
            is_quick = firsts[0] < 5  # Counting the memory takes several times as long.
            memory = f"{peak_megabytes(ours(scalars, args))} MB" if is_quick else "–"
            unrolled = [once(ours(scalars, args, PYTHON))[0]] if times == 1 else []
            builds.append([name, *map(duration, firsts), memory, *map(duration, unrolled)])
        size = "" if times == 1 else ", at ten times the size"
        print_races(f"Value and gradient of a program with loops{size}", calls, mean=True)
        headings = ["", "ours", "JAX", "our peak memory", "ours, with Python's loops"]
        print_table(f"Its first call{size}", headings[: len(builds[0])], builds)
