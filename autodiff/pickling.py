"""How operations are pickled: a row of the catalogue by its name, and a user's with its rules."""

import copyreg
import io
from typing import Any

from autodiff.core import catalogue
from autodiff.core.catalogue import OPERATIONS
from autodiff.core.operation import Operation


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
