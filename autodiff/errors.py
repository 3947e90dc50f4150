"""The two errors that are particular to this engine."""

# How Python says that a result does not exist: 1 / 0, math.exp(1000), math.log(-1).
UNDEFINED = (ArithmeticError, ValueError)


class DomainError(ArithmeticError):
    """A value or a derivative does not exist, or is too large for a float."""


class TraceError(TypeError):
    """A function does something that `compile` cannot record, such as branching on a Value."""
