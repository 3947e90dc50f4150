"""A one-layer GPT on plain lists of Values, written as a learner would, and its twin in JAX."""

import functools
import math

import numpy as np

import autodiff as ad
import nn
from autodiff import Value
from benchmarks.harness import peer

WIDTH, HEADS, TOKENS, LONGEST = 16, 4, 27, 16
HEAD = WIDTH // HEADS
SHAPES = {
    "tokens": (TOKENS, WIDTH),
    "positions": (LONGEST, WIDTH),
    "query": (WIDTH, WIDTH),
    "key": (WIDTH, WIDTH),
    "value": (WIDTH, WIDTH),
    "mix": (WIDTH, WIDTH),
    "up": (4 * WIDTH, WIDTH),
    "down": (WIDTH, 4 * WIDTH),
    "out": (TOKENS, WIDTH),
}


def first_weights():
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.08, shape) for name, shape in SHAPES.items()}


def words(count):
    """Token lists of a dozen lengths. Each begins and ends with token 0."""
    rng = np.random.default_rng(1)
    lengths = rng.binomial(11, 0.4, count) + 2
    lengths[:12] = np.arange(2, 14)[:count]
    return [[0, *rng.integers(1, TOKENS, length).tolist(), 0] for length in lengths]


def linear(x, matrix):
    return [sum(w * x_i for w, x_i in zip(row, x, strict=True)) for row in matrix]


def softmax(scores):
    top = ad.max(scores).data
    weights = [(score - top).exp() for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def rms_norm(x):
    scale = (sum(x_i * x_i for x_i in x) / len(x) + 1e-5) ** -0.5
    return [x_i * scale for x_i in x]


def added(x, y):
    return [a + b for a, b in zip(x, y, strict=True)]


class Gpt:
    def __init__(self):
        matrices = first_weights().items()
        self.weights = {
            name: [list(map(Value, row)) for row in matrix] for name, matrix in matrices
        }
        self.parameters = [w for matrix in self.weights.values() for row in matrix for w in row]

    def logits(self, token, position, keys, values):
        weights = self.weights
        x = rms_norm(added(ad.pick(weights["tokens"], token), weights["positions"][position]))
        normed = rms_norm(x)
        query = linear(normed, weights["query"])
        keys.append(linear(normed, weights["key"]))
        values.append(linear(normed, weights["value"]))
        attended = []
        for start in range(0, WIDTH, HEAD):
            head = range(start, start + HEAD)
            shares = softmax(
                [sum(query[j] * key[j] for j in head) / math.sqrt(HEAD) for key in keys]
            )
            attended += [sum(s * v[j] for s, v in zip(shares, values, strict=True)) for j in head]
        x = added(linear(attended, weights["mix"]), x)
        hidden = [h.relu() for h in linear(rms_norm(x), weights["up"])]
        return linear(added(linear(hidden, weights["down"]), x), weights["out"])

    def loss(self, word):
        keys, values, losses = [], [], []
        for position in range(len(word) - 1):
            probabilities = softmax(self.logits(word[position], position, keys, values))
            losses.append(-ad.pick(probabilities, word[position + 1]).log())
        return sum(losses) / len(losses)


BETAS, EPS, STEPS = (0.85, 0.99), 1e-8, 1000


def rate(step):
    return 0.01 * (1 - step % STEPS / STEPS)


def ours(decorate):
    """A function that trains on some words, and returns their losses."""
    gpt = Gpt()
    adam = nn.Adam(gpt.parameters, betas=BETAS, eps=EPS)

    @decorate
    def step(word):
        loss = gpt.loss(word)
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.data

    def train(words):
        losses = []
        for i, word in enumerate(words):
            adam.lr = rate(i)
            losses.append(step(word))
        return losses

    return train


def in_jax():
    """The same on arrays, with the whole step under `jit`, on one flat vector that it donates."""
    jax = peer("jax")
    if jax is None:
        return None
    from jax.flatten_util import ravel_pytree

    jnp = jax.numpy
    flat, unflatten = ravel_pytree(first_weights())

    def norm(x):
        return x * ((x * x).mean(axis=-1, keepdims=True) + 1e-5) ** -0.5

    def loss(flat, word):
        w, count = unflatten(flat), len(word) - 1
        x = norm(w["tokens"][word[:-1]] + w["positions"][:count])
        q, k, v = (
            (norm(x) @ w[name].T).reshape(count, HEADS, HEAD) for name in ("query", "key", "value")
        )
        scores = jnp.einsum("ihd,jhd->hij", q, k) / math.sqrt(HEAD)
        shares = jax.nn.softmax(jnp.where(np.tri(count, dtype=bool), scores, -jnp.inf))
        x = jnp.einsum("hij,jhd->ihd", shares, v).reshape(count, WIDTH) @ w["mix"].T + x
        x = jax.nn.relu(norm(x) @ w["up"].T) @ w["down"].T + x
        return -jax.nn.log_softmax(x @ w["out"].T)[np.arange(count), word[1:]].mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, word, lr):
        flat, mean, square, count = state
        value, grad = jax.value_and_grad(loss)(flat, word)
        mean = BETAS[0] * mean + (1 - BETAS[0]) * grad
        square = BETAS[1] * square + (1 - BETAS[1]) * grad * grad
        size = jnp.sqrt(square / (1 - BETAS[1] ** count))
        flat = flat - lr / (1 - BETAS[0] ** count) * mean / (size + EPS)
        return (flat, mean, square, count + 1), value

    state = flat, jnp.zeros_like(flat), jnp.zeros_like(flat), jnp.ones(())

    def train(words):
        nonlocal state
        losses = []
        for i, word in enumerate(words):
            state, value = step(state, np.array(word), rate(i))
            losses.append(value)
        return jax.block_until_ready(losses)

    return train
