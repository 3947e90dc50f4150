"""One plot: the time for a value and a gradient, against the size of the graph."""

from pathlib import Path

import autodiff as ad
from benchmarks import engine, programs
from benchmarks.harness import peer, race

PLOT = Path(__file__).parent.parent / "docs" / "images" / "scaling.png"


def times_at(steps):
    scalars, arrays, point = programs.lorenz(steps)

    def recorded(leaf):
        return engine.taped(leaf, lambda p: scalars(p, ad), point.tolist())

    def gradient_of(call):
        return lambda: call()[1]

    contenders = {
        "ours, recorded": recorded(ad.Value),
        "ours, compiled to Python": gradient_of(programs.ours(scalars, point, "numpy")),
    }
    if peer("llvmlite"):
        contenders["ours, native"] = gradient_of(programs.ours(scalars, point, "native"))
    if micrograd := peer("micrograd.engine"):
        contenders["micrograd"] = recorded(micrograd.Value)
    if peer("casadi"):
        calls = programs.casadi_calls(programs.casadi_function(scalars, point), point)
        contenders |= {name: gradient_of(call) for name, call in calls.items()}
    if peer("jax"):
        contenders["JAX"] = gradient_of(programs.jitted(arrays, point))
    nodes = len(scalars(list(map(ad.Value, point)), ad).nodes())
    return nodes, race(contenders, rounds=3)


def run():
    if not (figures := peer("matplotlib.figure")):
        return
    sizes, races = zip(*map(times_at, (100, 300, 1000, 3000, 10_000)), strict=True)
    figure = figures.Figure(figsize=(8, 4.2), layout="constrained")
    ax = figure.subplots()
    for name, marker in zip(races[0], "os^vDPX", strict=False):
        style = "-" if name.startswith("ours") else ":"
        ax.loglog(sizes, [times[name] for times in races], style + marker, label=name)
    ax.set(
        xlabel="nodes", ylabel="seconds", title="Value and gradient of the unrolled Lorenz system"
    )
    ax.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(PLOT)
    print("![Time against the size of the graph](images/scaling.png)\n")
