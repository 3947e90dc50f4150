"""Value and gradient of scalar programs through `ad.compile`, beside CasADi and JAX.

Each program is written once on scalars, for us and CasADi, with `m` as the module of `sin` and
its like; and once on arrays, as a user of JAX would.
"""

import numpy as np

import autodiff as ad
from benchmarks.harness import once, peer, print_races, race

RANDOM = np.random.default_rng(0)


def rosenbrock(n):
    def scalars(x, m):
        return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:], strict=False))

    def arrays(x, jax):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    return scalars, arrays, RANDOM.normal(size=n)


def recurrence(start, step, finish, data, point):
    """A program that runs `state = step(state, datum, p, m)` over the data."""

    def scalars(p, m):
        state = start(p)
        for datum in data.tolist():
            state = step(state, datum, p, m)
        return finish(state)

    def arrays(p, jax):
        return finish(
            jax.lax.scan(
                lambda state, datum: (step(state, datum, p, jax.numpy), None), start(p), data
            )[0]
        )

    return scalars, arrays, np.array(point)


def lorenz(steps):
    def step(state, _, p, m):
        x, y, z = state
        dt = 2 / steps
        return x + dt * (p[0] * (y - x)), y + dt * (x * (p[1] - z) - y), z + dt * (x * y - p[2] * z)

    return recurrence(
        lambda p: (p[3], p[4], p[5]),
        step,
        lambda s: s[0] * s[1] + s[2],
        np.zeros(steps),
        [10, 28, 8 / 3, 1, 1, 1],
    )


def pendulum(steps):
    def step(state, time, p, m):
        angle, speed = state
        speed = speed + 0.005 * (m.cos(p[2] * time) - p[0] * m.sin(angle) - p[1] * speed)
        return angle + 0.005 * speed, speed

    return recurrence(
        lambda p: (p[3], p[4]),
        step,
        lambda s: s[0] * s[1],
        0.005 * np.arange(steps),
        [9.8, 0.2, 1.3, 1.0, 0.1],
    )


def garch(steps):
    def step(state, change, p, m):
        variance, total = state
        return p[0] + p[1] * change**2 + p[2] * variance, total + m.log(
            variance
        ) + change**2 / variance

    return recurrence(
        lambda p: (p[3], 0.0), step, lambda s: s[1], RANDOM.normal(size=steps), [0.1, 0.1, 0.8, 1.0]
    )


def determinant(n):
    def by_minors(rows):
        if len(rows) == 1:
            return rows[0][0]
        total = 0
        for j, entry in enumerate(rows[0]):
            term = entry * by_minors([row[:j] + row[j + 1 :] for row in rows[1:]])
            total = total - term if j % 2 else total + term
        return total

    def scalars(x, m):
        return by_minors([list(x[i * n : (i + 1) * n]) for i in range(n)])

    return scalars, lambda x, jax: jax.numpy.linalg.det(x.reshape(n, n)), RANDOM.normal(size=n * n)


def least_squares(n):
    times, heights = np.linspace(0, 5, n), RANDOM.normal(size=n)

    def error(p, t, y, m):
        return (p[0] * m.exp(-p[1] * t) * m.sin(p[2] * t + p[3]) - y) ** 2

    def scalars(p, m):
        return sum(error(p, t, y, m) for t, y in zip(times.tolist(), heights.tolist(), strict=True))

    return (
        scalars,
        lambda p, jax: error(p, times, heights, jax.numpy).sum(),
        np.array([1, 0.3, 2, 0.5]),
    )


def cluster(n):
    first, second = np.triu_indices(n, 1)

    def energy(squared_distance):
        inverse_sixth = 1 / squared_distance**3
        return inverse_sixth * (inverse_sixth - 2)

    def scalars(x, m):
        pairs = zip(first.tolist(), second.tolist(), strict=True)
        return sum(
            energy(sum((x[3 * i + k] - x[3 * j + k]) ** 2 for k in range(3))) for i, j in pairs
        )

    def arrays(x, jax):
        atoms = x.reshape(n, 3)
        return energy(((atoms[first] - atoms[second]) ** 2).sum(axis=1)).sum()

    return scalars, arrays, 3 * RANDOM.normal(size=3 * n)


PROGRAMS = {
    "Rosenbrock, 10 inputs": lambda: rosenbrock(10),
    "Rosenbrock, 1,000 inputs": lambda: rosenbrock(1000),
    "Lorenz system, 2,000 steps": lambda: lorenz(2000),
    "7×7 determinant by minors": lambda: determinant(7),
    "least squares, 1,000 points": lambda: least_squares(1000),
    "driven pendulum, 1,000 steps": lambda: pendulum(1000),
    # These two played no part in tuning.
    "GARCH likelihood, 1,500 days": lambda: garch(1500),
    "Lennard-Jones, 38 atoms": lambda: cluster(38),
}


def ours(scalars, point, backend="auto"):
    fast = ad.compile(lambda x: scalars(list(x), ad), point, backend=backend)
    fast.value_and_grad(point)
    return lambda: fast.value_and_grad(point)


def casadi_function(scalars, point):
    casadi = peer("casadi")
    x = casadi.SX.sym("x", len(point))
    value = scalars(casadi.vertsplit(x), casadi)
    return casadi.Function("f", [x], [value, casadi.gradient(value, x)])


def casadi_calls(function, point):
    buffer, evaluate = function.buffer()
    results = np.zeros(1), np.zeros(len(point))
    buffer.set_arg(0, memoryview(point))
    for i, result in enumerate(results):
        buffer.set_res(i, memoryview(result))

    def buffered(buffer=buffer):
        evaluate()
        return results

    return {"CasADi": lambda: function(point), "CasADi, buffers": buffered}


def jitted(arrays, point):
    jax = peer("jax")
    function = jax.jit(jax.value_and_grad(lambda x: arrays(x, jax)))
    return lambda: jax.block_until_ready(function(point))


def build_times(scalars, point):
    builders = {"ours": lambda: ours(scalars, point)}
    if peer("casadi"):
        builders["CasADi"] = lambda: casadi_function(scalars, point)
    return {name: min(once(build)[0] for _ in range(2)) for name, build in builders.items()}


def run():
    calls, builds = {}, {}
    for name, make in PROGRAMS.items():
        scalars, arrays, point = make()
        contenders = {
            "ours": ours(scalars, point),
            "ours, no llvmlite": ours(scalars, point, "numpy"),
        }
        if peer("casadi"):
            contenders |= casadi_calls(casadi_function(scalars, point), point)
        contenders["JAX"] = peer("jax") and jitted(arrays, point)
        calls[name], builds[name] = race(contenders, rounds=3), build_times(scalars, point)
    print_races("Value and gradient of a scalar program, per call", calls, mean=True)
    scalars, _, point = lorenz(21_000)
    builds["Lorenz system, 21,000 steps (300,000 nodes)"] = build_times(scalars, point)
    print_races("Building it", builds)
