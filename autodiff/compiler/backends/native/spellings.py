"""The value of each operation, as LLVM IR. No derivative is written here."""

import functools
import math

from autodiff.compiler.backends.native import machine
from autodiff.compiler.backends.native.ir import Function
from autodiff.compiler.tape_ops import position, root, square
from autodiff.core import catalogue
from autodiff.core.operation import Operation

INSTRUCTIONS = {
    catalogue.add: "fadd",
    catalogue.sub: "fsub",
    catalogue.mul: "fmul",
    catalogue.div: "fdiv",
}
COMPARISONS = {
    catalogue.less: "olt",
    catalogue.less_equal: "ole",
    catalogue.equal: "oeq",
    catalogue.not_equal: "une",
}
# How to take one more term into a reduction
PAIRWISE: dict[Operation, Operation] = {
    catalogue.sum: catalogue.add,
    catalogue.max: catalogue.maximum,
}


def apply(code: Function, op: Operation, *xs: str) -> str:
    """The value of an operation. Whatever can raise a DomainError in Python is checked."""
    x, y, zero, one = xs[0], xs[-1], code.constant(0), code.constant(1)
    if op in INSTRUCTIONS:
        value = code.arithmetic(INSTRUCTIONS[op], x, y)
        return code.check(value) if op is catalogue.div else value
    if op in COMPARISONS:
        return code.select(code.arithmetic(f"fcmp {COMPARISONS[op]}", x, y), one, zero)
    if op is square:
        return code.check(code.arithmetic("fmul", x, x))
    if op is root:  # The square root of -0.0 is -0.0, but its power is 0.0.
        return code.intrinsic("fabs", apply(code, catalogue.sqrt, x))
    if op is position:
        return _position(code, x, count=y)
    match op:
        case catalogue.pos | catalogue.stop_gradient:
            return x
        case catalogue.neg:
            return code.emit(f"fneg {code.type} {x}")
        case catalogue.abs:
            return code.intrinsic("fabs", x)
        case catalogue.sqrt:
            return code.check(code.intrinsic("sqrt", x))
        case catalogue.relu:
            return code.select(code.arithmetic("fcmp ole", x, zero), zero, x)
        case catalogue.maximum | catalogue.minimum:
            beats = code.arithmetic("fcmp ogt" if op is catalogue.maximum else "fcmp olt", y, x)
            return code.select(code.arithmetic("fcmp uno", y, y), y, code.select(beats, y, x))
        case catalogue.floor | catalogue.ceil:
            return code.intrinsic(op.name, x)
        case catalogue.sign:
            unit = code.intrinsic("copysign", one, x)
            return code.select(code.arithmetic("fcmp one", x, zero), unit, x)
        case catalogue.mod:
            return _remainder(code, x, y)
        case catalogue.floordiv:
            multiple = code.arithmetic("fsub", x, _remainder(code, x, y))
            return code.intrinsic("rint", apply(code, catalogue.div, multiple, y))
        case catalogue.sigmoid:
            small = code.call_function(catalogue.exp, _minus_abs(code, x))
            top = code.select(code.arithmetic("fcmp olt", x, zero), small, one)
            return code.arithmetic("fdiv", top, code.arithmetic("fadd", one, small))
        case catalogue.softplus:
            small = code.call_function(catalogue.exp, _minus_abs(code, x))
            rest = code.call_function(catalogue.log1p, small)
            return code.arithmetic("fadd", apply(code, catalogue.relu, x), rest)
        case catalogue.logaddexp:
            rest = apply(code, catalogue.softplus, _minus_abs(code, code.arithmetic("fsub", x, y)))
            return code.arithmetic("fadd", apply(code, catalogue.maximum, x, y), rest)
        case catalogue.norm:
            return functools.reduce(functools.partial(apply, code, catalogue.hypot), xs, zero)
        case catalogue.slope_of_norm:
            return apply(code, catalogue.div, x, apply(code, catalogue.where, y, y, one))
        case catalogue.where:
            return code.select(code.arithmetic("fcmp une", x, zero), xs[1], y)
        case catalogue.sum | catalogue.max:
            return functools.reduce(functools.partial(apply, code, PAIRWISE[op]), xs)
        case catalogue.dot:
            pairs = zip(xs, xs[len(xs) // 2 :], strict=False)
            return apply(code, catalogue.sum, *(code.arithmetic("fmul", *pair) for pair in pairs))
        case catalogue.pick:
            picked = code.constant(math.nan)
            for place, option in enumerate(xs[1:]):
                is_picked = is_at(code, x, code.constant(place), len(xs) - 1)
                picked = code.select(is_picked, option, picked)
            return code.check(picked)
    return code.check(code.call_function(op, *xs))


def is_at(code: Function, index: str, place: str, count: int) -> str:
    """Whether an index means this place among so many. It may count from the end."""
    from_the_end = code.arithmetic("fsub", place, code.constant(count))
    forward, backward = (code.arithmetic("fcmp oeq", index, x) for x in (place, from_the_end))
    return code.emit(f"or {code.vector_of('i1')} {forward}, {backward}")


def _position(code: Function, index: str, count: str) -> str:
    """An index counted from the start. It is trouble unless it is whole and in range."""
    nan, last = code.constant(math.nan), code.arithmetic("fsub", count, code.constant(1))
    is_negative = code.arithmetic("fcmp olt", index, code.constant(0))
    place = code.select(is_negative, code.arithmetic("fadd", index, count), index)
    clipped = apply(code, catalogue.minimum, apply(code, catalogue.relu, place), last)
    in_range = code.select(code.arithmetic("fcmp oeq", clipped, place), place, nan)
    is_whole = code.arithmetic("fcmp oeq", code.intrinsic("floor", index), index)
    return code.check(code.select(is_whole, in_range, nan))


def _remainder(code: Function, x: str, y: str) -> str:
    """x % y. C's has the sign of x, and Python's that of y."""
    rest = code.check(code.call_function(machine.fmod, x, y))
    along_y = code.arithmetic("fmul", rest, code.intrinsic("copysign", code.constant(1), y))
    is_opposed = code.arithmetic("fcmp olt", along_y, code.constant(0))
    rest = code.select(is_opposed, code.arithmetic("fadd", rest, y), rest)
    return code.intrinsic("copysign", rest, y)


def _minus_abs(code: Function, x: str) -> str:
    return apply(code, catalogue.neg, apply(code, catalogue.abs, x))
