"""Large networks through `nn.fit`, beside PyTorch, hand-written NumPy and JAX."""

import math
import subprocess
import sys
import time

import numpy as np

import nn
from benchmarks import training_peers as peers
from benchmarks.harness import duration, once, peer, print_races, print_table, require_same
from benchmarks.training import MLP_PEERS, fit

ROUNDS = 3
STEPS = 20  # In an epoch
REST = 0.1  # Seconds between contenders, for the last one's threads to stop spinning

FIRST_EPOCH = """
import time, numpy as np, nn
from benchmarks.training import fit
rng = np.random.default_rng(0)
X, y = rng.normal(size=(10, 64, 784)), rng.integers(10, size=(10, 64))
start = time.perf_counter()
fit(nn.MLP(784, [512, 256, 10], rng=0), X, y, 1, True)
print(time.perf_counter() - start)
"""


def lenet():
    return nn.Sequential(
        nn.Conv2d(1, 6, 5, padding=2, rng=0),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5, rng=1),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.MLP(400, [120, 84, 10], rng=2),
    )


def step_times(model, shape, batch, contenders, epochs):
    """Each one's best time for a step. Ours is a call of `fit` less one for a single epoch."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(STEPS, batch, *shape)), rng.integers(10, size=(STEPS, batch))
    theirs = {name: epoch for name, make in contenders.items() if (epoch := make(model, X, y))}
    last_losses = {name: epoch() for name, epoch in theirs.items()}
    backend = "native" if peer("llvmlite") else "numpy"  # What a long fit chooses
    fit(model, X[:-1], y[:-1], 1, backend, shuffle=False)
    require_same(last_losses | {"ours": fit(model, X[-1:], y[-1:], 1, backend).loss[0]})

    calls = {
        "short": lambda: fit(model, X, y, 1, backend),
        "ours": lambda: fit(model, X, y, 1 + epochs, backend),
    }
    calls |= theirs
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(REST)
            best[name] = min(best[name], once(call)[0])
    best["ours"] = (best["ours"] - best.pop("short")) / epochs
    return {name: seconds / STEPS for name, seconds in best.items()}


def peak():
    """The most floating-point operations a second that NumPy's BLAS reaches in a large product."""
    matrix = np.random.default_rng(0).normal(size=(1536, 1536))
    return 2 * len(matrix) ** 3 / min(once(lambda: matrix @ matrix)[0] for _ in range(ROUNDS))


def operations(sizes, batch):
    """Those of a step's products: three a layer, but the first layer's inputs need no gradient."""
    weights = np.multiply(sizes[:-1], sizes[1:])
    return 2 * batch * (3 * weights.sum() - weights[0])


def run():
    races, rates = {}, {}
    for sizes, epochs in ([784, 128, 10], 40), ([784, 512, 256, 10], 25):
        name = f"{'-'.join(map(str, sizes))}, 64"
        model = nn.MLP(sizes[0], sizes[1:], rng=0)
        races[name] = step_times(model, sizes[:1], 64, MLP_PEERS, epochs)
        rates[name] = operations(sizes, 64) / races[name]["ours"]
    convolving = {"PyTorch": peers.pytorch, "JAX": peers.jax_jit, "JAX `scan`": peers.jax_scan}
    races["LeNet-5 on 28×28, 32"] = step_times(lenet(), (1, 28, 28), 32, convolving, epochs=10)
    print_races("A training step: large networks, with their batch sizes", races)

    best = peak()
    print_table(
        f"Our whole step, beside BLAS's peak of {best / 1e9:.0f} GFLOP/s for one large product",
        ["", "GFLOP/s", "share of the peak"],
        [[name, f"{rate / 1e9:.0f}", f"{rate / best:.0%}"] for name, rate in rates.items()],
    )
    seconds = float(subprocess.check_output([sys.executable, "-c", FIRST_EPOCH]))
    print_table(
        "From making the model to the end of a first epoch of 10 steps",
        ["", "ours"],
        [["784-512-256-10, 64", duration(seconds)]],
    )
