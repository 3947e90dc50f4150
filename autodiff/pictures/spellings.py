"""How the player's script computes each operation's value. No derivative is written here.

A row of the catalogue that is missing from this table still plays, with its inputs fixed.
"""

IN_MATH = [
    *("pow", "sqrt", "hypot", "exp", "expm1", "log", "log2", "log10", "log1p", "abs", "max"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "cbrt", "floor", "ceil", "sign", "min"),
]

_REST = "(x % y + (Math.sign(x % y) === -Math.sign(y) ? y : 0))"  # Python's has the sign of y.

JAVASCRIPT = {name: f"Math.{name}" for name in IN_MATH} | {
    "add": "(x, y) => x + y",
    "sub": "(x, y) => x - y",
    "mul": "(x, y) => x * y",
    "div": "(x, y) => x / y",
    "mod": f"(x, y) => {_REST}",
    "floordiv": f"(x, y) => Math.round((x - {_REST}) / y)",
    "exp2": "(x) => 2 ** x",
    "logaddexp": "(x, y) => Math.max(x, y) + Math.log1p(Math.exp(-Math.abs(x - y)))",
    "slope_of_norm": "(x, length) => x / (length || 1)",
    "norm": "Math.hypot",
    "neg": "(x) => -x",
    "pos": "(x) => x",
    "sigmoid": "(x) => Math.exp(Math.min(x, 0)) / (1 + Math.exp(-Math.abs(x)))",
    "softplus": "(x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)))",
    "relu": "(x) => Math.max(x, 0)",
    "maximum": "Math.max",
    "minimum": "Math.min",
    "sum": "(...xs) => xs.reduce((total, x) => total + x)",
    "dot": "(...xs) => xs.splice(xs.length / 2).reduce((total, y, i) => total + xs[i] * y, 0)",
    "pick": "(i, ...xs) => (Number.isInteger(i) ? (xs.at(i) ?? NaN) : NaN)",
    "where": "(test, x, y) => (test ? x : y)",
    "stop_gradient": "(x) => x",
    "less": "(x, y) => Number(x < y)",
    "less_equal": "(x, y) => Number(x <= y)",
    "equal": "(x, y) => Number(x === y)",
    "not_equal": "(x, y) => Number(x !== y)",
}
