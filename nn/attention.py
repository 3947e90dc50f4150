"""Self-attention: each token becomes a weighted mean of what all the tokens offer."""

import math
from typing import Any

import autodiff as ad
from nn.arrays import as_list, is_nested
from nn.initialisation import Init, Rng, check_size, generator
from nn.losses import softmax
from nn.module import Module
from nn.perceptron import Layer


class SelfAttention(Module):
    """softmax(QKᵀ/√dim)·V on (tokens, dim), with one head. Q, K and V are linear layers.

    With `causal`, a token sees only itself and those before it.
    """

    def __init__(
        self, dim: int, causal: bool = False, *, init: Init = None, rng: Rng = None
    ) -> None:
        check_size([(dim, dim)] * 3)
        rng = generator(rng)
        self.dim, self.causal = dim, causal
        self.query = Layer(dim, dim, None, init=init, rng=rng)
        self.key = Layer(dim, dim, None, init=init, rng=rng)
        self.value = Layer(dim, dim, None, init=init, rng=rng)

    def __call__(self, x: Any) -> list[list[Any]]:
        """One output vector per token."""
        attention = self.attention(x)
        features = list(zip(*self.value(x), strict=True))
        return [[ad.dot(weights, feature) for feature in features] for weights in attention]

    def attention(self, x: Any) -> list[list[Any]]:
        """How much each token (a row) attends to each other token. Every row adds up to 1."""
        if not is_nested(as_list(x)):
            raise ValueError(f"{self} takes a sequence of shape (tokens, {self.dim}), not a vector")
        queries, keys = self.query(x), self.key(x)
        rows = []
        for position, query in enumerate(queries):
            scores = [ad.dot(query, key) / math.sqrt(self.dim) for key in keys]
            if self.causal:
                scores[position + 1 :] = [-math.inf] * (len(keys) - position - 1)
            rows.append(softmax(scores))
        return rows

    def __repr__(self) -> str:
        return f"SelfAttention({self.dim}{', causal=True' if self.causal else ''})"
