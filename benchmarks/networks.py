"""One training step on the recorded graph: forward, backward and update."""

from functools import partial

import numpy as np

import autodiff as ad
import nn
from benchmarks.harness import duration, peer, print_races, print_table, race, race_apart


def stepper(model, X, Y):
    """A step as micrograd's users write it. The learning rate is 0, so every step is the same."""

    def step():
        loss = 0
        for x, y in zip(X, Y, strict=True):
            outputs = model(x) if len(y) > 1 else [model(x)]
            loss += sum((z - target) ** 2 for z, target in zip(outputs, y, strict=True))
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.0 * p.grad
        return loss.data, model.parameters()[0].grad

    return step


def step_by(library, sizes, rows):
    rng, model = np.random.default_rng(0), peer(library).MLP(sizes[0], sizes[1:])
    for p in model.parameters():
        p.data = rng.normal(0, 0.25)
    return stepper(model, *(rng.normal(size=(rows, n)).tolist() for n in (sizes[0], sizes[-1])))


def against_micrograd(sizes, rows):
    libraries = {"ours": "nn", "micrograd": "micrograd.nn"}
    return race_apart(
        {
            name: peer(library) and partial(step_by, library, sizes, rows)
            for name, library in libraries.items()
        }
    )


def module_row(module, shape):
    rows = np.vectorize(ad.Value, otypes=[object])(
        np.random.default_rng(0).normal(size=(8, *shape))
    )

    def sweep():
        total = ad.sum(nn.Flatten()(module.batch(rows.tolist())))
        total.backward()
        return total

    seconds = race({"ours": sweep}, check=False, rounds=3)["ours"]
    edges = sum(len(node.parents) for node in sweep().nodes())
    return [f"`{module}` on {shape}", duration(seconds / 8), duration(seconds / edges)]


def run():
    races = {
        "2-16-16-1, 100 rows": against_micrograd([2, 16, 16, 1], 100),
        "64-32×8-10, 8 rows": against_micrograd([64, *[32] * 8, 10], 8),
    }
    print_races("A training step on the recorded graph", races)
    modules = [
        (nn.Layer(64, 32), (64,)),
        (nn.Residual(nn.Layer(32, 32)), (32,)),
        (nn.LayerNorm(32), (32,)),
        (nn.BatchNorm(32), (32,)),
        (nn.Conv2d(1, 8, 3), (1, 8, 8)),
        (nn.MaxPool2d(2), (8, 6, 6)),
        (nn.SelfAttention(8), (8, 8)),
    ]
    headings = ["", "per example", "per edge"]
    print_table(
        "Each module, recorded and swept", headings, [module_row(*case) for case in modules]
    )
