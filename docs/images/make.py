"""Write the pictures that the README and the manual show."""

from pathlib import Path

import numpy as np

import autodiff as ad
import nn

here = Path(__file__).parent

x1, x2 = ad.Value(1.0, label="x1"), ad.Value(1.0, label="x2")
f = x1 * x2 + (x1 - x2).exp()
f.backward()
ad.draw(f).save(here / "worked-example.svg")

loss = nn.cross_entropy(nn.MLP(64, [32, 10], rng=0)(np.random.default_rng(1).random(64)), 3)
loss.backward()
ad.draw(loss).save(here / "folded.svg")


class Block(nn.Module):
    """Attention and a perceptron, each with a path around it."""

    def __init__(self, rng):
        self.norm1, self.attention = nn.LayerNorm(8), nn.SelfAttention(8, causal=True, rng=rng)
        self.norm2, self.mlp = nn.LayerNorm(8), nn.MLP(8, [16, 8], rng=rng)

    def __call__(self, x):
        """The tokens, changed."""
        x = np.add(x, self.attention(self.norm1(x)))
        return np.add(x, self.mlp(self.norm2(x)))


model = nn.Sequential(nn.Embedding(10, 8, rng=0), Block(1), Block(2), nn.Layer(8, 10, None, rng=3))
loss = nn.cross_entropy(model([1, 2, 3, 4]), [2, 3, 4, 5])
loss.backward()
ad.draw(loss).save(here / "transformer.svg")
