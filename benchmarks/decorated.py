"""`@ad.compile` on a learner's own loop, called from Python."""

import functools

import numpy as np

import autodiff as ad
import nn
from benchmarks import gpt
from benchmarks.harness import duration, once, peer, print_races, print_table, race, require_same


def language_model():
    words = gpt.words(gpt.STEPS)
    contenders = {"ours": gpt.ours(ad.compile), "JAX": gpt.in_jax()}
    firsts = {name: once(lambda t=train: t(words)) for name, train in contenders.items() if train}
    require_same({name: losses[:50] for name, (_, losses) in firsts.items()})
    times = race({name: functools.partial(contenders[name], words) for name in firsts}, check=False)
    recorded = once(lambda: gpt.ours(lambda f: f)(words[12:32]))[0] / 20
    return {
        "GPT, a step": {name: t / len(words) for name, t in times.items()} | {"recorded": recorded},
        "GPT, its first 1,000 steps": {name: seconds for name, (seconds, _) in firsts.items()},
    }


def moons():
    rng = np.random.default_rng(0)
    angle, y = rng.uniform(0, np.pi, 100), np.tile([1.0, -1.0], 50)
    X = np.stack([np.cos(angle) * y + (y < 0), np.sin(angle) * y + (y < 0) / 2], axis=1)
    return X + rng.normal(0, 0.1, X.shape), y


def by_hand(model, whole_step=lambda f: f, loss_alone=lambda f: f):
    """micrograd's loop: hinge and L2, and the update written out."""
    X, y = moons()

    @loss_alone
    def loss(X, y):
        losses = [(1 + -y_i * model(list(x))).relu() for x, y_i in zip(X, y, strict=True)]
        return sum(losses) / len(losses) + 1e-4 * sum(p * p for p in model.parameters())

    @whole_step
    def step(X, y, lr):
        total = loss(X, y)
        model.zero_grad()
        total.backward()
        for p in model.parameters():
            p.data -= lr * p.grad
        return total.data

    return lambda: step(X, y, 0.01)


def moons_in_micrograd(ours):
    micrograd = peer("micrograd.nn")
    if micrograd is None:
        return None
    model = micrograd.MLP(2, [16, 16, 1])
    for theirs, p in zip(model.parameters(), ours.parameters(), strict=True):
        theirs.data = p.data
    return by_hand(model)


def moons_in_jax(model):
    jax = peer("jax")
    if jax is None:
        return None
    X, y = map(jax.numpy.asarray, moons())
    layers = [(layer.weight, layer.bias) for layer in model.layers]

    def loss(layers, X, y):
        for weight, bias in layers[:-1]:
            X = jax.nn.relu(X @ weight.T + bias)
        scores = X @ layers[-1][0][0] + layers[-1][1]
        penalty = sum((part * part).sum() for layer in layers for part in layer)
        return jax.nn.relu(1 - y * scores).mean() + 1e-4 * penalty

    @functools.partial(jax.jit, donate_argnums=0)
    def step(layers, X, y, lr):
        total, grads = jax.value_and_grad(loss)(layers, X, y)
        return jax.tree.map(lambda p, grad: p - lr * grad, layers, grads), total

    def call():
        nonlocal layers
        layers, total = step(layers, X, y, 0.01)
        return total.block_until_ready()

    return call


def two_moons():
    make = functools.partial(nn.MLP, 2, [16, 16, 1], rng=0)
    times = race(
        {
            "whole": by_hand(make(), whole_step=ad.compile),
            "loss": by_hand(make(), loss_alone=ad.compile),
            "JAX": moons_in_jax(make()),
            "recorded": by_hand(make()),
            "micrograd": moons_in_micrograd(make()),
        },
        rounds=3,
    )
    whole, loss = times.pop("whole"), times.pop("loss")
    return {
        "two moons, the whole step": {"ours": whole, **times},
        "two moons, the loss alone": {"ours": loss, **times},
    }


def one_row():
    compiled, recorded = (nn.MLP(64, [32] * 8 + [10], rng=0) for _ in range(2))
    x, fast = np.linspace(0, 1, 64).tolist(), ad.compile(compiled)
    require_same({i: [z.data for z in f(x)] for i, f in enumerate([fast, recorded])})
    times = race({"ours": lambda: fast(x), "recorded": lambda: recorded(x)}, check=False)
    return {"a model of 9,802 weights on one row": times}


def many_fits():
    rng = np.random.default_rng(0)
    X, y = rng.random((1344, 64)), rng.integers(10, size=1344)

    def seconds(fits, epochs):
        model = nn.MLP(64, [32] * 8 + [10], rng=0)
        options = {"optimizer": nn.SGD(model.parameters(), 0.05), "progress": False}
        fit = functools.partial(nn.fit, model, X, y, loss=nn.cross_entropy, **options)
        return once(lambda: [fit(epochs=epochs) for _ in range(fits)])[0]

    one, thirty = (min(seconds(*counts) for _ in range(3)) for counts in [(1, 30), (30, 1)])
    print_table(
        "Calling `fit` again",
        ["", "one `fit` of thirty epochs", "thirty of one"],
        [["64-32×8-10, 1,344 rows", duration(one), f"{duration(thirty)} ({thirty / one:.1f}×)"]],
    )


def run():
    print_races("A learner's own loop, decorated", language_model() | two_moons() | one_row())
    many_fits()
