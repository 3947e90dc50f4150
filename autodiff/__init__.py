"""Scalar automatic differentiation that you can read, draw, count and compile.

>>> import autodiff as ad
>>> x = ad.Value(3.0, label="x")
>>> (x * x + ad.sin(x - 3)).backward()
>>> x.grad
7.0
"""

from typing import TYPE_CHECKING, Any

from autodiff.calculus.cost import OpCount, count_ops
from autodiff.calculus.gradcheck import GradCheck, gradcheck
from autodiff.calculus.transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp
from autodiff.core.backstage.identity import IdentityList
from autodiff.core.catalogue import (
    abs,
    acos,
    asin,
    atan,
    atan2,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    relu,
    sigmoid,
    sin,
    sinh,
    softplus,
    sqrt,
    stop_gradient,
    tan,
    tanh,
)
from autodiff.core.dual import Dual
from autodiff.core.operation import Operation
from autodiff.core.value import Value
from autodiff.errors import DomainError, TraceError
from autodiff.functions.lockstep import Batch, lockstep
from autodiff.functions.many import assign, dot, logsumexp, max, mean, pick, sum, where
from autodiff.functions.primitive import primitive
from autodiff.output.files import write_atomically
from autodiff.pictures.draw import draw, preview_as_html, preview_as_svg
from autodiff.pictures.picture import Picture
from autodiff.pictures.steps import Step, Steps, steps
from autodiff.pictures.table import Table, table

if TYPE_CHECKING:
    from autodiff.compiler.compiled import Compiled, compile
    from autodiff.compiler.descent import Descent
    from autodiff.compiler.mean import CompiledMean, compile_mean
else:

    def __getattr__(name: str) -> Any:
        # The compiler needs NumPy, which is slow to import, so it loads on first use.
        if name not in __all__:
            raise AttributeError(f"module 'autodiff' has no attribute {name!r}")
        from autodiff.compiler import compiled, mean

        return getattr(compiled, name, None) or getattr(mean, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__version__ = "0.1.0"

# Set here, so that the core need not know about pictures.
Value._repr_svg_ = preview_as_svg  # type: ignore[attr-defined]
Value._repr_html_ = preview_as_html  # type: ignore[attr-defined]

__all__ = [
    "Batch",
    "Compiled",
    "CompiledMean",
    "Descent",
    "DomainError",
    "Dual",
    "GradCheck",
    "IdentityList",
    "OpCount",
    "Operation",
    "Picture",
    "Step",
    "Steps",
    "Table",
    "TraceError",
    "Value",
    "abs",
    "acos",
    "asin",
    "assign",
    "atan",
    "atan2",
    "compile",
    "compile_mean",
    "cos",
    "cosh",
    "count_ops",
    "dot",
    "draw",
    "erf",
    "exp",
    "expm1",
    "grad",
    "gradcheck",
    "hessian",
    "hypot",
    "jacobian",
    "jvp",
    "lockstep",
    "log",
    "log1p",
    "log2",
    "log10",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "minimum",
    "pick",
    "primitive",
    "relu",
    "sigmoid",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "steps",
    "stop_gradient",
    "sum",
    "table",
    "tan",
    "tanh",
    "value_and_grad",
    "vjp",
    "where",
    "write_atomically",
]
