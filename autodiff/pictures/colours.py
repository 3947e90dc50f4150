"""Colour for a derivative: its sign as hue, and its size as depth, on a logarithmic scale.

Blue and orange stay apart for colour-blind readers. Every text sits on a fill of its own, and
lines are mid-grey, so one picture suits light and dark pages alike.
"""

import math
from collections.abc import Iterable

INK, FAINT_INK, LINE, PAPER, ZERO = "#1b1f24", "#424a53", "#848d97", "#f6f8fa", "#c9ced4"
BLUE, ORANGE, PURPLE = "#62aeea", "#f7a44e", "#b49be6"  # Purple is for a mix of both signs.
DECADES = 4


class Scale:
    """Colours for derivatives, the deepest for the largest of those given."""

    def __init__(self, derivatives: Iterable[float]) -> None:
        self.largest = max((abs(x) for x in derivatives if math.isfinite(x)), default=0.0)

    def fill(self, derivative: float, hue: str = "") -> str:
        """The colour of a box with this derivative."""
        if derivative == 0 or not math.isfinite(derivative):
            return ZERO
        decades_down = math.log10(self.largest) - math.log10(abs(derivative))
        return tint(hue or (BLUE if derivative > 0 else ORANGE), max(0, 1 - decades_down / DECADES))


def tint(colour: str, depth: float) -> str:
    """The colour mixed with white: at depth 1 it is itself, at 0 white."""
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(255 - depth * (255 - channel)) for channel in channels).hex()
