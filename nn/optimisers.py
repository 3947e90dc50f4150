"""Ways to turn gradients into new parameters.

Each optimiser's `rule` is plain arithmetic on one parameter. `step` runs it once, on arrays that
hold all the parameters. What changes from step to step is kept in Buffers, so a step compiles.
"""

from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks

BUFFERS = "_lr", "_steps", "_state"
NO_RATE_YET = -1.0  # In `_lr`, from when a schedule is set until the next step

Schedule = Callable[[int], float]


class Optimizer:
    """The base of the optimisers. A subclass defines `rule`, and says how much it remembers.

    Or it defines its own `step`, over each parameter's `.data` and `.grad`. Either compiles, if
    all that it changes besides is `lr`, `steps`, `state` or an `ad.Buffer` of its own.

    Attributes:
        params: The leaves that it changes.
    """

    _lr: ad.Buffer
    _steps: ad.Buffer
    _state: Any
    _lr_function: Schedule | None

    def __new__(cls, *_: Any, **__: Any) -> Any:
        """Make the Buffers, which `__init__` or a pickle then fills."""
        self = super().__new__(cls)
        self._lr, self._steps, self._state = ad.Buffer(0.0), ad.Buffer(0), None
        self._lr_function = None
        return self

    def __init__(self, params: Iterable[Value], lr: float | Schedule, memory: int = 0) -> None:
        self.params = _distinct_leaves(params)
        self.lr = lr
        self.state = np.zeros((memory, len(self.params)))
        self.steps = 0

    @property
    def lr(self) -> Any:
        """The learning rate. Set it at any time, to a number or to a function of the step.

        With a function, it reads as the latest step's rate, or before any as the first's.

        >>> sgd = SGD([Value(1.0)], lr=lambda step: 1 / step)
        >>> sgd.step(), sgd.step(), sgd.lr
        (None, None, 0.5)
        """
        lr = self._lr.data
        if self._lr_function is None:
            return lr
        if ad.is_known(lr) and lr == NO_RATE_YET:
            return rate_at(self._lr_function, self.steps + 1)
        return _rate("lr", lr)

    @lr.setter
    def lr(self, lr: Any) -> None:
        if not callable(lr):
            self._lr.data, self._lr_function = _rate("lr", lr), None
        elif type(self).rule is Optimizer.rule:
            raise TypeError(
                f"{type(self).__name__} has a step of its own, so its lr cannot be a function: "
                "define rule instead, or set lr to a number before each step"
            )
        else:
            self._lr.data, self._lr_function = NO_RATE_YET, lr

    @property
    def steps(self) -> Any:
        """How many steps it has taken."""
        return self._steps.data

    @steps.setter
    def steps(self, steps: Any) -> None:
        self._steps.data = steps

    @property
    def state(self) -> Any:
        """What it remembers, of shape (memory, len(params))."""
        return self._state.data if isinstance(self._state, ad.Buffer) else self._state

    @state.setter
    def state(self, state: Any) -> None:
        if isinstance(self._state, ad.Buffer) and _has_shape(state, self._state.shape):
            self._state.data = state
        elif isinstance(state, np.ndarray) and state.ndim == 2 and state.dtype == float:
            self._state = ad.Buffer(state)
        else:  # A subclass with its own `step` may keep anything here, such as a dict.
            self._state = state

    def rule(
        self, weight: Any, grad: Any, state: Sequence[Any], step: Any
    ) -> tuple[Any, Sequence[Any]]:
        """One parameter's new value and new state, at step number 1, 2, …"""
        raise NotImplementedError(f"{type(self).__name__} must define rule")

    def step(self) -> None:
        """Update every parameter from its `.grad`. If that overflows, nothing changes."""
        if self._lr_function is not None:
            self._lr.data = rate_at(self._lr_function, self.steps + 1)
        leaves, memory = ad.Leaves(self.params), len(self.state)
        remembered = [row.copy() for row in self.state]
        with np.errstate(all="ignore"):
            result = self.rule(leaves.data, leaves.grad, remembered, self.steps + 1)
        if not (isinstance(result, tuple) and len(result) == 2 and len(result[1]) == memory):
            raise ValueError(
                f"rule must return (weight, state), with memory={memory} entries of state"
            )
        weights, state = result
        # Compiled code makes this check itself.
        if not all(np.isfinite(row).all() for row in (weights, *state) if ad.is_known(row)):
            raise ad.DomainError("the update gives parameters that are not finite")
        self.set(weights, state, self.steps + 1)

    def set(self, weights: Any, state: Any, steps: int) -> None:
        """Take on the parameters and the state that some steps have led to."""
        ad.Leaves(self.params).data = weights
        self._state.data, self.steps = state, steps

    def zero_grad(self) -> None:
        """Clear every parameter's `.grad`."""
        ad.Leaves(self.params).grad = 0.0

    def __getstate__(self) -> dict[str, Any]:
        """Plain numbers for the Buffers, so that a copy gets Buffers of its own."""
        others = {name: part for name, part in vars(self).items() if name not in BUFFERS}
        return others | {"_lr": self._lr.data, "steps": self.steps, "state": self.state}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        others = dict(attributes)
        self._lr.data, self.steps, self.state = map(others.pop, ["_lr", "steps", "state"])
        vars(self).update(others)

    def __repr__(self) -> str:
        lr = self.lr if self._lr_function is None else "a schedule"
        return f"{type(self).__name__}({len(self.params)} parameters, lr={lr})"


class SGD(Optimizer):
    """Gradient descent, with momentum as in PyTorch.

    >>> w = Value(1.0)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.25).step()
    >>> w.data
    0.5
    """

    def __init__(self, params: Iterable[Value], lr: float | Schedule, momentum: float = 0) -> None:
        super().__init__(params, lr, memory=1)
        self.momentum = checks.amount("momentum", momentum, below=1)

    def rule(
        self, weight: Any, grad: Any, state: Sequence[Any], step: Any
    ) -> tuple[Any, Sequence[Any]]:
        """Move against the gradient, or against a velocity that gathers the gradients."""
        if not self.momentum:
            return weight - self.lr * grad, state
        velocity = self.momentum * state[0] + grad
        return weight - self.lr * velocity, [velocity]


class Adam(Optimizer):
    """Adam, as in PyTorch: each parameter's step is scaled by the recent size of its gradient."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, lr, memory=2)
        self.betas = tuple(checks.amount("each of betas", beta, below=1) for beta in betas)
        self.eps = checks.amount("eps", eps)

    def rule(
        self, weight: Any, grad: Any, state: Sequence[Any], step: Any
    ) -> tuple[Any, Sequence[Any]]:
        """Move by the gradient's running mean over its running root mean square."""
        beta1, beta2 = self.betas
        mean = beta1 * state[0] + (1 - beta1) * grad
        square = beta2 * state[1] + (1 - beta2) * grad * grad
        # Both averages began at 0, and dividing by 1 − β^step makes up for that.
        rate = self.lr / (1 - beta1**step)
        size = (square * (1 / (1 - beta2**step))) ** 0.5
        return weight - rate * mean / (size + self.eps), [mean, square]


def clip_grad_norm(params: Iterable[Value], max_norm: float) -> Any:
    """Scale the gradients in place to a norm of at most `max_norm`. Return the old norm."""
    leaves = ad.Leaves(_distinct_leaves(params))
    max_norm, grad = norm_limit(max_norm), leaves.grad
    with np.errstate(all="ignore"):
        norm = np.hypot.reduce(grad).item()
        leaves.grad = grad * (1 / ad.maximum(norm / max_norm, 1))
    return norm


def norm_limit(max_norm: Any) -> Any:
    """A norm to clip at, checked."""
    rule = "the norm to clip at must be above 0"
    return checks.checked(max_norm, max_norm > 0, lambda: f"{rule}, not {max_norm!r}")


def rate_at(schedule: Schedule, step: Any) -> Any:
    """A schedule's learning rate at a step, checked."""
    rate: Any = schedule(step)
    if isinstance(rate, Value):
        rate = rate.data
    elif isinstance(rate, np.ndarray) and rate.ndim == 0:  # As np.where gives
        rate = rate.item()
    return _rate(f"the schedule's lr at step {step}" if ad.is_known(step) else "lr", rate)


def _rate(name: str, lr: Any) -> Any:
    if ad.is_known(lr):
        return checks.amount(name, lr)
    return checks.checked(lr, lr >= 0, lambda: f"{name} is negative")


def _has_shape(rows: Any, shape: tuple[int, ...]) -> bool:
    """Whether these are so many rows of such a length, as an array or as they are when traced."""
    if not isinstance(rows, (list, tuple)):
        return isinstance(rows, np.ndarray) and rows.shape == shape
    lengths = [len(row) if isinstance(row, Sized) else None for row in rows]
    return bool(rows) and lengths == [shape[1]] * shape[0]


def _distinct_leaves(params: Iterable[Value]) -> list[Value]:
    leaves = list(params) if isinstance(params, Iterable) else []
    if not leaves or not all(isinstance(leaf, Value) and leaf.op is None for leaf in leaves):
        raise ValueError("expected a list of one or more leaf Values, such as model.parameters()")
    return ad.IdentityList(dict.fromkeys(leaves))
