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
