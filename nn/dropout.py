"""`Dropout`: silencing units at random, so that none can lean on another."""

from typing import Any

import autodiff as ad
from nn import checks
from nn.arrays import as_list, is_nested
from nn.initialisation import Rng, generator
from nn.module import Module


class Dropout(Module):
    """In training, sets each number to 0 with probability `p`, and scales the rest by 1 / (1 − p).

    After `eval()`, and in `predict`, it changes nothing. It takes any shape.

    >>> Dropout(0.5, rng=0)([1.0, 1.0, 1.0])
    [2.0, 0.0, 0.0]
    """

    def __init__(self, p: float = 0.5, rng: Rng = None) -> None:
        self.p = checks.amount("p", p, below=1)
        self.rng = generator(rng)

    def __call__(self, x: Any) -> Any:
        """One example, with draws of its own."""
        return ad.row_by_row(self._drop, x) if self.training and self.p else x

    def _drop(self, x: Any) -> Any:
        if is_nested([x]):
            return [self._drop(part) for part in as_list(x)]
        is_kept = ad.uniform(self.rng) >= self.p
        return x * (is_kept * (1 / (1 - self.p)))

    def __repr__(self) -> str:
        return f"Dropout({self.p:g})"
