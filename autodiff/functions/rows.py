"""`Rows`: a batch on its way from one loop to the next."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from autodiff.arrays.containers import rows_of


class Rows(Sequence[Any]):
    """A list of rows, for reading. Given one, `map` and `lockstep` return another.

    Compiled, it stays one row that stands for them all, until Python looks inside. So passing it
    from loop to loop takes no longer to trace for many rows than for few.

    >>> import autodiff as ad
    >>> ad.map(lambda x: 2 * x, Rows([1, 2]))
    Rows([2, 4])
    """

    is_one_number = False  # Whether one traced number stands for every row

    def __init__(self, rows: Iterable[Any]) -> None:
        self._rows = rows_of(rows)

    def contents(self) -> Any:
        """The rows, in a list or an array."""
        return self._rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: Any) -> Any:
        return self.contents()[position]

    def __iter__(self) -> Iterator[Any]:
        yield from self.contents()

    def __repr__(self) -> str:
        return f"Rows({list(self)})"
