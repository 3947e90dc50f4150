"""What makes an operation a function that people call: on numbers, lists or arrays."""

from collections.abc import Sequence
from typing import Any, Self, TypeVar, overload

from autodiff.arrays.dispatch import elementwise, is_array
from autodiff.core.backstage.coercion import Number

N = TypeVar("N", bound=Number)


class Function:
    """The part of `Operation` that checks and spreads out its arguments."""

    name: str
    rules: tuple[Any, ...]

    def apply(self, operands: Sequence[Any]) -> Any:
        """Apply the operation to single numbers."""
        raise NotImplementedError

    @overload
    def __call__(self, x: N, /, *others: N | float) -> N: ...
    @overload
    def __call__(self, x: float, y: N, /, *others: N | float) -> N: ...
    @overload
    def __call__(self, *operands: float) -> float: ...
    @overload
    def __call__(self, *operands: Any) -> Any: ...
    def __call__(self, *operands: Any) -> Any:
        """Apply the operation to numbers of any kind, or to each one in arrays or lists."""
        if len(operands) != len(self.rules):
            raise TypeError(f"{self.name} takes {len(self.rules)} operand(s), not {len(operands)}")
        if len(operands) == 1 and isinstance(operands[0], Number):
            return operands[0]._unary(self)
        for operand in operands:
            if type(operand) is not float and is_array(operand):
                return elementwise(self, operands)
            if isinstance(operand, list):
                return elementwise(self, operands).tolist()
        return self.apply(operands)

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self
