"""`np.linalg`'s main functions, written out for matrices of any kind of number.

They are the textbook's algorithms in plain arithmetic, so none needs a rule for its derivative.
No entry is skipped for being 0, since a 0 has a slope too.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.arrays import containers
from autodiff.core import catalogue
from autodiff.core.backstage.coercion import Number, as_float, bare
from autodiff.errors import DomainError
from autodiff.functions import many
from autodiff.functions.lockstep import Batch
from autodiff.functions.tracer import current_tracer, is_known

Matrix = list[list[Any]]

MOST_STEPS = 1_000_000  # An n × n matrix takes n³ of them, and each right-hand side n² more.


class MatrixError(np.linalg.LinAlgError, DomainError):
    """A matrix is singular, or is not positive definite."""


class SlogdetResult(NamedTuple):
    """A determinant, as `sign * exp(logabsdet)`."""

    sign: Any
    logabsdet: Any


def solve(a: Any, b: Any) -> Any:
    """The x for which `a @ x` is `b`, which is one vector, a matrix or a stack of matrices.

    >>> solve([[0, 2], [4, 0]], [1, 1]).tolist()
    [0.25, 0.5]
    """
    a, b = _square(a), _array(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.ndim == 0 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve needs a row of b for each row of a, not {a.shape} and {b.shape}")
    return _each(_solve, b.shape[-2:], a, b)


def inv(a: Any) -> Any:
    """The inverse of a matrix."""
    a = _square(a)
    return solve(a, np.eye(a.shape[-1]))


def det(a: Any) -> Any:
    """The determinant. Its gradient is the matrix of cofactors, for a singular matrix too.

    >>> from autodiff import grad
    >>> det([[1, 2], [2, 4]]), grad(det)([[1.0, 2.0], [2.0, 4.0]])
    (0.0, [[4.0, -2.0], [-2.0, 1.0]])
    """
    return _each(_det, (), _square(a))


def slogdet(a: Any) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size. As for log(0), singular is an error."""
    pairs = _each(_slogdet, (2,), _square(a))
    return SlogdetResult(*np.moveaxis(pairs, -1, 0))


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    """The lower triangular L for which `L @ L.T` is `a`. It reads only the lower triangle of `a`.

    With `upper`, it reads only the upper triangle, and gives `L.T`.
    """
    a = _square(a)
    if upper:
        return cholesky(a.swapaxes(-1, -2)).swapaxes(-1, -2)
    return _each(_cholesky, a.shape[-2:], a)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A norm of vectors along one axis, or of matrices along two. The slope at the origin is 0.

    For vectors, `ord` is 0, -inf, or from 1 to inf. For matrices it is "fro", ±1 or ±inf.

    >>> norm([3, -4]), norm([3, -4], 1)
    (5.0, 7.0)
    """
    x = _array(x)
    every_axis = range(x.ndim)
    axes = np.atleast_1d(every_axis if axis is None else axis).tolist()
    if ord is None and (axis is None or len(axes) in (1, 2)):
        measure: Callable[[Any], Any] = many.norm
    elif len(axes) == 1:
        measure = _vector_norm(ord)
    elif len(axes) == 2:
        measure = _matrix_norm(ord)
    else:
        raise ValueError(f"a norm is over one axis or two, not {len(axes)}")
    parts = np.moveaxis(_numbers(x), axes, every_axis[x.ndim - len(axes) :])
    norms = np.empty(parts.shape[: x.ndim - len(axes)], object)
    for index in np.ndindex(norms.shape):
        norms[index] = measure(parts[*index, ...])
    return (np.expand_dims(norms, axes) if keepdims else norms)[()]


# One matrix, as a list of rows


def _solve(a: Matrix, b: Matrix) -> Matrix:
    triangle, _ = _triangle([left + right for left, right in zip(a, b, strict=True)])
    x: Matrix = []
    for pivot, *rest in reversed(triangle):  # Back substitution, from the last unknown up
        weights, sides = rest[: len(x)], rest[len(x) :]
        found = [many.dot(weights, [row[j] for row in x]) for j in range(len(sides))]
        x.insert(0, [(side - part) / pivot for side, part in zip(sides, found, strict=True)])
    return x


def _slogdet(a: Matrix) -> tuple[Any, Any]:
    triangle, sign = _triangle(a)
    pivots = [row[0] for row in triangle]
    for pivot in map(bare, pivots):
        sign = sign * (pivot / abs(pivot))
    return sign, many.sum([catalogue.log(abs(pivot)) for pivot in pivots])


def _det(rows: Matrix) -> Any:
    """Elimination, with the largest entry of all as the pivot, and no division in the last 2 × 2.

    That leaves a singular matrix's zeros for the end, where they cannot spoil the derivatives.
    """
    sign = 1.0
    pivots: list[Any] = []
    while len(rows) > 2:
        rows, row_sign = _largest_first(rows, [many.max(map(_size, row)) for row in rows])
        columns, column_sign = _largest_first(_transposed(rows), list(map(_size, rows[0])))
        rows, sign = _transposed(columns), sign * row_sign * column_sign
        if _is_zero(rows[0][0]):
            return sign * _product([*pivots, _det_without_division(rows)])
        pivots.append(rows[0][0])
        rows = _eliminated(rows)
    if len(rows) == 2:
        (a, b), (c, d) = rows
        return sign * _product([*pivots, a * d - b * c])
    return rows[0][0] if rows else 1.0


def _product(factors: list[Any]) -> Any:
    """The large pivots come first and could overflow together, so pair them with the last."""
    while len(factors) > 1:
        half = len(factors) // 2
        factors = [factors[i] * factors[-1 - i] for i in range(half)] + factors[half:-half]
    return factors[0]


def _det_without_division(a: Matrix) -> Any:
    """Bird's algorithm (2011). It takes n⁴ steps and rounds badly, so it is only for zeros."""
    n, x, columns = len(a), a, _transposed(a)
    for _ in range(n - 1):
        diagonal = [-many.sum([x[j][j] for j in range(i + 1, n)]) for i in range(n)]
        upper = [[diagonal[i], *x[i][i + 1 :]] for i in range(n)]
        x = [[many.dot(upper[i], column[i:]) for column in columns] for i in range(n)]
    return x[0][0] if n % 2 else -x[0][0]


def _cholesky(a: Matrix) -> Matrix:
    lower: Matrix = [[0.0] * len(a) for _ in a]
    for i, row in enumerate(lower):
        for j in range(i + 1):
            rest = a[i][j] - many.dot(row[:j], lower[j][:j])
            row[j] = rest / lower[j][j] if j < i else catalogue.sqrt(_positive(rest))
    return lower


def _positive(x: Any) -> Any:
    if not is_known(x):  # sqrt(0) would pass. Compiled code must fail, to be run again plainly.
        return many.where(bare(x) > 0, x, -1.0)
    if not bare(x) > 0:
        raise MatrixError("the matrix is not positive definite")
    return x


# Gaussian elimination


def _triangle(rows: Matrix) -> tuple[Matrix, Any]:
    """The rows that partial pivoting leaves, each from its pivot on; and the sign of the swaps."""
    triangle, sign = [], 1.0
    while rows:
        rows, flip = _largest_first(rows, [_size(row[0]) for row in rows])
        if _is_zero(rows[0][0]):
            raise MatrixError("the matrix is singular")
        triangle.append(rows[0])
        rows, sign = _eliminated(rows), sign * flip
    return triangle, sign


def _eliminated(rows: Matrix) -> Matrix:
    """The other rows, less the multiple of the first that clears their first column."""
    (pivot, *top), *others = rows
    remaining = []
    for first, *rest in others:
        factor = first / pivot
        remaining.append([x - factor * above for x, above in zip(rest, top, strict=True)])
    return remaining


def _largest_first(rows: Matrix, sizes: Sequence[Any]) -> tuple[Matrix, Any]:
    """The rows, swapped until the one of the largest size is first; and -1 if the swaps are odd."""
    rows, largest, sign = list(rows), sizes[0], 1.0
    for i in range(1, len(rows)):
        is_larger = sizes[i] > largest
        rows[0], rows[i] = (
            _either(is_larger, rows[i], rows[0]),
            _either(is_larger, rows[0], rows[i]),
        )
        largest, sign = _either(is_larger, [sizes[i], -sign], [largest, sign])
    return rows, sign


def _either(test: Any, these: list[Any], those: list[Any]) -> list[Any]:
    """One list or the other. The choice costs nodes only if it cannot be made now."""
    if is_known(test):
        return these if test else those
    return [many.where(test, this, that) for this, that in zip(these, those, strict=True)]


def _is_zero(pivot: Any) -> bool:
    """Whether it is known to be. Compiled code fails on dividing by 0, and is run again plainly."""
    return is_known(pivot) and bare(pivot) == 0


def _size(x: Any) -> Any:
    return abs(bare(x))


def _transposed(rows: Matrix) -> Matrix:
    return [list(column) for column in zip(*rows, strict=True)]


# Norms


def _vector_norm(ord: Any) -> Callable[[Any], Any]:
    named: dict[Any, Callable[[Any], Any]] = {
        -math.inf: lambda xs: many.min(map(abs, xs)),
        0: lambda xs: many.sum([bare(x) != 0 for x in xs]),
        1: lambda xs: many.sum(map(abs, xs)),
        2: many.norm,
        math.inf: lambda xs: many.max(list(map(abs, xs)) or [0.0]),
    }
    if not isinstance(ord, str) and (p := as_float(ord)) in named:
        return named[p]
    if isinstance(ord, str) or not p > 1:
        raise ValueError(f"a vector's norm takes ord 0, -inf, or from 1 to inf, not {ord!r}")
    return functools.partial(_p_norm, p)


def _p_norm(p: float, xs: Any) -> Any:
    # Any scale gives the same function, and this one keeps the powers from overflowing.
    scale = many.max(list(map(_size, xs)) or [0.0])
    at_origin = scale == 0
    bases = xs if p % 2 == 0 else map(abs, xs)  # An even power has no kink for abs to add.
    total = many.sum([(x / (scale + at_origin)) ** p for x in bases])
    return scale * (total + at_origin) ** (1 / p)


def _matrix_norm(ord: Any) -> Callable[[Any], Any]:
    if ord in ("fro", "f"):
        return many.norm
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(
            f"a matrix's norm takes ord 'fro', ±1 or ±inf, not {ord!r}: "
            "there are no singular values here, which 2, -2 and 'nuc' need"
        )
    across, along = _vector_norm(math.copysign(math.inf, ord)), _vector_norm(1)
    return lambda matrix: across(list(map(along, matrix.T if abs(ord) == 1 else matrix)))


# From arrays to lists and back


def _array(thing: Any) -> Any:
    containers.require_no_masked_entry(thing)
    return np.asarray(thing)


def _square(thing: Any) -> Any:
    a = _array(thing)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"expected a square matrix or a stack of them, not {a.shape}")
    return a


def _numbers(array: Any) -> Any:
    entries = (x if isinstance(x, Number) else as_float(x) for x in array.flat)
    return np.fromiter(entries, object, array.size).reshape(array.shape)


def _each(function: Callable[..., Any], shape: tuple[int, ...], *stacks: Any) -> Any:
    """A function of matrices, whose result has this shape, across stacks that broadcast."""
    leading = np.broadcast_shapes(*(stack.shape[:-2] for stack in stacks))
    rows, columns = stacks[0].shape[-2], sum(stack.shape[-1] for stack in stacks)
    if (steps := math.prod(leading) * rows * rows * columns) > MOST_STEPS:
        raise ValueError(
            f"this would take {steps:,} steps on single numbers, and the limit is {MOST_STEPS:,}: "
            "that is one 100 × 100 determinant, or one 79 × 79 inverse"
        )
    spread = [np.broadcast_to(_numbers(stack), leading + stack.shape[-2:]) for stack in stacks]
    results = np.empty(leading + shape, object)
    for index in np.ndindex(leading) if results.size else ():
        results[index] = function(*(stack[index].tolist() for stack in spread))
    if tracer := current_tracer():  # People call these in a `try`, only to see whether they fail.
        total = many.sum([bare(x) for x in results.flat])
        tracer.insist_on(total.mean() if isinstance(total, Batch) else total)
    return results[()]
