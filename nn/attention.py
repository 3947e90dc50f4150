"""Self-attention: each token becomes a weighted mean of what all the tokens offer."""

import math
from typing import Any

import autodiff as ad
from nn import checks
from nn.arrays import as_list, is_nested
from nn.initialisation import Init, Rng, check_size, generator
from nn.losses import softmax
from nn.module import Module
from nn.perceptron import Layer


class SelfAttention(Module):
    """softmax(QKᵀ/√d)·V on (tokens, dim). Q, K and V are linear layers.

    Each head takes d = dim / heads of their features, and the heads' outputs stand side by side.
    With `causal`, a token sees only itself and those before it.
    """

    heads = 1
    is_one_box = True

    def __init__(
        self, dim: int, causal: bool = False, heads: int = 1, *, init: Init = None, rng: Rng = None
    ) -> None:
        check_size([(dim, dim)] * 3)
        if dim % checks.count("heads", heads):
            raise ValueError(f"heads must divide dim, but {heads} does not divide {dim}")
        rng = generator(rng)
        self.dim, self.causal, self.heads = dim, causal, heads
        self.query = Layer(dim, dim, None, init=init, rng=rng)
        self.key = Layer(dim, dim, None, init=init, rng=rng)
        self.value = Layer(dim, dim, None, init=init, rng=rng)

    def __call__(self, x: Any) -> list[list[Any]]:
        """One output vector per token."""
        by_head, size = self._by_head(x), self.dim // self.heads
        features = list(zip(*self.value(x), strict=True))
        return [
            [ad.dot(weights[i // size], feature) for i, feature in enumerate(features)]
            for weights in zip(*by_head, strict=True)
        ]

    def attention(self, x: Any) -> list[Any]:
        """How much each token (a row) attends to each other token. Every row adds up to 1.

        With several heads, it is a list of such tables.
        """
        by_head = self._by_head(x)
        return by_head if self.heads > 1 else by_head[0]

    def _by_head(self, x: Any) -> list[list[Any]]:
        if not is_nested(as_list(x)):
            given = "a vector" if as_list(x) else "an empty one"
            raise ValueError(f"{self} takes a sequence of shape (tokens, {self.dim}), not {given}")
        queries, keys, size = self.query(x), self.key(x), self.dim // self.heads
        parts = [slice(start, start + size) for start in range(0, self.dim, size)]
        return [self._head([q[part] for q in queries], [k[part] for k in keys]) for part in parts]

    def _head(self, queries: list[Any], keys: list[Any]) -> list[list[Any]]:
        rows = []
        for position, query in enumerate(queries):
            scores = [ad.dot(query, key) / math.sqrt(len(key)) for key in keys]
            if self.causal:
                scores[position + 1 :] = [-math.inf] * (len(keys) - position - 1)
            rows.append(softmax(scores))
        return rows

    def __repr__(self) -> str:
        causal = ", causal=True" if self.causal else ""
        heads = f", heads={self.heads}" if self.heads > 1 else ""
        return f"SelfAttention({self.dim}{causal}{heads})"
