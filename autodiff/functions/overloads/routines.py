"""Those of NumPy's functions whose own code would branch on a number, or turn it into a float.

Each takes the arguments of the function that it stands for.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.arrays.array import Array, array_of, is_mask, wrapped
from autodiff.arrays.containers import plain_array
from autodiff.arrays.dispatch import elementwise
from autodiff.functions import linalg, many


def along(function: Callable[[list[Any]], Any], a: Any, axis: Any, keepdims: bool) -> Any:
    """Reduce an array along some axes, or along all for None, with a function of a list."""
    a = plain_array(a)
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [i for i in range(a.ndim) if i not in axes]
    shape = tuple(a.shape[i] for i in kept)
    rows = a.transpose(*kept, *axes).reshape(math.prod(shape), math.prod(a.shape[i] for i in axes))
    results = array_of(map(function, rows.tolist()), shape)
    return wrapped(np.expand_dims(results, axes) if keepdims else results)


def _numbers(a: Any) -> Any:
    return plain_array(a).astype(object, copy=False).view(Array)


def _where(condition: Any, *branches: Any) -> Any:
    if not branches:
        return plain_array(condition).nonzero()
    arrays = list(map(_numbers, branches))
    result = many.where(_numbers(condition) != 0, *map(wrapped, arrays))
    if all(map(is_mask, arrays)):
        return result != 0
    are_whole = all(isinstance(x, int) for array in arrays for x in array.flat)
    return elementwise(math.floor, [result]) if are_whole else result  # Its floor is an int.


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    a = np.positive(a) if low is None and high is None else a
    a = a if low is None else np.maximum(a, low, out=out)
    return a if high is None else np.minimum(a, high, out=out)


def _std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    if out is not None or np.dtype(dtype) != float:
        raise TypeError("to keep the derivative, call np.std with no out= and no dtype=")

    def spread(xs: list[Any]) -> Any:
        mean, freedom = many.mean(xs), len(xs) - (ddof if correction is None else correction)
        return many.norm([x - mean for x in xs]) / math.sqrt(freedom)  # sqrt has no slope at 0.

    return along(spread, a, axis, keepdims)


def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if period is not None:
        raise TypeError("to keep the derivative, give np.interp x % period, and no period=")
    if np.ndim(xp) != 1 or np.shape(xp) != np.shape(fp) or len(xp) < 2:
        raise ValueError("np.interp needs xp and fp to be vectors of one length, at least 2")
    xp, fp = plain_array(xp).tolist(), plain_array(fp).tolist()
    pieces = list(zip(xp, xp[1:], fp, fp[1:], strict=False))
    left, right = (fp[0] if left is None else left), (fp[-1] if right is None else right)

    def at(x: Any) -> Any:
        x0, x1, y0, y1 = many.pick(pieces, many.sum([x >= knot for knot in xp[1:-1]]))
        is_jump = x0 == x1
        inside = y0 + (y1 - y0) * (x - x0 + is_jump) / (x1 - x0 + is_jump)
        return many.where(x < xp[0], left, many.where(x > xp[-1], right, inside))

    return array_of(map(at, plain_array(x).ravel().tolist()), np.shape(x))


def _polyval(p: Any, x: Any) -> Any:
    x, y = wrapped(_numbers(x)), np.zeros(np.shape(x)) if np.ndim(x) else 0.0
    for coefficient in _numbers(p):
        y = y * x + coefficient
    return y


def _nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    posinf = sys.float_info.max if posinf is None else posinf
    neginf = -sys.float_info.max if neginf is None else neginf
    result = _select([x != x, x == math.inf, x == -math.inf], [nan, posinf, neginf], x)
    if not copy and isinstance(x, Array):
        x[...] = result
    return result


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = _numbers(a), _numbers(b)
    is_near = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b)
    return is_near | (a == b) | (np.isnan(a) & np.isnan(b) & equal_nan)


def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum((_numbers(a) != 0) * 1, axis, keepdims=keepdims)


def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: Any = True, **options: Any
) -> Any:
    a = np.asarray(a)
    if dtype is not None and np.dtype(dtype) != float:
        return np.full_like(a, fill_value, dtype, order, **options)
    if dtype is None and is_mask(a):
        fill_value = fill_value != 0
    return np.full_like(a, fill_value, object, order, **options)


def _filled_with(number: float) -> Callable[..., Any]:
    return lambda a, *args, **options: _full_like(a, number, *args, **options)


def _made_like(make: Callable[..., Any], first: Any, dtype: Any = None, **options: Any) -> Any:
    """`np.array(rows, like=x)` and `np.zeros(shape, like=x)`, which make room for derivatives."""
    if np.dtype(dtype) != float:
        return make(first, dtype, **options)
    return make(first, **options).astype(object, copy=False)


ROUTINES: dict[Any, Callable[..., Any]] = {
    np.linalg.solve: linalg.solve,
    np.linalg.inv: linalg.inv,
    np.linalg.det: linalg.det,
    np.linalg.slogdet: lambda a: linalg.SlogdetResult(*map(wrapped, linalg.slogdet(a))),
    np.linalg.cholesky: linalg.cholesky,
    np.linalg.norm: linalg.norm,
    np.where: _where,
    np.polyval: _polyval,
    np.select: _select,
    np.clip: _clip,
    np.std: _std,
    np.interp: _interp,
    np.nan_to_num: _nan_to_num,
    np.isclose: _isclose,
    np.count_nonzero: _count_nonzero,
    np.full_like: _full_like,
    np.zeros_like: _filled_with(0.0),
    np.empty_like: _filled_with(0.0),
    np.ones_like: _filled_with(1.0),
    **{f: functools.partial(_made_like, f) for f in (np.array, np.asarray, np.zeros, np.ones)},
}
