"""The catalogue of elementary operations. No other file knows a derivative.

Each row gives a name, the value on floats, and one rule per operand for its local partial. A rule
is ordinary arithmetic on the operands and the result `out`. Run on floats, it gives the partial
that a `Value` records; run on `Value`s, it gives that partial as a graph, which can be
differentiated again. So a rule uses comparisons as the numbers 0 and 1, in place of `if`.
"""

import builtins
import math
import operator
from collections.abc import Sequence
from typing import Any

from autodiff.core.backstage import on_floats
from autodiff.core.operation import Operation, Variadic

# Rules that need more than a line.


def _slope_in_base(x: Any, y: Any, out: Any) -> Any:
    # x ** 0 is flat even at x = 0, where x ** -1 does not exist.
    lowered = y - (y != 0) if type(y) is float else y - 1 + (x == 0) * (y == 0)
    return y * x**lowered


def _slope_in_exponent(x: Any, y: Any, out: Any) -> Any:
    # 0 ** y is flat for y > 0, though log(0) does not exist.
    return out * log(x + (x == 0) * (y > 0))


def _over_radius_squared(numerator: Any, x: Any, y: Any) -> Any:
    radius = hypot(x, y)  # x * x + y * y would overflow long before the slope does.
    return numerator / radius / radius


def _share(x: Any, y: Any) -> Any:
    return 0.5 * ((x > y) + (x >= y))  # All of it to the larger operand; half each at a tie.


def _shares(xs: Sequence[Any], out: Any) -> list[Any]:
    winners = [x == out for x in xs]
    terms = [*winners, out != out]  # A NaN equals nothing, so it has no winner.
    count = builtins.sum(terms) if type(out) is float else sum.apply(terms)
    return [winner / count for winner in winners]


def _slopes_of_pick(xs: Sequence[Any], out: Any) -> list[Any]:
    index, count = xs[0], len(xs) - 1
    position = index + count * (index < 0)  # A negative index counts from the end.
    return [0.0, *(position == i for i in range(count))]


# fmt: off

# Arithmetic
add = Operation("add", operator.add, lambda x, y, out: 1.0, lambda x, y, out: 1.0, symbol="+")
sub = Operation("sub", operator.sub, lambda x, y, out: 1.0, lambda x, y, out: -1.0, symbol="-")
mul = Operation("mul", operator.mul, lambda x, y, out: y, lambda x, y, out: x, symbol="*")
div = Operation("div", operator.truediv, lambda x, y, out: 1 / y, lambda x, y, out: -out / y,
                symbol="/")
pow = Operation("pow", math.pow, _slope_in_base, _slope_in_exponent, symbol="**")
floordiv = Operation("floordiv", operator.floordiv, lambda x, y, out: 0.0, lambda x, y, out: 0.0,
                     symbol="//")
mod = Operation("mod", operator.mod, lambda x, y, out: 1.0, lambda x, y, out: -(x // y), symbol="%")
neg = Operation("neg", operator.neg, lambda x, out: -1.0, symbol="-")
pos = Operation("pos", operator.pos, lambda x, out: 1.0, symbol="+")
sqrt = Operation("sqrt", math.sqrt, lambda x, out: 0.5 / out,
                 doc="The square root of x. It has no slope at 0.")
cbrt = Operation("cbrt", math.cbrt, lambda x, out: 1 / (3 * out * out),
                 doc="The cube root of x, which may be negative. It has no slope at 0.")
# x / length, but 0 at the origin. There it has no slope, or norm(x) ** 2 would seem not to curve.
slope_of_norm = Operation("slope_of_norm", lambda x, length: x / (length or 1.0), *div.rules)
hypot = Operation("hypot", math.hypot,
                  lambda x, y, out: slope_of_norm(x, out), lambda x, y, out: slope_of_norm(y, out),
                  doc="The length of the vector (x, y). The slope at the origin is 0.")

# Exponentials and logarithms
exp = Operation("exp", math.exp, lambda x, out: out,
                doc="e to the power x.")
exp2 = Operation("exp2", math.exp2, lambda x, out: math.log(2) * out,
                 doc="2 to the power x.")
expm1 = Operation("expm1", math.expm1, lambda x, out: exp(x),
                  doc="exp(x) - 1, accurate near 0.")
log = Operation("log", math.log, lambda x, out: 1 / x,
                doc="The natural logarithm of x.")
log2 = Operation("log2", math.log2, lambda x, out: 1 / math.log(2) / x,
                 doc="The logarithm of x to base 2.")
log10 = Operation("log10", math.log10, lambda x, out: 1 / math.log(10) / x,
                  doc="The logarithm of x to base 10.")
log1p = Operation("log1p", math.log1p, lambda x, out: 1 / (1 + x),
                  doc="log(1 + x), accurate near 0.")
logaddexp = Operation("logaddexp", on_floats.logaddexp,
                      lambda x, y, out: sigmoid(x - y), lambda x, y, out: sigmoid(y - x),
                      doc="log(exp(x) + exp(y)), for any x and y.")

# Trigonometric and hyperbolic functions
sin = Operation("sin", math.sin, lambda x, out: cos(x),
                doc="The sine of x radians.")
cos: Operation = Operation("cos", math.cos, lambda x, out: -sin(x),
                           doc="The cosine of x radians.")
tan = Operation("tan", math.tan, lambda x, out: 1 + out * out,
                doc="The tangent of x radians.")
asin = Operation("asin", math.asin, lambda x, out: 1 / sqrt((1 - x) * (1 + x)),
                 doc="The inverse sine of x, in radians.")
acos = Operation("acos", math.acos, lambda x, out: -1 / sqrt((1 - x) * (1 + x)),
                 doc="The inverse cosine of x, in radians.")
atan = Operation("atan", math.atan, lambda x, out: 1 / (1 + x * x),
                 doc="The inverse tangent of x, in radians.")
atan2 = Operation("atan2", math.atan2,
                  lambda y, x, out: _over_radius_squared(x, x, y),
                  lambda y, x, out: _over_radius_squared(-y, x, y),
                  doc="atan2(y, x) is the angle of the point (x, y), in radians.")
sinh = Operation("sinh", math.sinh, lambda x, out: cosh(x),
                 doc="The hyperbolic sine of x.")
cosh: Operation = Operation("cosh", math.cosh, lambda x, out: sinh(x),
                            doc="The hyperbolic cosine of x.")
asinh = Operation("asinh", math.asinh, lambda x, out: 1 / hypot(x, 1.0),
                  doc="The inverse hyperbolic sine of x.")
acosh = Operation("acosh", math.acosh, lambda x, out: 1 / sqrt(x - 1) / sqrt(x + 1),
                  doc="The inverse hyperbolic cosine of x. It has no slope at 1.")
atanh = Operation("atanh", math.atanh, lambda x, out: 1 / ((1 - x) * (1 + x)),
                  doc="The inverse hyperbolic tangent of x.")

# Smooth steps. The slopes of tanh and sigmoid reuse the result, so they cost two operations,
# and far out in the tails they are right in absolute terms only.
tanh = Operation("tanh", math.tanh, lambda x, out: 1 - out * out,
                 doc="The hyperbolic tangent of x.")
sigmoid: Operation = Operation("sigmoid", on_floats.sigmoid, lambda x, out: out * (1 - out),
                               doc="1 / (1 + exp(-x)), for any x.")
softplus = Operation("softplus", on_floats.softplus, lambda x, out: sigmoid(x),
                     doc="log(1 + exp(x)), for any x.")
erf = Operation("erf", math.erf, lambda x, out: 2 / math.sqrt(math.pi) * exp(-x * x),
                doc="The error function of x.")
erfc = Operation("erfc", math.erfc, lambda x, out: -2 / math.sqrt(math.pi) * exp(-x * x),
                 doc="1 - erf(x), accurate for large x.")

# The gamma function's logarithm, and its derivatives
lgamma = Operation("lgamma", math.lgamma, lambda x, out: digamma(x),
                   doc="The logarithm of the absolute value of Γ(x).")
digamma: Operation = Operation("digamma", on_floats.digamma,
                               lambda x, out: polygamma(1.0, x),
                               doc="The derivative of lgamma.")
polygamma: Operation = Operation("polygamma", on_floats.polygamma,
                                 None, lambda n, x, out: polygamma(n + 1, x),
                                 doc="polygamma(n, x) is derivative n of digamma, for a whole n.")

# Kinks and jumps
floor = Operation("floor", on_floats.floor, lambda x, out: 0.0,
                  doc="The largest whole number that is at most x. The slope is 0.")
ceil = Operation("ceil", on_floats.ceil, lambda x, out: 0.0,
                 doc="The smallest whole number that is at least x. The slope is 0.")
sign = Operation("sign", on_floats.sign, lambda x, out: 0.0,
                 doc="-1, 0 or 1, as x is negative, zero or positive. The slope is 0.")
relu = Operation("relu", on_floats.relu, lambda x, out: x > 0,
                 doc="x if it is positive, otherwise 0. The slope at 0 is 0.")
abs = Operation("abs", math.fabs, lambda x, out: (x > 0) - (x < 0),
                doc="The absolute value of x. The slope at 0 is 0.")
maximum: Operation = Operation("maximum", on_floats.largest,
                               lambda x, y, out: _share(x, y), lambda x, y, out: _share(y, x),
                               doc="The larger of x and y. At a tie they share the slope.")
minimum = Operation("minimum", on_floats.smallest,
                    lambda x, y, out: _share(y, x), lambda x, y, out: _share(x, y),
                    doc="The smaller of x and y. At a tie they share the slope.")

# Many operands. Those of `dot` are one vector and then the other; `pick`'s first is the index.
sum: Variadic = Variadic("sum", on_floats.total, lambda xs, out: [1.0] * len(xs))
dot = Variadic("dot", on_floats.dot, lambda xs, out: xs[len(xs) // 2:] + xs[:len(xs) // 2])
max = Variadic("max", on_floats.largest, _shares)
min = Variadic("min", on_floats.smallest, _shares)
norm = Variadic("norm", math.hypot, lambda xs, out: [slope_of_norm(x, out) for x in xs])
pick = Variadic("pick", on_floats.pick, _slopes_of_pick)

# Choices. A comparison becomes a node only while a function is being compiled.
where = Operation("where", lambda test, x, y: x if test else y,
                  None, lambda test, x, y, out: test != 0, lambda test, x, y, out: test == 0)
stop_gradient = Operation("stop_gradient", operator.pos, None,
                          doc="The value of x, with no derivative flowing back through it.")
less = Operation("less", lambda x, y: float(x < y), None, None, symbol="<")
less_equal = Operation("less_equal", lambda x, y: float(x <= y), None, None, symbol="<=")
equal = Operation("equal", lambda x, y: float(x == y), None, None, symbol="==")
not_equal = Operation("not_equal", lambda x, y: float(x != y), None, None, symbol="!=")

# fmt: on

OPERATIONS = {op.name: op for op in list(globals().values()) if isinstance(op, Operation)}

# A row with a `doc` is a function for users: `ad.exp`, and the method `x.exp()`.
FUNCTIONS = {name: op for name, op in OPERATIONS.items() if op.__doc__}


def has(op: Operation) -> bool:
    """Whether an operation is one of these rows, and not a user's, whatever its name."""
    return OPERATIONS.get(op.name) is op
