"""Choosing a back end for a program, and building it."""

import functools
import importlib.util
from typing import Literal

from autodiff.compiler.backends import numpy_backend
from autodiff.compiler.backends.executable import Executable
from autodiff.compiler.lowering.plan import (
    Instruction,
    MatrixProduct,
    Plan,
    ScalarLoop,
    StraightLine,
    TurnCopy,
    every_step,
)

Backend = Literal["auto", "numpy", "native"]
OLDEST_LLVMLITE = (0, 44)

# Rough costs, which only have to be right within a factor of two or so.
SECONDS_TO_BUILD, SECONDS_TO_BUILD_A_STEP = 0.06, 0.001
SECONDS_SAVED_A_STEP, SECONDS_SAVED_AN_ELEMENT, SECONDS_SAVED_A_SCALAR = 0.7e-6, 0.3e-9, 40e-9
SECONDS_SAVED_A_TERM = 0.01e-9  # Of a matrix product


def check(backend: str) -> None:
    """Refuse an unknown back end, or the native one if it cannot run here."""
    if backend not in ("auto", "numpy", "native"):
        raise ValueError(f"backend is 'auto', 'numpy' or 'native', not {backend!r}")
    if backend == "native" and (obstacle := _obstacle_to_native()):
        raise ImportError(f"the native back end {obstacle}")


def build(plan: Plan, native: bool) -> Executable:
    """Build a plan, as machine code or as Python."""
    if native:
        from autodiff.compiler.backends.native import driver

        return driver.build(plan)
    return numpy_backend.build(plan)


def takes_native(plan: Plan, backend: Backend, passes: float) -> bool:
    """Whether to build machine code. "auto" does if it can, and would end `passes` sooner so."""
    if backend != "auto":
        return backend == "native"
    steps = list(every_step(plan.steps))
    saved = SECONDS_SAVED_A_STEP + sum(times * _seconds_saved(step) for step, times in steps)
    spent = SECONDS_TO_BUILD + SECONDS_TO_BUILD_A_STEP * len(steps)
    return saved * passes > spent and _has_native()


def _seconds_saved(step: Instruction) -> float:
    if isinstance(step, StraightLine | ScalarLoop):
        repeats = step.out.shape[0 if isinstance(step, StraightLine) else 1]
        return SECONDS_SAVED_A_STEP + SECONDS_SAVED_A_SCALAR * len(step.code.nodes) * repeats
    if isinstance(step, MatrixProduct):
        per_cell = SECONDS_SAVED_AN_ELEMENT + SECONDS_SAVED_A_TERM * step.operands[0].shape[1]
        return SECONDS_SAVED_A_STEP + per_cell * step.out.size
    size = step.out.size // (step.out.shape[0] if isinstance(step, TurnCopy) else 1)
    return SECONDS_SAVED_A_STEP + SECONDS_SAVED_AN_ELEMENT * size


def allows_native(backend: Backend) -> bool:
    """Whether this choice of back end may use native code here."""
    return backend != "numpy" and _has_native()


def _has_native() -> bool:
    return _obstacle_to_native() is None


def _obstacle_to_native() -> str | None:
    if importlib.util.find_spec("llvmlite") is None:
        return (
            "needs llvmlite: run `pip install llvmlite`, "
            "or install this project with its extra [native]"
        )
    return _obstacle_to_llvmlite()


@functools.cache
def _obstacle_to_llvmlite() -> str | None:
    try:
        import llvmlite.binding

        version = llvmlite.__version__
        if tuple(map(int, version.split(".")[:2])) < OLDEST_LLVMLITE:
            return f"needs a newer llvmlite than {version}: run `pip install --upgrade llvmlite`"
        llvmlite.binding.check_jit_execution()
        importlib.import_module("autodiff.compiler.backends.native.machine")
    except Exception as error:  # A library that does not load can fail in any way.
        return f"cannot run on this machine, so use the back end 'numpy': {error}"
    return None
