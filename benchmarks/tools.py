"""Everything else that users call, on a small and a large input; the transforms beside autograd."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import autodiff as ad
import nn
from benchmarks.engine import polynomial_fit, rosenbrock
from benchmarks.harness import duration, peer, print_races, print_table, race


def transforms(inputs):
    scalars, point = rosenbrock(8 * inputs)
    x, ones, autograd = np.array(point), np.ones(inputs), peer("autograd")

    def f(x):
        return scalars(list(x))

    def residuals(x):
        xs = list(x)
        return [b - a * a for a, b in zip(xs, xs[1:], strict=False)]

    def stacked(x):
        return peer("autograd.numpy").array(residuals(x))

    pairs = {
        "`grad`": (lambda: ad.grad(f)(x), lambda: autograd.grad(f)(x)),
        "`value_and_grad`": (
            lambda: ad.value_and_grad(f)(x),
            lambda: autograd.value_and_grad(f)(x),
        ),
        "`jvp`": (lambda: ad.jvp(f, (x,), (ones,)), lambda: autograd.make_jvp(f)(x)(ones)),
        "`vjp`": (lambda: ad.vjp(f, x)[1](1.0), lambda: autograd.make_vjp(f)(x)[0](1.0)),
        "`jacobian`": (lambda: ad.jacobian(residuals)(x), lambda: autograd.jacobian(stacked)(x)),
        "`hessian`": (lambda: ad.hessian(f)(x), lambda: autograd.hessian(f)(x)),
    }
    return {
        f"{name}, {inputs} inputs": race({"ours": ours, "autograd": autograd and theirs}, rounds=3)
        for name, (ours, theirs) in pairs.items()
    }


def on_a_graph(nodes):
    f, point = polynomial_fit(nodes)
    leaves = list(map(ad.Value, point))
    root = f(leaves)
    return {
        "`Dual` arithmetic": lambda: f([ad.Dual(x, 1) for x in point]),
        "`forward`": lambda: root.forward({leaves[0]: 1}),
        "`gradcheck`, 4 inputs": lambda: ad.gradcheck(f, point),
        "`count_ops`": lambda: ad.count_ops(root),
        "`table`": lambda: str(ad.table(root)),
        "`draw(...).svg`": lambda: ad.draw(root).svg,
        "`steps(...).html`": (lambda: ad.steps(root).html) if nodes < 150 else None,
    }


def on_a_model(sizes, path):
    model, X = nn.MLP(sizes[0], sizes[1:], rng=0), np.ones((1000, sizes[0]))
    return {
        "building it": lambda: nn.MLP(sizes[0], sizes[1:], rng=0),
        "`save`": lambda: model.save(path),
        "`load`": lambda: model.load(path),
        "`predict`, 1,000 rows": lambda: nn.predict(model, X),
        "`gradient_flow`, 1,000 rows": lambda: nn.gradient_flow(
            model, X, X[:, 0], nn.cross_entropy
        ),
        "`nn.draw(...).svg`": lambda: nn.draw(model).svg,
    }


def print_sizes(title, cases):
    times = [race(calls, check=False, rounds=1) for calls in cases.values()]
    rows = [[name, *(duration(t[name]) if name in t else "–" for t in times)] for name in times[0]]
    print_table(title, ["", *cases], rows)


def run():
    print_races(
        "Transforms of Rosenbrock's function, written on scalars", transforms(4) | transforms(100)
    )
    print_sizes("Tools on a graph", {f"{n:,} nodes": on_a_graph(n) for n in (50, 10_000, 100_000)})
    with tempfile.TemporaryDirectory() as folder:
        models = {
            "2-16-16-2": [2, 16, 16, 2],
            "64-32×8-10": [64, *[32] * 8, 10],
            "784-128-10": [784, 128, 10],
        }
        path = Path(folder, "model.npz")
        print_sizes(
            "Tools on a model", {name: on_a_model(sizes, path) for name, sizes in models.items()}
        )

        def command(*options):
            words = [sys.executable, "-m", "autodiff", "x1*x2 + exp(x1 - x2)", "x1=1", "x2=1"]
            return lambda: subprocess.run([*words, *options], check=True, capture_output=True)

        commands = {
            "`autodiff`": command(),
            "with `--svg`": command("--svg", Path(folder, "a.svg")),
        }
        print_sizes("The command", {"start to end": commands})
