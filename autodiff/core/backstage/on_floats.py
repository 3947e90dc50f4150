"""The values of the operations that `math` does not offer. Their slopes are in the catalogue.

Each lets a NaN through, so that a sweep can report it.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

# B₂, B₄, … B₂₀
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
BERNOULLI += [43867 / 798, -174611 / 330]
FAR = 12  # From so far beyond the order, the asymptotic series is right to rounding.


def sigmoid(x: float) -> float:
    """1 / (1 + exp(-x)), with no overflow."""
    return math.exp(min(x, 0.0)) / (1 + math.exp(-abs(x)))


def softplus(x: float) -> float:
    """log(1 + exp(x)), with no overflow."""
    return relu(x) + math.log1p(math.exp(-abs(x)))


def logaddexp(x: float, y: float) -> float:
    """log(exp(x) + exp(y)), with no overflow."""
    return largest(x, y) + softplus(0.0 if x == y else -abs(x - y))  # inf - inf is NaN.


def relu(x: float) -> float:
    """x if it is positive, otherwise 0."""
    return 0.0 if x <= 0 else x


def floor(x: float) -> float:
    """As `math.floor`, but a float."""
    return x // 1 if math.isfinite(x) else x


def ceil(x: float) -> float:
    """As `math.ceil`, but a float."""
    return -floor(-x)


def sign(x: float) -> float:
    """-1, 0 or 1."""
    return x if math.isnan(x) else float((x > 0) - (x < 0))


def largest(*xs: float, beats: Callable[[float, float], bool] = operator.gt) -> float:
    """The number that beats the others."""
    best = xs[0]
    for x in xs[1:]:
        if beats(x, best) or (isinstance(x, float) and math.isnan(x)):
            best = x
    return best


def smallest(*xs: float) -> float:
    """The least of the numbers."""
    return largest(*xs, beats=operator.lt)


def total(*xs: float) -> Any:
    """The sum of the numbers."""
    return _add_up(iter(xs))


def dot(*factors: float) -> Any:
    """The dot product of the first half of the numbers with the second."""
    half = len(factors) // 2
    return _add_up(map(operator.mul, factors, factors[half:]))  # It stops with the shorter.


def _add_up(terms: Iterator[Any]) -> Any:
    first = next(terms)  # Starting from 0 would be one addition more for `count_ops`.
    return sum(terms, first)


def pick(index: float, *xs: float) -> float:
    """xs[index]."""
    if math.isnan(index):
        return index
    if not (index.is_integer() and -len(xs) <= index < len(xs)):
        raise ValueError("no such position")
    return xs[int(index)]


def digamma(x: float) -> float:
    """The derivative of log Γ."""
    return polygamma(0, x)


def polygamma(order: float, x: float) -> float:
    """Derivative `order` of the digamma function, which is itself that of log Γ."""
    if math.isnan(order + x):
        return math.nan
    if order < 0 or not float(order).is_integer() or x == -math.inf or (x <= 0 and x % 1 == 0):
        raise ValueError("a pole, or no such order")
    n, sign = int(order), 1 if order % 2 else -1
    if x <= -1:  # The reflection formula, whose periodic part is the same at x's fraction
        fraction = x % 1
        beyond = polygamma(n, 1 - fraction) - polygamma(n, 1 - x)
        return polygamma(n, fraction) + sign * beyond
    steps = math.ceil(max(0, FAR + n - x))
    terms = [math.factorial(n) * (x + k) ** -(n + 1) for k in range(steps)]
    far = x + steps
    terms.append(math.factorial(n - 1) * far**-n if n else -math.log(far))
    terms.append(math.factorial(n) / 2 * far ** -(n + 1))
    for k, bernoulli in enumerate(BERNOULLI, start=1):
        terms.append(
            bernoulli
            * (math.factorial(2 * k + n - 1) / math.factorial(2 * k))
            * far ** -(2 * k + n)
        )
    return sign * math.fsum(terms)
