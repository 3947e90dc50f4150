"""A training step through `nn.fit`, beside PyTorch, hand-written NumPy and JAX."""

import copy
import statistics
import subprocess
import sys

import numpy as np

import autodiff as ad
import nn
from benchmarks import training_peers as peers
from benchmarks.harness import duration, once, peer, print_races, print_table, race, require_same

SMALL = [([2, 16, 16, 2], 100), ([64, 32, 10], 1), ([64, *[32] * 8, 10], 32)]
# Sizes that played no part in tuning.
OTHERS = [([5, 24, 24, 3], 50), ([30, 20, 7], 4), ([40, 48, 48, 48, 5], 20)]
LARGE_BATCH = [([64, *[32] * 8, 10], 1797)]
MLP_PEERS = {
    "PyTorch": peers.pytorch,
    "NumPy by hand": peers.by_hand,
    "JAX": peers.jax_jit,
    "JAX `scan`": peers.jax_scan,
}


def fit(model, X, y, epochs, backend, shuffle=True):
    rows, labels = X.reshape(-1, *X.shape[2:]), y.ravel()
    sgd = nn.SGD(model.parameters(), peers.LR)
    options = {"batch_size": X.shape[1], "shuffle": shuffle, "compile": backend, "progress": False}
    return nn.fit(
        model, rows, labels, loss=nn.cross_entropy, optimizer=sgd, epochs=epochs, **options
    )


def seconds_an_epoch(model, X, y, backend):
    """A long call of `fit` less a call for one epoch, which leaves out the compiling."""

    def seconds(epochs):
        return once(lambda: fit(model, X, y, epochs, backend))[0]

    base, epochs = min(seconds(1) for _ in range(3)), 4
    while seconds(1 + epochs) < base + max(0.3, base):
        epochs *= 3
    return (statistics.median(seconds(1 + epochs) for _ in range(3)) - base) / epochs


def step_times(model, shape, batch, classes, contenders):
    rng, steps = np.random.default_rng(0), max(4, min(100, 4000 // batch), 1000 // batch)
    X, y = rng.normal(size=(steps, batch, *shape)), rng.integers(classes, size=(steps, batch))
    backends = {"ours, NumPy": "numpy"} | ({"ours, native": "native"} if peer("llvmlite") else {})

    second_losses = {
        name: epoch() for name, make in contenders.items() if (epoch := make(model, X[:2], y[:2]))
    }
    for name, backend in backends.items():
        twin = copy.deepcopy(model)
        fit(twin, X[:1], y[:1], 1, backend, shuffle=False)
        second_losses[name] = fit(twin, X[1:2], y[1:2], 1, backend).loss[0]
    require_same(second_losses)

    theirs = race(
        {name: make(model, X, y) for name, make in contenders.items()}, check=False, rounds=3
    )
    ours = {name: seconds_an_epoch(model, X, y, backend) for name, backend in backends.items()}
    return {name: seconds / steps for name, seconds in (ours | theirs).items()}


def perceptrons(cases, activation="relu"):
    races = {}
    for sizes, batch in cases:
        name = "-".join(map(str, sizes)).replace("-".join(["32"] * 8), "32×8")
        model = nn.MLP(sizes[0], sizes[1:], activation, rng=0)
        races[f"{name} {activation}, {batch}"] = step_times(
            model, sizes[:1], batch, sizes[-1], MLP_PEERS
        )
    return races


def beyond_dense_layers():
    convolution = nn.Sequential(
        nn.Conv2d(1, 8, 3, rng=0), nn.MaxPool2d(2), nn.Flatten(), nn.Layer(72, 10, None, rng=0)
    )
    attention = nn.Sequential(
        nn.SelfAttention(8, rng=0), nn.Flatten(), nn.Layer(64, 10, None, rng=0)
    )
    return {
        "convolution on 8×8, 32": step_times(
            convolution, (1, 8, 8), 32, 10, {"PyTorch": peers.pytorch}
        ),
        "attention on 8 tokens of 8, 32": step_times(
            attention, (8, 8), 32, 10, {"PyTorch": peers.pytorch}
        ),
    }


COLD_START = """
import numpy as np, nn
from benchmarks import training, training_peers
rng, model = np.random.default_rng(0), nn.MLP(64, [32] * 8 + [10], rng=0)
X, y = rng.random((42, 32, 64)), rng.integers(10, size=(42, 32))
"""


def start_up():
    rng, model = np.random.default_rng(0), nn.MLP(64, [32] * 8 + [10], rng=0)
    X, y = rng.random((42, 32, 64)), rng.integers(10, size=(42, 32))

    def compiling(backend):
        mean = ad.compile_mean(
            lambda x, y: nn.cross_entropy(model(x), y),
            model.parameters(),
            X[0, 0],
            0,
            backend=backend,
        )
        mean.descent(lambda weight, grad, *_: (weight - 0.1 * grad, []), 0, 32)

    def best(call):
        return duration(min(once(call)[0] for _ in range(3)))

    def cold(code):
        return best(lambda: subprocess.run([sys.executable, "-c", COLD_START + code], check=True))

    rows = [
        [
            f"ours, {name}",
            best(lambda b=backend: compiling(b)),
            cold(f"training.fit(model, X, y, 40, {backend!r})"),
        ]
        for name, backend in [("NumPy", "numpy"), ("native", "native")][
            : 1 + bool(peer("llvmlite"))
        ]
    ]
    for name, make in MLP_PEERS.items():
        if make(model, X, y):
            first_call = (
                best(lambda make=make: make(model, X[:1], y[:1])()) if "JAX" in name else "–"
            )
            code = f"[epoch() for epoch in [training_peers.{make.__name__}(model, X, y)] * 40]"
            rows.append([name, first_call, cold(code)])
    headings = ["", "compiling", "40 epochs in a new process"]
    print_table("64-32×8-10 on 1,344 rows, from the start", headings, rows)


def run():
    small = (
        perceptrons(SMALL)
        | perceptrons(OTHERS)
        | perceptrons([SMALL[0], SMALL[2], OTHERS[1]], "tanh")
    )
    ours = [name for name in ("ours, NumPy", "ours, native") if name in next(iter(small.values()))]
    print_races("A training step: small networks, with their batch sizes", small, ours, mean=True)
    print_races("A training step: a large batch", perceptrons(LARGE_BATCH), ours)
    print_races("A training step: beyond dense layers", beyond_dense_layers(), ours)
    start_up()
