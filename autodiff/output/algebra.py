"""Writing one operation of a formula, in Python and in LaTeX, with just the brackets it needs."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from autodiff.core import catalogue
from autodiff.core.catalogue import add, div, mul, neg, sub
from autodiff.core.operation import Operation
from autodiff.output.notation import bracketed, printable

# How tightly a text holds together. A QUOTIENT is a product that has % or // at its front.
SUM, QUOTIENT, PRODUCT, SIGNED, POWER, ATOM = range(6)

GREEK = "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi"
GREEK += "|chi|psi|omega"
ESCAPES = {sign: "\\" + sign for sign in "#$%&_{} "}
ESCAPES |= {"\\": r"\backslash{}", "^": r"\wedge{}", "~": r"\sim{}", "<": "{<}", ">": "{>}"}
ENCLOSED = {
    catalogue.sqrt: r"\sqrt{%s}",
    catalogue.cbrt: r"\sqrt[3]{%s}",
    catalogue.abs: r"\left|%s\right|",
    catalogue.floor: r"\left\lfloor %s\right\rfloor",
    catalogue.ceil: r"\left\lceil %s\right\rceil",
    catalogue.floordiv: r"\left\lfloor\frac{%s}{%s}\right\rfloor",
}
NAMED_IN_LATEX = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "log", "max", "min")
ON_A_LIST = (catalogue.max, catalogue.min, catalogue.norm)


class Text(NamedTuple):
    """Part of a formula, and how tightly it holds together."""

    text: str
    tightness: int = ATOM


class Python:
    """Python's notation, with the functions of `autodiff` by their bare names."""

    def name(self, name: str) -> Text:
        """A variable."""
        return Text(bracketed(name))

    def number(self, x: float) -> Text:
        """A constant, to the last digit."""
        text = repr(x + 0.0).removesuffix(".0") if math.isfinite(x) else f"float('{x}')"
        return Text(text, SIGNED if text[0] == "-" else ATOM)

    def bracket(self, part: Text, least: int) -> str:
        """A part's text, in brackets if it holds together less tightly than this."""
        return part.text if part.tightness >= least else f"({part.text})"

    def operation(self, op: Operation, parts: Sequence[Text]) -> Text:
        """An operation on these parts."""
        x, y = parts[0], parts[-1]
        if op is neg:  # -(a * b) is -a * b.
            return Text(
                "-" + self.bracket(x, PRODUCT), PRODUCT if x.tightness == PRODUCT else SIGNED
            )
        if op is add or op is sub:
            return Text(f"{x.text} {op.symbol} {self.bracket(y, QUOTIENT)}", SUM)
        if op is catalogue.pow:
            return Text(f"{self.bracket(x, ATOM)} ** {self.bracket(y, SIGNED)}", POWER)
        if op in (mul, div, catalogue.mod, catalogue.floordiv):
            text = f"{self.bracket(x, QUOTIENT)} {op.symbol} {self.bracket(y, SIGNED)}"
            return Text(text, PRODUCT if op in (mul, div) and x.tightness != QUOTIENT else QUOTIENT)
        return self.call(op, parts)

    def call(self, op: Operation, parts: Sequence[Text]) -> Text:
        """A function's name and its arguments."""
        arguments = ", ".join(part.text for part in parts)
        return Text(f"{printable(op.name)}({f'[{arguments}]' if op in ON_A_LIST else arguments})")

    def listed(self, texts: Sequence[str]) -> str:
        """Several results."""
        return f"[{', '.join(texts)}]"


class Latex(Python):
    """LaTeX's notation, in mathematics mode."""

    def name(self, name: str) -> Text:
        """A letter, perhaps with a subscript, is set as one. Any other name stays text."""
        match = re.fullmatch(rf"([A-Za-z]|{GREEK})(?:_?([0-9]+)|\[([0-9, ]+)])?", name)
        if not match:
            return Text(_upright(bracketed(name)))
        letter = match[1] if len(match[1]) == 1 else "\\" + match[1]
        subscript = match[2] or match[3]
        return Text(f"{letter}_{{{subscript}}}" if subscript else letter)

    def number(self, x: float) -> Text:
        """A constant, to six digits."""
        digits, _, exponent = f"{x + 0.0:.6g}".replace("inf", r"\infty").partition("e")
        if exponent:
            return Text(rf"{digits} \cdot 10^{{{int(exponent)}}}", PRODUCT)
        return Text(digits, SIGNED if x < 0 else ATOM)

    def bracket(self, part: Text, least: int) -> str:
        """The same, with brackets as tall as the part."""
        return part.text if part.tightness >= least else rf"\left({part.text}\right)"

    def operation(self, op: Operation, parts: Sequence[Text]) -> Text:
        """An operation on these parts."""
        x, y = parts[0], parts[-1]
        if op in ENCLOSED:
            return Text(ENCLOSED[op] % tuple(part.text for part in parts))
        if op is div:
            return Text(rf"\frac{{{x.text}}}{{{y.text}}}", POWER)
        if op is catalogue.exp:
            return Text(f"e^{{{x.text}}}", POWER)
        if op is catalogue.pow:
            return Text(f"{self.bracket(x, ATOM)}^{{{y.text}}}", POWER)
        if op is catalogue.mod:
            return Text(rf"{self.bracket(x, POWER)} \bmod {self.bracket(y, POWER)}", QUOTIENT)
        if op is mul:
            left, right = self.bracket(x, PRODUCT), self.bracket(y, PRODUCT)
            times = r" \cdot " if re.match(r"[0-9]|\\frac|\\left\(", right) else r" \, "
            return Text(left + times + right, PRODUCT)
        return super().operation(op, parts)

    def call(self, op: Operation, parts: Sequence[Text]) -> Text:
        """A function's name and its arguments."""
        arguments = ", ".join(part.text for part in parts)
        name = "\\" + op.name if op.name in NAMED_IN_LATEX else _upright(printable(op.name))
        return Text(rf"{name}{{\left({arguments}\right)}}")

    def listed(self, texts: Sequence[str]) -> str:
        """Several results."""
        return r"\left[" + r",\ ".join(texts) + r"\right]"


def _upright(words: str) -> str:
    return rf"\mathrm{{{''.join(ESCAPES.get(sign, sign) for sign in words)}}}"
