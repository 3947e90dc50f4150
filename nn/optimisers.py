"""Ways to turn gradients into new parameters.

Each optimiser's `rule` is plain arithmetic on one parameter. `step` runs it on arrays that hold
all the parameters, and compiled training traces it, so it is written only once.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks
from nn.arrays import set_data


class Optimizer:
    """The base of the optimisers. A subclass defines `rule`, and says how much it remembers.

    `fit` compiles the rule of a class that sets `compiles = True`. That is a promise that the rule
    is arithmetic on its arguments alone, the same for an array as for each number in it: it reads
    no changing attribute, sets none, draws no random number, and takes no sum or norm.

    Attributes:
        params: The leaves that it changes.
        state: What it remembers, of shape (memory, len(params)).
        steps: How many steps it has taken.
    """

    def __init__(self, params: Iterable[Value], lr: float, memory: int = 0) -> None:
        self.params = _distinct_leaves(params)
        self.lr = lr
        self.state = np.zeros((memory, len(self.params)))
        self.steps = 0

    @property
    def lr(self) -> float:
        """The learning rate. Set it at any time."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr = checks.amount("lr", lr)

    def rule(
        self, weight: Any, grad: Any, state: Sequence[Any], step: Any
    ) -> tuple[Any, Sequence[Any]]:
        """One parameter's new value and new state, at step number 1, 2, …"""
        raise NotImplementedError(f"{type(self).__name__} must define rule")

    def _apply_rule(self, *arguments: Any) -> tuple[Any, Sequence[Any]]:
        result = self.rule(*arguments)
        if not (
            isinstance(result, tuple) and len(result) == 2 and len(result[1]) == len(self.state)
        ):
            raise ValueError(
                f"rule must return (weight, state), with memory={len(self.state)} entries of state"
            )
        return result

    def _can_be_compiled(self) -> bool:
        promised = vars(type(self)).get("compiles", False)  # A subclass must promise anew.
        return (
            promised
            and type(self).step is Optimizer.step
            and not {"step", "rule"} & vars(self).keys()
        )

    def step(self) -> None:
        """Update every parameter from its `.grad`. If that overflows, nothing changes."""
        weights = np.array([p.data for p in self.params])
        grads = np.array([p.grad for p in self.params], float)
        with np.errstate(all="ignore"):
            weights, state = self._apply_rule(weights, grads, list(self.state), self.steps + 1)
        if not (np.isfinite(weights).all() and np.isfinite(state).all()):
            raise ad.DomainError("the update gives parameters that are not finite")
        self.set(weights, state, self.steps + 1)

    def set(self, weights: Any, state: Any, steps: int) -> None:
        """Take on the parameters and the state that some steps have led to."""
        set_data(self.params, weights)
        self.state, self.steps = np.array(state, float).reshape(self.state.shape), steps

    def zero_grad(self) -> None:
        """Clear every parameter's `.grad`."""
        for parameter in self.params:
            parameter.grad = 0.0

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.params)} parameters, lr={self.lr})"


class SGD(Optimizer):
    """Gradient descent, with momentum as in PyTorch.

    >>> w = Value(1.0)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.25).step()
    >>> w.data
    0.5
    """

    compiles = True

    def __init__(self, params: Iterable[Value], lr: float, momentum: float = 0) -> None:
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

    compiles = True

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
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


def clip_grad_norm(params: Iterable[Value], max_norm: float) -> float:
    """Scale the gradients in place to a norm of at most `max_norm`. Return the old norm."""
    leaves = _distinct_leaves(params)
    norm = math.hypot(*(leaf.grad for leaf in leaves))
    factor = clipping_factor(norm, max_norm)
    for leaf in leaves:
        leaf.grad *= factor
    return norm


def clipping_factor(norm: Any, max_norm: float) -> Any:
    """What to multiply gradients of this norm by."""
    if not max_norm > 0:
        raise ValueError(f"the norm to clip at must be above 0, not {max_norm!r}")
    return 1 / ad.maximum(norm / max_norm, 1)


def _distinct_leaves(params: Iterable[Value]) -> list[Value]:
    leaves = list(params) if isinstance(params, Iterable) else []
    if not leaves or not all(isinstance(leaf, Value) and leaf.op is None for leaf in leaves):
        raise ValueError("expected a list of one or more leaf Values, such as model.parameters()")
    return ad.IdentityList(dict.fromkeys(leaves))
