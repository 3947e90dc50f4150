"""How operations are pickled, and how a pickle finds a name that has moved since it was written.

A row of the catalogue is stored by its name, and a user's operation with its rules.
"""

import copyreg
import functools
import importlib
import io
import sys
from types import ModuleType
from typing import Any

import autodiff.functions  # noqa: F401  (It is in MOVED, and must not get a stand-in.)
from autodiff.core import catalogue
from autodiff.core.catalogue import OPERATIONS
from autodiff.core.operation import Operation

# A pickle names each class and function by its module.
# {the module in 0.1.0: {the module that has them today: their names}}
MOVED = {
    "autodiff.compiler.descent": {"autodiff": "Descent"},
    "autodiff.compiler.trace": {"autodiff.compiler.released": "Trace"},
    "autodiff.cost": {"autodiff": "OpCount count_ops"},
    "autodiff.dual": {"autodiff": "Dual"},
    "autodiff.files": {"autodiff": "write_atomically"},
    "autodiff.functions": {"autodiff": "assign dot logsumexp max mean pick sum where"},
    "autodiff.gradcheck": {"autodiff": "GradCheck gradcheck", "autodiff.calculus.gradcheck": "Row"},
    "autodiff.graph": {"autodiff.core.backstage.node": "Fan"},
    "autodiff.operation": {
        "autodiff": "Operation",
        "autodiff.core.backstage.coercion": "Number as_float",
    },
    "autodiff.pickling": {"autodiff.core.backstage.copying": "_rebuild_node"},
    "autodiff.primitive": {"autodiff": "primitive"},
    "autodiff.structure": {"autodiff.functions.structure": "Structure"},
    "autodiff.transforms": {"autodiff": "grad hessian jacobian jvp value_and_grad vjp"},
    "autodiff.value": {"autodiff": "Value"},
    "nn.diagnostics": {"nn": "GradientFlow LayerRecord backprop gradient_flow"},
    "nn.drawing": {"nn": "draw"},
}


def _find_moved(old_module: str, name: str) -> Any:
    for module, names in MOVED[old_module].items():
        if name in names.split():
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {old_module!r} has no attribute {name!r}")


# Pickle looks in `sys.modules` first. An empty module stands in there for each one that is gone.
for _old in MOVED:
    _module = sys.modules.setdefault(_old, ModuleType(_old))
    vars(_module)["__getattr__"] = functools.partial(_find_moved, _old)


def _reduce_operation(op: Operation) -> tuple[Any, ...]:
    if catalogue.has(op):
        return _from_catalogue, (op.name,)

    import cloudpickle  # A user's rules are usually lambdas, which pickle itself refuses.

    class ByValue(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, thing: Any) -> Any:
            if type(thing) is Operation and not catalogue.has(thing):
                return object.__new__, (Operation,), vars(thing)  # Its rules may refer to it.
            return super().reducer_override(thing)

    file = io.BytesIO()
    ByValue(file).dump(op)
    return cloudpickle.loads, (file.getvalue(),)


def _from_catalogue(name: str) -> Operation:
    return OPERATIONS[name]


for _kind in {type(op) for op in OPERATIONS.values()}:
    copyreg.pickle(_kind, _reduce_operation)
