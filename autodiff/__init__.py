"""Scalar automatic differentiation that you can read, draw, count and compile.

>>> import autodiff as ad
>>> x = ad.Value(3.0, label="x")
>>> (x * x + ad.sin(x - 3)).backward()
>>> x.grad
7.0
"""

import functools
from typing import TYPE_CHECKING, Any

from autodiff import pickling  # noqa: F401  (It tells pickle how to store operations.)
from autodiff.arrays.overloaded import Overloaded
from autodiff.calculus.cost import OpCount, count_ops
from autodiff.calculus.formula import Formula, formula
from autodiff.calculus.gradcheck import GradCheck, gradcheck
from autodiff.calculus.taylor import derivatives
from autodiff.calculus.transforms import (
    elementwise_grad,
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_grad,
    vjp,
)
from autodiff.core import catalogue
from autodiff.core.backstage.identity import IdentityList
from autodiff.core.dual import Dual
from autodiff.core.operation import Operation
from autodiff.core.value import Value
from autodiff.errors import DomainError, TraceError
from autodiff.functions.lockstep import Batch, lockstep, row_by_row
from autodiff.functions.loops import map, scan
from autodiff.functions.many import (
    assign,
    clip,
    dot,
    logsumexp,
    max,
    mean,
    min,
    norm,
    pick,
    sum,
    where,
)
from autodiff.functions.primitive import primitive
from autodiff.functions.rows import Rows
from autodiff.functions.scopes import scope
from autodiff.functions.state import Buffer, Leaves, normal, uniform
from autodiff.functions.tracer import is_known
from autodiff.output.files import write_atomically
from autodiff.pictures.draw import draw
from autodiff.pictures.picture import Picture
from autodiff.pictures.player import Step
from autodiff.pictures.steps import Steps, steps
from autodiff.pictures.table import Table, table

__version__ = "0.2.0"

# exp, sin and the rest: every row of the catalogue that has a `doc`.
globals().update(catalogue.FUNCTIONS)


@functools.cache
def _overloads() -> Any:
    from autodiff.functions.overloads import protocols  # Not before NumPy asks: it needs NumPy.

    return protocols


Overloaded._answers = _overloads

if TYPE_CHECKING:
    from autodiff.compiler.compiled import Compiled, compile
    from autodiff.compiler.mean import CompiledMean, Descent, compile_mean

    def __getattr__(name: str) -> Operation: ...
else:

    def __getattr__(name: str) -> Any:
        # The compiler needs NumPy, which is slow to import, so it loads on first use.
        if name not in __all__:
            raise AttributeError(f"module 'autodiff' has no attribute {name!r}")
        from autodiff.compiler import compiled, mean

        return getattr(compiled, name, None) or getattr(mean, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__all__ = [
    "Batch",
    "Buffer",
    "Compiled",
    "CompiledMean",
    "Descent",
    "DomainError",
    "Dual",
    "Formula",
    "GradCheck",
    "IdentityList",
    "Leaves",
    "Rows",
    "OpCount",
    "Operation",
    "Picture",
    "Step",
    "Steps",
    "Table",
    "TraceError",
    "Value",
    "assign",
    "clip",
    "compile",
    "compile_mean",
    "count_ops",
    "derivatives",
    "dot",
    "draw",
    "elementwise_grad",
    "formula",
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "is_known",
    "jacobian",
    "jvp",
    "lockstep",
    "logsumexp",
    "map",
    "max",
    "mean",
    "min",
    "norm",
    "normal",
    "pick",
    "primitive",
    "row_by_row",
    "scan",
    "scope",
    "steps",
    "sum",
    "table",
    "uniform",
    "value_and_grad",
    "vjp",
    "where",
    "write_atomically",
]
__all__ += catalogue.FUNCTIONS
