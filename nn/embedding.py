"""`Embedding`: a learned vector for each token."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks
from nn.arrays import Floats, as_list, data_of, entry_at, grad_of, is_nested
from nn.initialisation import Init, Rng, draw_weights
from nn.module import Module


class Embedding(Module):
    """A table of `count` vectors of `dim` numbers, which start as standard normal ones.

    >>> embedding = Embedding(3, 2)
    >>> embedding.weight = [[0, 1], [2, 3], [4, 5]]
    >>> [[x.data for x in vector] for vector in embedding([2, 0])]
    [[4.0, 5.0], [0.0, 1.0]]
    """

    _always_leaves = ("table",)

    def __init__(self, count: int, dim: int, *, init: Init = 1.0, rng: Rng = None) -> None:
        count, dim = checks.count("count", count), checks.count("dim", dim)
        weights = draw_weights(dim, count, None, init, rng)
        self.table = [list(map(Value, row)) for row in weights.tolist()]

    def __call__(self, index: Any) -> Any:
        """The vector for an index, or a list of them for a list of indexes."""
        return ad.row_by_row(self._look_up, index)

    def _look_up(self, index: Any) -> list[Any]:
        if is_nested([index]):
            indexes = as_list(index)
            if not indexes:
                raise ValueError(f"{self} was given an empty sequence")
            return ad.map(self._look_up, indexes)
        try:
            return list(entry_at(self.table, index))
        except IndexError:
            last = len(self.table) - 1
            raise IndexError(f"{self} takes whole numbers from 0 to {last}, not {index}") from None

    @property
    def weight(self) -> Floats:
        """A copy of the vectors, of shape (count, dim). Assign an array to set them."""
        return data_of(self.table)

    @weight.setter
    def weight(self, numbers: Any) -> None:
        checks.fill(np.array(self.table, object), numbers, "weight", self)

    @property
    def weight_grad(self) -> Floats:
        """The vectors' `.grad`, of shape (count, dim)."""
        return grad_of(self.table)

    def _symbols(self) -> dict[str, Any]:
        return {"E": self.table}

    def _state(self) -> dict[str, Any]:
        return {"weight": np.array(self.table, object), **vars(self), "table": None}

    def __repr__(self) -> str:
        return f"Embedding({len(self.table)}, {len(self.table[0])})"
