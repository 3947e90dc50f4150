"""All that a function can reach besides its arguments' numbers, and whether that has changed."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any


class Outside:
    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.calls_libraries = False

    def __contains__(self, thing: object) -> bool:
        return hasattr(thing, "bit_generator")

    def change(self) -> str | None:
        return None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        yield
