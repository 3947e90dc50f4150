"""`Batch`: one number for each row of a batch, so that code for one example runs on them all.

The rows move in lockstep, an operation at a time. So code that was written for one example can ask
for a mean over the batch, as batch normalisation does. Each row still gets its own ordinary graph.
Compiled, an operation is traced once for all the rows.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, overload

from autodiff.core import catalogue
from autodiff.core.backstage.coercion import number_in
from autodiff.core.operation import Operation
from autodiff.core.scalar import Scalar
from autodiff.functions import loops, many
from autodiff.functions.rows import Rows
from autodiff.functions.structure import flatten
from autodiff.functions.tracer import current_tracer

_ARITHMETIC = {catalogue.add, catalogue.sub, catalogue.mul, catalogue.div}
_COMPARISONS = {
    catalogue.less: operator.lt,
    catalogue.less_equal: operator.le,
    catalogue.equal: operator.eq,
    catalogue.not_equal: operator.ne,
}


class Batch(Scalar):
    """A number that holds one number per row. Operations and comparisons go row by row.

    >>> x = Batch([1.0, 2.0, 6.0])
    >>> x - x.mean()
    Batch([-2.0, -1.0, 3.0])

    Attributes:
        rows: Each row's number.
    """

    __slots__ = ("rows",)
    rank = 9  # Whatever meets a Batch meets each of its rows.

    def __init__(self, rows: Iterable[Any]) -> None:
        self.rows = rows if isinstance(rows, Rows) else Rows(tuple(rows))
        if not self.rows:
            raise ValueError("a Batch needs at least one row")
        if not self.rows.is_one_number and Batch in map(type, self.rows):
            raise TypeError("batches do not nest: a row of a Batch cannot be a Batch")

    @staticmethod
    def across(rows: Iterable[Any]) -> Any:
        """Some rows of one shape as a single row, with a Batch in place of each number.

        >>> Batch.across([[1, 10], [3, 20]])
        [Batch([1.0, 3.0]), Batch([10.0, 20.0])]
        """
        rows, tracer = rows if isinstance(rows, Rows) else Rows(rows), current_tracer()
        if tracer and (row := tracer.across(rows)) is not None:
            return row
        if not rows:
            raise ValueError("a Batch needs at least one row")
        _, structure = flatten(rows[0])
        table = [structure.match(row, f"row {i} of the batch") for i, row in enumerate(rows)]
        return structure.rebuild(Batch(column) for column in zip(*table, strict=True))

    @property
    def size(self) -> int:
        """How many rows there are."""
        return len(self.rows)

    def mean(self) -> Any:
        """The mean over the rows, as an ordinary number."""
        if (tracer := current_tracer()) and (total := tracer.total(self.rows)) is not None:
            return total / self.size
        return many.mean(self.rows)

    @property
    def primal(self) -> Batch:  # type: ignore[override]
        """The rows' plain numbers, through which no derivative flows."""
        return Batch(map(number_in, self.rows))

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Batch:
        return self._row_by_row(functools.partial(_apply_to_row, op), *operands)

    def _row_by_row(self, f: Callable[..., Any], *operands: Any) -> Batch:
        if (tracer := current_tracer()) and (rows := tracer.row_by_row(f, operands)):
            return Batch(rows)
        return Batch(map(f, *(_rows_of(x, self.size) for x in operands)))

    def __and__(self, other: Any) -> Batch:
        return self._row_by_row(operator.and_, self, other)

    def __or__(self, other: Any) -> Batch:
        return self._row_by_row(operator.or_, self, other)

    def __xor__(self, other: Any) -> Batch:
        return self._row_by_row(operator.xor, self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __bool__(self) -> NoReturn:
        raise _refusal("branch on it", "ad.where(test, a, b), ad.max or ad.maximum")

    def __index__(self) -> NoReturn:
        raise _refusal("index by it", "ad.pick(xs, index)")

    def __float__(self) -> NoReturn:
        raise _refusal("turn it into a float", "ad.exp(x) and its like in place of math's")

    @property
    def data(self) -> NoReturn:
        """Refused, as there is no one number."""
        raise _refusal("read its .data", "ad.stop_gradient(x), and ad.max or ad.where to choose")

    def __format__(self, spec: str) -> str:
        return f"Batch([{', '.join(format(row, spec) for row in self.rows)}])"

    def __repr__(self) -> str:
        return f"Batch({list(self.rows)})"


@overload
def lockstep(f: Callable[[Any], Any], rows: Rows) -> Rows: ...  # type: ignore[overload-overlap]
@overload
def lockstep(f: Callable[[Any], Any], rows: Iterable[Any]) -> list[Any]: ...
def lockstep(f: Callable[[Any], Any], rows: Iterable[Any]) -> Any:
    """`[f(row) for row in rows]`, from one call of `f` in which every number is a `Batch`.

    The rows must have one shape. Whatever `f` draws at random, it draws once for them all.
    The result is a list, or `Rows` if `rows` is.

    >>> lockstep(lambda x: [x[0] - x[0].mean(), 2 * x[1]], [[1, 10], [3, 20]])
    [[-1.0, 20.0], [1.0, 40.0]]
    """
    batch = rows if isinstance(rows, Rows) else Rows(rows)
    results = _apart(f(Batch.across(batch)), len(batch)) if batch else Rows([])
    return results if isinstance(rows, Rows) else list(results)


def row_by_row(f: Callable[[Any], Any], x: Any) -> Any:
    """`f(x)`; but where `x` holds Batches, `f` gets one row at a time, and draws anew for each.

    >>> row_by_row(sorted, [Batch([1.0, 4.0]), Batch([3.0, 2.0])])
    [Batch([1.0, 2.0]), Batch([3.0, 4.0])]
    """
    numbers, structure = flatten(x, as_they_are=True)
    size = next((number.size for number in numbers if type(number) is Batch), None)
    if size is None:
        return f(x)
    columns = [n.rows if type(n) is Batch else Rows([n] * size) for n in numbers]
    return Batch.across(loops.map(lambda *row: f(structure.rebuild(row)), *columns))


def _apart(result: Any, size: int) -> Rows:
    """A result that holds Batches, as so many rows."""
    numbers, structure = flatten(result)
    if (tracer := current_tracer()) and (rows := tracer.apart(numbers, structure, size)):
        return rows
    columns = [_rows_of(number, size) for number in numbers]
    return Rows([structure.rebuild(column[i] for column in columns) for i in range(size)])


def _rows_of(x: Any, size: int) -> Sequence[Any]:
    """A number for each row. All the rows share an ordinary number, such as a weight."""
    if not isinstance(x, Batch):
        return [x] * size
    if x.size != size:
        raise ValueError(f"a Batch of {x.size} rows cannot meet one of {size}")
    return x.rows


def _apply_to_row(op: Operation, *operands: Any) -> Any:
    if op in _COMPARISONS:
        return _COMPARISONS[op](*operands)
    if op is catalogue.where:
        return many.where(*operands)
    if op is catalogue.pick:
        return many.pick(operands[1:], operands[0])
    if op in _ARITHMETIC and isinstance(operands[0], Scalar):
        return op.compute(*operands)  # `x * y` is the same as below, but quicker.
    return op.apply(operands)


def _refusal(deed: str, way_out: str) -> TypeError:
    return TypeError(
        f"this number holds every row of a batch at once, so you cannot {deed}: use {way_out}"
    )
