"""NumPy's and SciPy's ufuncs, each as a function of single numbers of any kind."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core import catalogue as c
from autodiff.functions import many
from autodiff.functions.many import where

Function = Callable[..., Any]


def _trunc(x: Any) -> Any:
    return c.sign(x) * c.floor(abs(x))


def _rint(x: Any) -> Any:
    below = c.floor(x)
    return below + (x - below > 0.5) + (x - below == 0.5) * (below % 2)  # A tie goes to the even.


def _skipping_nan(function: Function) -> Function:
    return lambda x, y: where(x != x, y, where(y != y, x, function(x, y)))


def _times(log: Function, zero_at: float) -> Function:
    # 0 × log(0) counts as 0.
    return lambda x, y: x * log(y + (x == 0) * (y == zero_at))


# For these, NumPy's own loop over objects applies Python's operator, which is right and quick.
OPERATORS: dict[Any, Function] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.remainder: operator.mod,
    np.floor_divide: operator.floordiv,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.absolute: operator.abs,
    np.square: lambda x: x * x,
}

# These give true or false.
TESTS: dict[Any, Function] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
    np.logical_and: lambda x, y: (x != 0) & (y != 0),
    np.logical_or: lambda x, y: (x != 0) | (y != 0),
    np.logical_xor: lambda x, y: (x != 0) ^ (y != 0),
    np.logical_not: lambda x: x == 0,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: lambda x: not x if type(x) is bool else ~x,
}

ON_NUMBERS: dict[Any, Function] = {
    **{
        getattr(np, name): op
        for name, op in c.FUNCTIONS.items()
        if isinstance(getattr(np, name, None), np.ufunc)  # NumPy knows asin, as arcsin's alias.
    },
    **OPERATORS,
    **TESTS,
    np.fabs: c.abs,
    np.float_power: c.pow,
    np.reciprocal: lambda x: 1 / x,
    np.conjugate: lambda x: x,
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.logaddexp2: lambda x, y: c.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    np.fmax: _skipping_nan(c.maximum),
    np.fmin: _skipping_nan(c.minimum),
    np.fmod: lambda x, y: where(x < 0, -(-x % abs(y)), x % abs(y)),
    np.heaviside: lambda x, at_zero: where(x == 0, at_zero, (c.sign(x) + 1) / 2),
    np.trunc: _trunc,
    np.rint: _rint,
}

# By their names in scipy.special, which need not be installed
_SCIPY: dict[str, Function] = {
    "expit": c.sigmoid,
    "log_expit": lambda x: -c.softplus(-x),
    "logit": lambda x: c.log(x) - c.log1p(-x),
    "erf": c.erf,
    "erfc": c.erfc,
    "ndtr": lambda x: c.erfc(-x / math.sqrt(2)) / 2,
    "gammaln": c.lgamma,
    "psi": c.digamma,
    "betaln": lambda a, b: c.lgamma(a) + c.lgamma(b) - c.lgamma(a + b),
    "xlogy": _times(c.log, 0),
    "xlog1py": _times(c.log1p, -1),
    "cbrt": c.cbrt,
    "exp2": c.exp2,
    "expm1": c.expm1,
    "log1p": c.log1p,
}

# `np.maximum.reduce` and its like, as functions of a list
REDUCTIONS: dict[Any, Function] = {
    np.maximum: many.max,
    np.minimum: many.min,
    np.hypot: many.norm,
    np.logaddexp: many.logsumexp,
    np.logical_or: lambda xs: many.sum([x != 0 for x in xs]) != 0,
    np.logical_and: lambda xs: many.sum([x == 0 for x in xs]) == 0,
}


@functools.cache
def on_numbers(ufunc: Any) -> Function:
    """What a ufunc does to single numbers."""
    if ufunc in ON_NUMBERS:
        return ON_NUMBERS[ufunc]
    name = ufunc.__name__
    if name in _SCIPY and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        return _SCIPY[name]
    raise TypeError(
        f"the ufunc {name} has no derivative here: build it from functions that have one, "
        "or give it its own with ad.primitive"
    )
