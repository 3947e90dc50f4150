"""What the functions that have a compiled form ask of the compiler, while it traces."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import Number, bare
from autodiff.functions.rows import Rows
from autodiff.functions.structure import Structure


class Tracer(seam.Observer, Protocol):
    """The core's observer. It also reads and writes a `Buffer`, or `Leaves`, as it does a Value."""

    def draw(self, rng: Any, method: str) -> Any:
        """What `rng.random()` or `rng.normal()` will give at each call."""

    def map(self, f: Callable[..., Any], columns: Sequence[Rows]) -> Rows:
        """`ad.map`, from one call of `f`."""

    def across(self, rows: Rows) -> Any:
        """`Batch.across`, at a cost that does not grow with the rows; or None, if it cannot."""

    def apart(self, numbers: list[Any], structure: Structure, size: int) -> Rows | None:
        """The reverse: so many rows, from the numbers of one that holds Batches; or None."""

    def row_by_row(self, f: Callable[..., Any], operands: Sequence[Any]) -> Rows | None:
        """An operation on Batches, from one call of `f`; or None, if it cannot."""

    def total(self, rows: Sequence[Any]) -> Any:
        """The sum of a Batch's rows, without taking them apart; or None, if it cannot."""

    def scan(
        self, f: Callable[..., Any], carry: Any, steps: Sequence[Any]
    ) -> tuple[Any, list[Any]]:
        """`ad.scan`, from one call of `f`."""

    def look_up(self, rows: Sequence[Sequence[Any]], index: Any) -> list[Any] | None:
        """`rows[index]` at a cost that does not grow with the rows; or None, if it cannot."""

    def insist_on(self, number: Any) -> None:
        """Compute a number at each call, though nothing may use it, so that its errors show."""

    def linearise(self, f: Callable[..., Any], args: Sequence[Any]) -> Any:
        """What stands in for a `Linearisation`."""


def current_tracer() -> Tracer | None:
    """The tracer, if this thread is compiling a function."""
    return cast(Tracer | None, seam.observer.get())


def is_known(x: Any) -> bool:
    """Whether `x` has a number now, so that Python may branch on it, as in a check of an argument.

    A `Batch` has not, nor has what is computed while a function is being compiled.
    """
    return not (isinstance(x, Number) and isinstance(bare(x), Number))
