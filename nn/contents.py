"""The walk through a model that finds its modules and its Values, and names them."""

from __future__ import annotations

import functools
import types
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff import Buffer, Value
from nn.holders import globals_of, held_by, package_of, slot_names, slots_of
from nn.initialisation import ACTIVATIONS

PLAIN = frozenset([int, float, bool, str, type(None), np.float64])
LISTS = (list, tuple, np.ndarray)


class Walkable:
    """What the walk needs of a module. `Module` is its one subclass."""

    no_train: Sequence[str] = ()
    no_decay: Sequence[str] | None = None


# The modules on the way to a part, each with the attribute that leads on from it
Route = tuple[tuple[Any, str], ...]


class Part(NamedTuple):
    """Something in a model. It is `direct` if only modules, lists and dicts lead to it."""

    name: str
    thing: Any
    route: Route
    direct: bool

    @property
    def leaves(self) -> Any:
        """The Values of a part that is a Value, or a list or an array of them."""
        return [self.thing] if isinstance(self.thing, Value) else _flat(self.thing)

    @property
    def is_untrained(self) -> bool:
        """Whether it is saved but not trained, as running statistics are."""
        return any(key in _untrained_in(module) for module, key in self.route)


_new_part = functools.partial(tuple.__new__, Part)  # Several times quicker than calling Part


class Contents:
    """All that a model holds. `inside` gives a module's attributes.

    The direct parts come first. So a weight has the same name and place whether or not some
    lambda also refers to it.

    Attributes:
        modules: The model and the modules inside it, each once.
        groups: The leaves, and the lists and arrays that hold nothing but leaves.
        computed: The Values that are no leaves.
        sets: The sets, which have no order to name their members by.
        buffers: The `ad.Buffer`s, each once.
        generators: The NumPy random generators, each once.
    """

    _skips_weights = False

    def __init__(self, model: Walkable, inside: Callable[[Any], Mapping[str, Any]] = vars) -> None:
        self.modules: list[Part] = []
        self.groups: list[Part] = []
        self.computed: list[Part] = []
        self.sets: list[Part] = []
        self.buffers: list[Part] = []
        self.generators: list[Part] = []
        self._inside = inside
        # A module may be used twice, or refer to its owner. The built-in activations hold nothing.
        self._seen: dict[int, Any] = {id(function): function for function in ACTIVATIONS.values()}
        self._holders: deque[Part] = deque()
        self._packages: set[str] = set()
        self._has_slots: dict[type, bool] = {}  # For each class of module met
        self._visit(Part("", model, (), True))
        while self._holders:
            holder = self._holders.popleft()
            self._enter(holder._replace(direct=False), self._held_by(holder.thing).items())
        self._drop_aliases()

    def parameters(self) -> list[Value]:
        """The leaves that are trained, each once."""
        leaves = leaves_in(self.groups)
        if not any(_untrained_in(part.thing) for part in self.modules):
            return leaves
        untrained = set(leaves_in(group for group in self.groups if group.is_untrained))
        return [leaf for leaf in leaves if leaf not in untrained]

    def check(self) -> None:
        """Refuse a model with weights that could be neither trained nor saved."""
        for part in self.modules:
            if part.thing.no_train or part.thing.no_decay:
                _check_declarations(part.thing)
        weights = [part for part in self.computed if _is_meant_as_weight(part)]
        known = set(leaves_in(self.groups)) if weights or self.sets else set()
        for part in weights:
            if any(node.op is None and node not in known for node in part.thing.nodes()):
                raise ValueError(
                    f"{part.name} is computed ({part.thing.op.name}), so it can be neither trained "
                    "nor saved. A weight is a leaf: write Value(r * 0.1), not Value(r) * 0.1. "
                    "For a constant, keep a plain number"
                )
        for part in self.sets:
            for member in part.thing:
                lost_leaf = _is_leaf(member) and member not in known
                if lost_leaf or (isinstance(member, Walkable) and id(member) not in self._seen):
                    raise ValueError(f"{part.name} is a set, which has no order: use a list")

    def _visit(self, part: Part) -> None:
        thing = part.thing
        if isinstance(thing, Value):
            (self.groups if thing.op is None else self.computed).append(part)
        elif isinstance(thing, LISTS) and _holds_only_leaves(thing):
            self.groups.append(part)
        elif isinstance(thing, Walkable):
            self._seen[id(thing)] = thing
            self._open_module(part)
        elif not isinstance(thing, np.ndarray) or thing.dtype == object:
            self._seen[id(thing)] = thing
            self._open(part)

    def _open_module(self, part: Part) -> None:
        self.modules.append(part)
        kind: type = type(part.thing)
        if kind not in self._has_slots:
            self._has_slots[kind] = bool(slot_names(kind))
            self._packages.add(package_of(kind.__module__))
        self._enter(part, self._inside(part.thing).items())
        if self._has_slots[kind]:
            self._holders.append(part)

    def _open(self, part: Part) -> None:
        thing = part.thing
        if isinstance(thing, np.ndarray) and thing.ndim == 0:
            self._enter(part._replace(direct=False), [(0, thing.item())])
        elif isinstance(thing, LISTS):
            self._enter(part, enumerate(thing))
        elif isinstance(thing, dict):
            self._enter(part, thing.items())
        elif isinstance(thing, (set, frozenset)):
            self.sets.append(part)
        elif isinstance(thing, Buffer):
            self.buffers.append(part)
        elif isinstance(thing, np.random.Generator):
            self.generators.append(part)
        else:
            self._holders.append(part)

    def _enter(self, parent: Part, children: Iterable[tuple[Any, Any]]) -> None:
        name, thing, route, direct = parent
        for key, child in children:
            if type(child) in PLAIN or id(child) in self._seen:
                continue
            if self._skips_weights and (
                isinstance(child, Value) or (isinstance(child, list) and _holds_only_leaves(child))
            ):
                continue
            way = route + ((thing, key),) if isinstance(thing, Walkable) else route
            self._visit(_new_part((f"{name}.{key}" if name else f"{key}", child, way, direct)))

    def _held_by(self, thing: Any) -> Mapping[Any, Any]:
        return slots_of(thing) if isinstance(thing, Walkable) else held_by(thing, self._packages)

    def _drop_aliases(self) -> None:
        """Forget the indirect groups that bring no new leaf."""
        indirect = [group for group in self.groups if not group.direct]
        if not indirect:
            return
        self.groups = [group for group in self.groups if group.direct]
        known = set(leaves_in(self.groups))
        for group in indirect:
            if not known.issuperset(group.leaves):
                known.update(group.leaves)
                self.groups.append(group)


class Modules(Contents):
    """The walk for the modules alone. It passes over the weights, as naming them takes time."""

    _skips_weights = True


class FirstValues(Contents):
    """The walk through one new module, without its sub-modules, for the Values computed so far.

    Nothing in a graph tells a weight, `Value(r) * 0.1`, from an output that the module keeps.
    But the weight is there when `__init__` ends, and the output comes later.
    """

    def _open_module(self, part: Part) -> None:
        if not self.modules:
            super()._open_module(part)

    def _held_by(self, thing: Any) -> Mapping[Any, Any]:
        # A global list may be a log of other models' outputs.
        shared = globals_of(thing) if isinstance(thing, types.FunctionType) else {}
        held = super()._held_by(thing).items()
        return {key: part for key, part in held if key not in shared or isinstance(part, Value)}


class Remembered:
    """Values that a module remembers, and that the walk does not take for its own."""

    def __init__(self, values: Iterable[Value]) -> None:
        self.values = set(values)


def note_computed_values(module: Walkable) -> None:
    """Remember the computed Values that a new module holds, for `Contents.check`."""
    if computed := FirstValues(module).computed:
        vars(module)["_first_values"] = Remembered(part.thing for part in computed)


def leaves_in(groups: Iterable[Part]) -> list[Value]:
    """The distinct leaves of some groups, in order."""
    leaves: list[Value] = []
    for group in groups:
        leaves.extend(group.leaves)
    return list(dict.fromkeys(leaves))


def _untrained_in(module: Walkable) -> Sequence[str]:
    """The attributes that are not trained. Our modules keep their statistics in `_running`."""
    if type(getattr(module, "_running", None)) is types.SimpleNamespace:
        return [*module.no_train, "_running"]
    return module.no_train


def _check_declarations(module: Walkable) -> None:
    for declaration, names in ("no_train", module.no_train), ("no_decay", module.no_decay or ()):
        if isinstance(names, str) or not all(hasattr(module, str(name)) for name in names):
            raise ValueError(
                f"{type(module).__name__}.{declaration} must be a list of names of the module's "
                f"attributes, not {names!r}"
            )


def _is_meant_as_weight(part: Part) -> bool:
    module, key = part.route[-1]
    first = vars(module).get("_first_values")
    is_first = first is not None and part.thing in first.values
    return (is_first or key in module._always_leaves) and not part.is_untrained


def _is_leaf(thing: Any) -> bool:
    return isinstance(thing, Value) and thing.op is None


def _holds_only_leaves(things: Any) -> bool:
    if isinstance(things, np.ndarray):
        if things.ndim == 0 or things.dtype != object:
            return False
        flat: Iterable[Any] = things.flat
    else:
        flat = things
    for thing in flat:  # Written out, since this loop is most of the walk's time.
        if not isinstance(thing, Value) or thing.op is not None:
            return False
    return len(things) > 0


def _flat(things: Any) -> Any:
    return things.flat if isinstance(things, np.ndarray) else things
