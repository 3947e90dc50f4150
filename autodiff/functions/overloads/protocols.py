"""The answers to NumPy's two dispatch protocols, for an Array or a number of any kind."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.arrays import advice, broadcasting
from autodiff.arrays.array import Array, is_mask, is_ours, unwrapped, wrapped
from autodiff.arrays.containers import require_no_masked_entry
from autodiff.arrays.dispatch import is_masked
from autodiff.core.backstage.coercion import Number
from autodiff.core.backstage.truth import is_truth
from autodiff.core.operation import Operation
from autodiff.core.value import Value
from autodiff.functions.overloads.routines import ROUTINES, along
from autodiff.functions.overloads.ufuncs import OPERATORS, REDUCTIONS, TESTS, on_numbers

_USUAL = {Array, np.ndarray, float, int, np.float64}
# To NumPy, True + True is True. Masks that are being compiled would count 2.
_ON_MASKS = {
    np.add: np.logical_or,
    np.maximum: np.logical_or,
    np.multiply: np.logical_and,
    np.minimum: np.logical_and,
}
_PRODUCTS = {np.dot, np.vdot, np.inner, np.tensordot, np.einsum, np.convolve, np.correlate}
_NO_ARRAY = np.empty(0)


def call_ufunc(ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """`ufunc(*inputs)`, or one of its methods, such as `reduce`."""
    if method != "__call__" or options or len(inputs) != 2:
        return _call_ufunc(ufunc, method, inputs, options)
    # Shortcuts for the usual cases: np.float64(2) * v, and arithmetic on an Array
    x, y = inputs
    is_float = type(x) is np.float64 or (type(x) is np.ndarray and not x.ndim and x.dtype == float)
    if is_float and type(y) is Value and not _is_generic(ufunc):
        return on_numbers(ufunc)(float(x), y)
    if ufunc in OPERATORS and type(x) in _USUAL and type(y) in _USUAL:
        x = x.view(np.ndarray) if type(x) is Array else x
        y = y.view(np.ndarray) if type(y) is Array else y
        if not _are_masks((x, y)):
            return wrapped(ufunc(x, y))
    return _call_ufunc(ufunc, method, inputs, options)


def _call_ufunc(ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    is_call = method == "__call__"
    if is_call and not options and (numbers := _single_numbers(inputs)) and not _is_generic(ufunc):
        return _result(ufunc, on_numbers(ufunc)(*numbers))
    for operand in inputs:
        if type(operand) not in _USUAL and not is_ours(type(operand)):
            if isinstance(operand, Number):  # It has overloads of its own.
                return NotImplemented
            if is_masked(operand) and is_call and not (options or ufunc.signature):
                return broadcasting.where_visible(on_numbers(ufunc), inputs)
            _require_plain_meaning(ufunc, operand)
    operands = [unwrapped(operand) for operand in inputs]
    if is_call and "dtype" not in options and ufunc in _ON_MASKS and _are_masks(operands):
        ufunc = _ON_MASKS[ufunc]
    elif is_call and ufunc is np.subtract and _are_masks(operands):
        raise TypeError("NumPy does not subtract masks: use ^, or multiply one of them by 1.0")
    if options:
        return _call_with_options(ufunc, method, operands, options)
    result = _result(ufunc, _run(ufunc, method, operands, options))
    return result != 0 if ufunc.signature and _are_masks(operands) else result


def call_function(function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
    """One of NumPy's other functions: ours if there is one, and otherwise NumPy's own code."""
    if function is np.sum and len(args) == 1 and not options:  # A shortcut
        return np.add.reduce(np.asarray(args[0]), None)
    if not all(is_ours(kind) or issubclass(kind, np.ndarray) for kind in types):
        return NotImplemented
    if function in ROUTINES:
        result = ROUTINES[function](*args, **options)
    else:
        result = _call_numpys_own(function, args, options)
    if function in _PRODUCTS and _are_masks(args[1:] if function is np.einsum else args[:2]):
        result = wrapped(result) != 0
    return type(result)(map(wrapped, result)) if type(result) in (tuple, list) else wrapped(result)


def _call_numpys_own(function: Any, args: Any, options: dict[str, Any]) -> Any:
    try:
        return _NO_ARRAY.__array_function__(function, (np.ndarray,), args, options)
    except AttributeError as error:
        if error.name not in ("shape", "dtype"):  # NumPy takes a number for one of its own.
            raise
        raise TypeError(
            f"np.{function.__name__} has no derivative here: build it from functions that have "
            "one, or give it its own with ad.primitive"
        ) from error


def _single_numbers(inputs: Any) -> list[Any] | None:
    """The inputs, if none is an array. NumPy's become Python's, whose operators do not ask it."""
    numbers = []
    for x in inputs:
        kind = type(x)
        if kind is float or kind is int or (kind is not Array and is_ours(kind)):
            numbers.append(x)
        elif issubclass(kind, np.generic) or (kind is np.ndarray and not x.ndim):
            numbers.append(x.item())
        else:
            return None
    return numbers


def _require_plain_meaning(ufunc: Any, operand: Any) -> None:
    require_no_masked_entry(operand)
    if ufunc is np.multiply and isinstance(operand, np.matrix):
        raise TypeError("* means two things on an np.matrix: use np.asarray(matrix), and @ or *")


def _are_masks(operands: Sequence[Any]) -> bool:
    for x in operands:
        if type(x) is float or type(x) is int:
            return False
        if not (is_mask(x) if isinstance(x, np.ndarray) else is_truth(x)):
            return False
    return True


@functools.lru_cache(maxsize=256)
def _is_generic(ufunc: Any) -> bool:
    """Whether it is a product such as `@`, or was made of a Python function by `frompyfunc`."""
    return bool(ufunc.signature) or all(set(loop) <= set("O->") for loop in ufunc.types)


def _run(ufunc: Any, method: str, operands: list[Any], options: dict[str, Any]) -> Any:
    if ufunc in OPERATORS or _is_generic(ufunc):
        return getattr(ufunc, method)(*operands, **options)
    if method == "reduce" and ufunc in REDUCTIONS and options.keys() <= {"axis", "keepdims"}:
        axis = options.get("axis", 0) if np.ndim(operands[0]) else None
        return along(REDUCTIONS[ufunc], operands[0], axis, options.get("keepdims", False))
    if method == "reduce" and ufunc.identity is not None:
        options.setdefault("initial", ufunc.identity)
    with np.errstate(all="ignore"):  # The function raises its own, better errors.
        return getattr(_loop(ufunc), method)(*operands, **options)


@functools.cache
def _loop(ufunc: Any) -> Any:
    """A ufunc that does the same to numbers of any kind."""
    function = on_numbers(ufunc)
    if isinstance(function, Operation) and ufunc.nin == 1:
        function = _quick(function)
    return np.frompyfunc(function, ufunc.nin, 1, identity=None)


def _quick(op: Operation) -> Any:
    return lambda x: x._unary(op) if isinstance(x, Number) else op(x)


def _call_with_options(ufunc: Any, method: str, operands: list[Any], given: dict[str, Any]) -> Any:
    options = {name: unwrapped(option) for name, option in given.items()}
    if np.dtype(options.get("dtype")) == float or ufunc in TESTS:
        options.pop("dtype", None)  # Our numbers stand for floats, and comparisons for bools.
    if options.get("where") is True:
        del options["where"]
    elif "where" in options and method == "reduce" and ufunc.identity is not None:
        options.setdefault("initial", ufunc.identity)  # NumPy knows none for objects.
    if "out" not in options:
        return _result(ufunc, _run(ufunc, method, operands, options))
    out, *_ = given["out"]
    if out.dtype.kind == "f" and any(np.asarray(x).dtype == object for x in operands):
        raise TypeError(f"np.{ufunc.__name__} cannot write into this array. {advice.FILLING}")
    options["out"] = unwrapped(out)
    if ufunc in TESTS and method == "__call__":
        options["casting"] = "unsafe"  # From objects to bools
    _run(ufunc, method, operands, options)
    return out


def _result(ufunc: Any, result: Any) -> Any:
    """Tests whose answers are all known give NumPy's own bools, which can be an index."""
    if ufunc in TESTS and all(map(_is_known_truth, np.asarray(result).flat)):
        return np.asarray(result).astype(bool)[()]
    return wrapped(result)


def _is_known_truth(x: Any) -> bool:
    return not isinstance(x, Number) and is_truth(x)
