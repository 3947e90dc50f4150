"""The two errors that are particular to this engine."""


class DomainError(ArithmeticError):
    """A value or a derivative does not exist, or is too large for a float."""


class TraceError(TypeError):
    """A function does something that `compile` cannot record, such as branching on a Value."""
