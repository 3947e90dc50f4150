"""Recording a graph and sweeping it backward, beside other engines on scalars."""

import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np

import autodiff as ad
from benchmarks.harness import peer, print_races, print_table, race, race_apart


def rosenbrock(nodes):
    def f(x):
        return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:], strict=False))

    return f, [0.5 + i / nodes for i in range(nodes // 8)]


def oscillator(nodes):
    def f(start):
        x, v, damping = start
        for _ in range(nodes // 6):
            x, v = x + 0.001 * v, v - 0.001 * (x + damping * v)
        return x * x + v * v

    return f, [1.0, 0.0, 0.3]


def polynomial_fit(nodes):
    xs = [i / nodes for i in range(nodes // 9)]

    def f(c):
        return sum((((c[3] * x + c[2]) * x + c[1]) * x + c[0] - x) ** 2 for x in xs)

    return f, [0.1, 0.2, 0.3, 0.4]


PROGRAMS = {"Rosenbrock": rosenbrock, "unrolled ODE": oscillator, "polynomial fit": polynomial_fit}


def taped(leaf, f, point):
    def gradient():
        leaves = [leaf(x) for x in point]
        f(leaves).backward()
        return [x.grad for x in leaves]

    return gradient


def gradient_by(engine, program, nodes):
    f, point = program(nodes)
    library = peer(engine)
    if engine == "autograd":
        return lambda: library.grad(lambda x: f(list(x)))(np.array(point))
    if engine == "torch":
        return taped(partial(library.tensor, dtype=library.float64, requires_grad=True), f, point)
    return taped(library.Value, f, point)


def contenders(program, nodes):
    engines = {"ours": "autodiff", "micrograd": "micrograd.engine"}
    if nodes <= 50_000:
        engines |= {"autograd": "autograd", "PyTorch": "torch"}
    return {
        name: peer(engine) and partial(gradient_by, engine, program, nodes)
        for name, engine in engines.items()
    }


def bytes_a_node(f, point):
    tracemalloc.start()
    root = f([ad.Value(x) for x in point])
    recorded = tracemalloc.get_traced_memory()[0]
    root.backward()
    swept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return [round(size / len(root.nodes())) for size in (recorded, swept, peak)]


def python(code):
    return lambda: subprocess.run([sys.executable, "-c", code], check=True)


def run():
    races = {
        f"{name}, {nodes:,}": race_apart(contenders(program, nodes))
        for name, program in PROGRAMS.items()
        for nodes in (100, 1000, 50_000)
    }
    print_races("Recording and `backward()`, by number of nodes", races)

    rows = []
    for name, program in PROGRAMS.items():
        times = [
            race_apart({"ours": contenders(program, nodes)["ours"]})["ours"] / nodes
            for nodes in (10**5, 10**6)
        ]
        rows.append([name, *(f"{t * 1e6:.2f}" for t in times), *bytes_a_node(*program(10**5))])
    headings = ["µs at 10⁵", "µs at 10⁶", "bytes recorded", "after a sweep", "during it"]
    print_table("Time and memory per node", ["", *headings], rows)

    imports = {
        "ours": python("import autodiff"),
        "autograd": peer("autograd") and python("import autograd"),
    }
    print_races("Start-up", {"Python and `import`": race(imports, check=False)})
