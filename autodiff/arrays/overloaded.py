"""NumPy's two dispatch protocols, by which it hands its functions over to us."""

from collections.abc import Callable
from typing import Any, ClassVar


class Overloaded:
    """What NumPy hands its functions to: an `Array`, or a number of any kind."""

    __slots__ = ()

    # It gives the module that answers. That stands on the core, so `autodiff` fills this in.
    _answers: ClassVar[Callable[[], Any]]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return Overloaded._answers().call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return Overloaded._answers().call_function(function, types, args, options)
