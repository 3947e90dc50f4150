"""`Module`: anything with parameters. It finds them by looking through its attributes."""

from __future__ import annotations

import functools
import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from autodiff import IdentityList, Leaves, Rows, Value
from nn import frames, modes, names, storage
from nn.arrays import as_rows
from nn.contents import Contents, Modules, Walkable, note_computed_values
from nn.initialisation import activation_name, is_operation
from nn.optimisers import Optimizer
from nn.scopes import scoped_method

# Where `fit` and `predict` keep what they compiled. The compiler watches no attribute named so.
PROGRAMS = "__programs__"


def _noting_computed_values(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def initialise_and_note(self: Module, /, *args: Any, **options: Any) -> None:
        initialise(self, *args, **options)
        note_computed_values(self)

    return initialise_and_note


class Module(Walkable):
    """The base of every network. Keep leaf Values in attributes, and define `__call__`.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.slope, self.bias = Value(2.0), Value(1.0)
    ...
    ...     def __call__(self, x):
    ...         return self.slope * x[0] + self.bias
    >>> [p.data for p in Line().parameters()]
    [2.0, 1.0]

    Attributes:
        training: Whether it is in training mode, which `train` and `eval` set.
        columns: The names of its inputs, if `fit` was given a data frame; otherwise None.
        no_train: The names of the attributes whose leaves are saved, but are no parameters.
        no_decay: The names of the attributes that weight decay leaves out. If it is None, those
            named like a bias or a gain are left out.
        is_one_box: Whether a folded picture keeps the modules inside it out of sight.
    """

    training = True
    is_one_box = False
    _is_tiny = False  # If so, it opens no scope inside another module.
    columns: tuple[str, ...] | None = None
    _always_leaves: tuple[str, ...] = ()  # Attributes that must never hold a computed Value

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("__init__", "__post_init__"):
            if name in vars(cls):
                setattr(cls, name, _noting_computed_values(vars(cls)[name]))
        for name in ("__call__", "batch", "_rows_through"):
            if inspect.isfunction(vars(cls).get(name)):
                setattr(cls, name, scoped_method(vars(cls)[name]))

    def __post_init__(self, *_: Any) -> None:
        """The end of the `__init__` of a subclass that is a dataclass."""
        note_computed_values(self)

    def __call__(self, x: Any) -> Any:
        """The output for one example."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, x)")

    @scoped_method
    def batch(self, rows: Iterable[Any]) -> list[Any]:
        """The outputs for a training batch. A training `BatchNorm` inside sees all the rows."""
        examples = as_rows(frames.by_name(rows, frames.columns_of(self)))
        return list(self._rows_through(Rows(examples)))

    def _rows_through(self, rows: Rows) -> Rows:
        """`batch`, from Rows to Rows, which compiled code need not take apart between modules."""
        if modes.needs_whole_batches(self):
            return modes.on_whole_batch(self, rows)
        return modes.on_each_row(self, rows)

    def parameters(self) -> list[Value]:
        """The leaves that it holds, in containers, objects and functions too, each once."""
        contents = Contents(self)
        contents.check()
        return IdentityList(contents.parameters())

    def modules(self) -> list[Module]:
        """This module and every module inside it, each once, in order."""
        return IdentityList(part.thing for part in Modules(self).modules)

    def train(self, mode: bool = True) -> Self:
        """Put this module and every module inside it in training mode."""
        for module in filter(modes.has_mode, self.modules()):
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Put this module and every module inside it in evaluation mode."""
        return self.train(False)

    def zero_grad(self) -> None:
        """Clear every parameter's `.grad`."""
        Leaves(self.parameters()).grad = 0.0

    def save(self, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
        """Write the model's numbers, and the optimiser's, to an .npz file, whole or not at all."""
        Contents(self).check()
        storage.save(path, self, optimizer)

    def load(self, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> Self:
        """Read what `save` wrote for a model built like this one. On an error, nothing changes."""
        Contents(self).check()
        storage.load(path, self, optimizer)
        return self

    def names_of_parts(self, counts: Counter[str]) -> Iterator[names.Named]:
        """What pictures call its modules and its leaves. `counts` numbers the layers."""
        return names.names_of_parts(self, counts)

    def _symbols(self) -> dict[str, Any]:
        """Its parameters, by the textbook's letters."""
        return {}

    def _state(self) -> dict[str, Any]:
        """What to save, by name."""
        return vars(self)

    def _activation_names(self) -> dict[str, str]:
        """What its activations are called, by where it keeps them."""
        held = dict(vars(self))
        for name, steps in list(held.items()):
            if isinstance(steps, (list, tuple)):
                held |= {f"{name}.{i}": step for i, step in enumerate(steps) if callable(step)}
        return {name: activation_name(part) for name, part in held.items() if is_operation(part)}

    def _mixes_examples(self) -> bool:
        """Whether an example's output in `batch` may depend on the other examples."""
        return type(self).batch is not Module.batch or modes.needs_whole_batches(self)

    def __getstate__(self) -> Any:
        """What a copy or a pickle holds: all but the compiled programs."""
        state: Any = super().__getstate__()
        attributes = {name: part for name, part in vars(self).items() if name != PROGRAMS}
        return (attributes, state[1]) if isinstance(state, tuple) else attributes  # With slots

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(Contents(self).parameters())} parameters)"


def outputs_of(model: Module, rows: Rows) -> Rows:
    """`model.batch(rows)`, as Rows. A `batch` of the user's own gets a list."""
    if getattr(model.batch, "__func__", None) is Module.batch:
        return model._rows_through(rows)
    return Rows(model.batch(as_rows(rows)))
