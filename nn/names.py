"""What pictures call a model's parts. The names are made when a picture asks, and not kept."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from nn.contents import Contents, Walkable

Named = tuple[object, str, object]  # A part, its name, and the module that holds it


def names_of_parts(model: Walkable, counts: Counter[str]) -> Iterator[Named]:
    """Each module with its attribute's name, and each leaf with its own. A first name counts."""
    contents, named = Contents(model), set[object]()
    for part in contents.modules:
        module = part.thing
        holder, attribute = part.route[-1] if part.route else (None, "")
        is_attribute = part.direct and part.name.split(".")[-1] == attribute
        yield module, attribute if is_attribute else "", holder
        symbols = {s: np.array(leaves, object) for s, leaves in module._symbols().items()}
        if any(leaf not in named for array in symbols.values() for leaf in array.flat):
            family = next(iter(symbols)).upper()  # W and b share a number, as do w and b.
            counts[family] += 1
            user = holder if module._is_tiny and part.route else module
            for symbol, array in symbols.items():
                named.update(array.flat)
                yield from _numbered(f"{symbol}{counts[family]}", array, user)
    for group in contents.groups:  # The rest go by how Python would reach them.
        if not named.issuperset(group.leaves):
            path = re.sub(r"\.(\d+)\b", r"[\1]", group.name)
            for place, leaf in np.ndenumerate(np.array(group.thing, object)):
                yield leaf, path + "".join(f"[{i}]" for i in place), group.route[-1][0]


def _numbered(symbol: str, array: Any, holder: object) -> Iterator[Named]:
    """The textbook's names, which count from 1: W1[2,3] is in row 2 and column 3."""
    for place, leaf in np.ndenumerate(array):
        yield leaf, f"{symbol}[{','.join(str(i + 1) for i in place)}]" if place else symbol, holder
