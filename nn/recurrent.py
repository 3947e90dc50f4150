"""Modules that read a sequence a step at a time, and carry a state from each step to the next."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import autodiff as ad
from nn import checks
from nn.arrays import as_list, as_vector, is_nested
from nn.initialisation import Activation, Init, Rng, activation_name
from nn.module import Module
from nn.perceptron import Layer

# While an instrument sets this, each (module, step, state) goes through it.
probe: ContextVar[Callable[[Any, int, list[Any]], list[Any]] | None] = ContextVar(
    "probe", default=None
)


class Recurrent(Module):
    """From (steps, nin) to (steps, hidden). The output is the first `hidden` numbers of the state.

    Attributes:
        cell: One `Layer`, on x followed by h.
    """

    cell: Layer
    is_one_box = True
    vectors = 1  # In the state

    def __init__(self, nin: int, hidden: int) -> None:
        self.nin, self.hidden = checks.count("nin", nin), checks.count("hidden", hidden)

    def advance(self, state: list[Any], x: list[Any]) -> list[Any]:
        """The state after one more input."""
        raise NotImplementedError

    def __call__(self, xs: Any) -> Any:
        """h at each step, from a state of zeros."""
        xs = as_list(xs)
        if not xs:
            raise ValueError(f"{self} was given an empty sequence")
        if not is_nested(xs) and self.nin > 1:
            raise ValueError(f"{self} takes a sequence of shape (steps, {self.nin}), not a vector")
        xs = [as_vector(x, self.nin, self) for x in xs]
        return self._watched(xs) if probe.get() else ad.row_by_row(self._scanned, xs)

    def _first_state(self) -> list[Any]:
        return [0.0] * self.vectors * self.hidden

    def _scanned(self, xs: list[Any]) -> list[Any]:
        def step(state: list[Any], x: list[Any]) -> tuple[list[Any], list[Any]]:
            state = self.advance(state, x)
            return state, state[: self.hidden]

        return ad.scan(step, self._first_state(), xs)[1]

    def _watched(self, xs: list[Any]) -> list[Any]:
        """The same by Python's own loop, which an instrument can see into even when compiled."""
        state, outputs, through = self._first_state(), [], probe.get()
        assert through is not None
        for step, x in enumerate(xs):
            state = through(self, step, self.advance(state, x))
            outputs.append(state[: self.hidden])
        return outputs


class RNN(Recurrent):
    """h ← activation(W·[x, h] + b) at each step.

    >>> outputs = RNN(2, 3, rng=0)([[1, 0], [0, 1], [1, 1], [0, 0]])
    >>> len(outputs), len(outputs[0])
    (4, 3)
    """

    def __init__(
        self,
        nin: int,
        hidden: int,
        activation: Activation = "tanh",
        *,
        init: Init = None,
        rng: Rng = None,
    ) -> None:
        super().__init__(nin, hidden)
        self.cell = Layer(nin + hidden, hidden, activation, init=init, rng=rng)

    def advance(self, state: list[Any], x: list[Any]) -> list[Any]:
        """The state is h."""
        return as_list(self.cell([*x, *state]))

    def __repr__(self) -> str:
        return f"RNN({self.nin}, {self.hidden}, {activation_name(self.cell.activation)})"


class LSTM(Recurrent):
    """Long short-term memory. The cell's outputs are the gates i, f, g and o, in that order."""

    vectors = 2

    def __init__(self, nin: int, hidden: int, *, init: Init = None, rng: Rng = None) -> None:
        super().__init__(nin, hidden)
        self.cell = Layer(nin + hidden, 4 * hidden, None, init=init, rng=rng)

    def advance(self, state: list[Any], x: list[Any]) -> list[Any]:
        """The state is h followed by the memory c."""
        h, c = state[: self.hidden], state[self.hidden :]
        gates = self.cell([*x, *h])
        for unit in range(self.hidden):
            i, f, g, o = gates[unit :: self.hidden]
            c[unit] = ad.sigmoid(f) * c[unit] + ad.sigmoid(i) * ad.tanh(g)
            h[unit] = ad.sigmoid(o) * ad.tanh(c[unit])
        return h + c

    def __repr__(self) -> str:
        return f"LSTM({self.nin}, {self.hidden})"
