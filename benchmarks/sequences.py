"""Models of sequences through `nn.fit` with Adam, beside PyTorch and JAX's jitted step."""

import copy
import functools
import gc
import itertools
import math
import time
from collections import defaultdict

import numpy as np

import autodiff as ad
import nn
from benchmarks.harness import duration, once, peer, print_races, print_table, require_same
from tests.data.make_pytorch_figures import translate

TOKENS, STEPS, ROUNDS, LR = 27, 25, 3, 1e-3


def character_mlp(rng):
    return nn.Sequential(
        nn.Embedding(TOKENS, 10, rng=rng),
        nn.Flatten(),
        nn.Layer(30, 100, "tanh", rng=rng),
        nn.BatchNorm(100),
        nn.Dropout(0.1, rng=rng),
        nn.Layer(100, TOKENS, None, rng=rng),
    )


def lstm(rng):
    parts = nn.Embedding(TOKENS, 32, rng=rng), nn.LSTM(32, 32, rng=rng)
    return nn.Sequential(*parts, nn.Layer(32, TOKENS, None, rng=rng))


def transformer(rng):
    """With no positions added: the causal mask tells them apart."""
    blocks = []
    for _ in range(2):
        for part in (nn.SelfAttention(32, True, 4, rng=rng), nn.MLP(32, [128, 32], rng=rng)):
            blocks.append(nn.Residual(nn.Sequential(nn.LayerNorm(32), part)))
    ends = nn.LayerNorm(32), nn.Layer(32, TOKENS, None, rng=rng)
    return nn.Sequential(nn.Embedding(TOKENS, 32, rng=rng), *blocks, *ends)


# name: (the model, the shape of a batch, that of its targets, the epochs to time)
MODELS = {
    "character MLP, 32": (character_mlp, (32, 3), (32,), 40),
    "LSTM, 40 steps, 16": (lstm, (16, 40), (16, 40), 6),
    "transformer, 16 tokens, 16": (transformer, (16, 16), (16, 16), 6),
}


def ours(model, X, y):
    model = copy.deepcopy(model)
    adam = nn.Adam(model.parameters(), LR)
    data = model, X.reshape(-1, *X.shape[2:]), y.reshape(-1, *y.shape[2:])
    options = {"batch_size": X.shape[1], "compile": "native", "progress": False, "shuffle": False}
    fit = functools.partial(nn.fit, *data, loss=nn.cross_entropy, optimizer=adam, **options)
    return lambda epochs: fit(epochs=epochs).loss[-1]


def pytorch(model, X, y):
    if not (torch := peer("torch")):
        return None
    twin = translate(model, torch)
    adam = torch.optim.Adam([p for p in twin.parameters() if p.requires_grad], LR, fused=True)
    batches = list(zip(torch.tensor(X), torch.tensor(y), strict=True))

    def train(epochs):
        losses = []
        for rows, labels in batches * epochs:
            adam.zero_grad()
            loss = torch.nn.functional.cross_entropy(twin(rows).flatten(0, -2), labels.flatten())
            loss.backward()
            adam.step()
            losses.append(loss.detach())
        return np.mean(losses[-len(X) :])

    return train


def weights_of(module):
    """A module's parameters, as nested lists of arrays."""
    match module:
        case nn.Sequential() | nn.MLP():
            return list(map(weights_of, module.layers))
        case nn.Layer():
            return [module.weight.T, module.bias]
        case nn.Embedding():
            return module.weight
        case nn.LayerNorm() | nn.BatchNorm():
            return [np.ones(len(module.gain)), np.zeros(len(module.gain))]
        case nn.Residual():
            return weights_of(module.module)
        case nn.LSTM():
            return weights_of(module.cell)
        case nn.SelfAttention():
            return [weights_of(part) for part in (module.query, module.key, module.value)]
    return []


def in_jax(jax, module, w, x, key):
    """A module's output for a batch. BatchNorm's running statistics are spared it."""
    jnp = jax.numpy
    match module:
        case nn.Sequential() | nn.MLP():
            for layer, own in zip(module.layers, w, strict=True):
                x = in_jax(jax, layer, own, x, key)
            return x
        case nn.Layer():
            z = x @ w[0] + w[1]
            return getattr(jax.nn, module.activation.name)(z) if module.activation else z
        case nn.Embedding():
            return w[x]
        case nn.Flatten():
            return x.reshape(len(x), -1)
        case nn.LayerNorm() | nn.BatchNorm():
            axis = -1 if isinstance(module, nn.LayerNorm) else 0
            return jax.nn.standardize(x, axis) * w[0] + w[1]
        case nn.Dropout():
            return x * jax.random.bernoulli(key, 1 - module.p, x.shape) / (1 - module.p)
        case nn.Residual():
            return x + in_jax(jax, module.module, w, x, key)
        case nn.LSTM():

            def step(state, from_x):
                i, f, g, o = jnp.split(from_x + state[0] @ w[0][module.nin :], 4, axis=-1)
                c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
                h = jax.nn.sigmoid(o) * jnp.tanh(c)
                return (h, c), h

            zeros, inputs = jnp.zeros((len(x), module.hidden)), x @ w[0][: module.nin] + w[1]
            return jax.lax.scan(step, (zeros, zeros), inputs.swapaxes(0, 1))[1].swapaxes(0, 1)
        case nn.SelfAttention():
            q, k, v = ((x @ W + b).reshape(*x.shape[:2], module.heads, -1) for W, b in w)
            scores = jnp.einsum("bihd,bjhd->bhij", q, k) / math.sqrt(q.shape[-1])
            shares = jax.nn.softmax(jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -jnp.inf))
            return jnp.einsum("bhij,bjhd->bihd", shares, v).reshape(x.shape)


def jax_jit(model, X, y):
    if not (jax := peer("jax")):
        return None

    def mean_loss(w, rows, labels, key):
        logs = jax.nn.log_softmax(in_jax(jax, model, w, rows, key))
        return -jax.numpy.take_along_axis(logs, labels[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, batch):
        w, m, v, t = state
        loss, g = jax.value_and_grad(mean_loss)(w, *batch, jax.random.key(t))
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate, scale = LR / (1 - 0.9**t), 1 / (1 - 0.999**t)
        w = jax.tree.map(lambda w, m, v: w - rate * m / ((v * scale) ** 0.5 + 1e-8), w, m, v)
        return (w, m, v, t + 1), loss

    w = weights_of(model)
    state = jax.device_put((w, *(jax.tree.map(np.zeros_like, w) for _ in "mv"), np.int64(1)))
    batches = jax.device_put(list(zip(X, y, strict=True)))

    def train(epochs):
        nonlocal state
        losses = []
        for batch in batches * epochs:
            state, loss = step(state, batch)
            losses.append(loss)
        return np.mean(jax.device_get(losses[-len(X) :]))

    return train


def trainers(model, X, y):
    makers = {"ours": ours, "PyTorch": pytorch, "JAX": jax_jit}
    return {name: train for name, make in makers.items() if (train := make(model, X, y))}


def run():
    races, firsts = {}, []
    ad.compile(ad.sin, 1.0, backend="native")(1.0)  # Loading LLVM is no part of a build.
    for name, (make, shape, target_shape, more) in MODELS.items():
        rng = np.random.default_rng(0)
        model = make(rng)
        X, y = (rng.integers(TOKENS, size=(STEPS, *s)) for s in (shape, target_shape))

        steady = copy.deepcopy(model)  # Each library draws other numbers.
        steady.layers = [part for part in steady.layers if not isinstance(part, nn.Dropout)]
        seconds, losses = {}, {}
        for who, train in trainers(steady, X[:2], y[:2]).items():
            losses[who] = train(1)
        require_same(losses)

        for who, train in trainers(model, X[:1], y[:1]).items():
            seconds[who] = once(functools.partial(train, 1))[0]
        firsts.append([name, *(duration(seconds.get(who, math.nan)) for who in ("ours", "JAX"))])

        contenders = trainers(model, X, y)
        best = defaultdict(lambda: math.inf)
        for _, who, epochs in itertools.product(range(ROUNDS), contenders, (1, 1 + more)):
            gc.collect()
            time.sleep(0.15)  # For the last one's threads to stop spinning
            call = functools.partial(contenders[who], epochs)
            best[who, epochs] = min(best[who, epochs], once(call)[0])
        races[name] = {
            who: (best[who, 1 + more] - best[who, 1]) / (more * STEPS) for who in contenders
        }
    print_races("A training step: sequences, with their batch sizes", races)
    print_table("The first step, compiling included", ["", "ours", "JAX"], firsts)
