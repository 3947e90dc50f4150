"""The scopes that modules and losses open, so that a picture can show them by name."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import numpy as np

import autodiff as ad

P = ParamSpec("P")
R = TypeVar("R")

_running: ContextVar[Any] = ContextVar("running", default=None)  # The innermost module at work


def scoped(function: Callable[P, R]) -> Callable[P, R]:
    """The function, in a scope of its own name."""
    name = function.__name__

    @functools.wraps(function)
    def in_scope(*args: P.args, **options: P.kwargs) -> R:
        with ad.scope(name):
            return function(*args, **options)

    return in_scope


def scoped_method(method: Callable[..., Any]) -> Callable[..., Any]:
    """A module's method, in a scope named after the module's class."""

    @functools.wraps(method)
    def in_scope(self: Any, /, *args: Any, **options: Any) -> Any:
        return _call(method, self, args, options)

    return in_scope


def _call(method: Callable[..., Any], module: Any, args: Any, options: Any) -> Any:
    outer = _running.get()
    # A Layer calls itself for each token, and a scope for each neuron of a model would slow it.
    if outer is module or (outer is not None and module._is_tiny):
        return method(module, *args, **options)
    token = _running.set(module)
    try:
        with ad.scope(type(module).__name__, module):
            output = method(module, *args, **options)
    finally:
        _running.reset(token)
    if outer is None:
        label = _NoLabel()
        label.model = module
        _attach(label, output)
    return output


class _NoLabel(str):
    """An empty label that holds a model. A scope does not keep its owner alive, but a graph must:
    after `loss = MLP(2, [1])(x)`, only the model can tell the names of the weights.
    """

    __slots__ = ("model",)
    model: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ()  # A copy of a graph does not take the model along.


def _attach(label: _NoLabel, output: Any) -> None:
    if type(output) is ad.Value:
        # A compiled program would keep the label, and so the model, alive.
        if output.op is not None and not output.label and ad.is_known(output):
            output.label = label
    elif isinstance(output, (list, tuple)):
        for part in output:
            _attach(label, part)
    elif isinstance(output, dict):
        _attach(label, list(output.values()))
    elif isinstance(output, np.ndarray) and output.dtype == object:
        _attach(label, output.tolist())
