"""What this machine offers: its vector width, its maths library, and LLVM to build code for it."""

import ctypes
import functools
import math
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import llvmlite.binding as llvm

from autodiff.core import catalogue
from autodiff.core.operation import Operation
from autodiff.errors import UNDEFINED

# The rows that mean what the C function of that name means. Others call back into Python.
_POWERS = ["pow", "hypot", "exp", "expm1", "log", "log2", "log10", "log1p"]
_CURVES = ["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "erf"]
_RARER = ["asinh", "acosh", "atanh", "cbrt", "exp2", "erfc", "lgamma"]
fmod = Operation("fmod", math.fmod, None, None)  # Python's % is made from it.
IN_C_LIBRARY = {fmod, *(catalogue.OPERATIONS[name] for name in _POWERS + _CURVES + _RARER)}

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features()
_one_build_at_a_time = threading.Lock()

WIDTH = 8 if _FEATURES.get("avx512f") else 4 if _FEATURES.get("avx2") else 2  # Floats in a vector


@functools.cache
def _library(name: str | None) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def vector_function(op: Operation, width: int) -> Any:
    """glibc's version of an operation for vectors of this width, or None."""
    if op not in IN_C_LIBRARY or not _FEATURES.get("sse4.1"):
        return None
    # The vector ABI's name: the instruction set, N for no mask, the width, and a v per operand.
    instructions = {2: "b", 4: "d", 8: "e"}[width]
    operands = "v" * len(op.rules)
    symbol = f"_ZGV{instructions}N{width}{operands}_{op.name}"
    return getattr(_library("libmvec.so.1"), symbol, None)


def scalar_function(op: Operation) -> Any:
    """The maths library's version of an operation, or None."""
    library = _library("ucrtbase" if sys.platform == "win32" else None)
    return getattr(library, op.name, None) if op in IN_C_LIBRARY else None


def _new_context() -> Any:
    if llvm.llvm_version_info[0] > 15:
        return llvm.create_context()
    # llvmlite 0.44 reads the type `ptr` only on request. Its public switch would change Numba too.
    return llvm.context.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))


def load(
    source: str, symbols: Mapping[str, Any], optimise: bool
) -> tuple[Callable[[int], bool], int]:
    """Build IR. Return its function `run`, and the address of its `help`, or 0 if it has none.

    Each symbol is an array, a `py_object` or a C function.
    """
    with _one_build_at_a_time:
        context = _new_context()
        module = llvm.parse_assembly(source, context)
        module.verify()
        target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            llvm.get_host_cpu_name(),
            _FEATURES.flatten(),
            opt=2 if optimise else 0,
            jit=True,
        )
        engine = llvm.create_mcjit_compiler(module, target)
        for name, thing in symbols.items():
            if hasattr(thing, "ctypes"):
                engine.add_global_mapping(module.get_global_variable(name), thing.ctypes.data)
            elif isinstance(thing, ctypes.py_object):
                engine.add_global_mapping(module.get_global_variable(name), id(thing.value))
            else:
                engine.add_global_mapping(
                    module.get_function(name), ctypes.cast(thing, ctypes.c_void_p).value
                )
        engine.finalize_object()
        address = engine.get_function_address("run")
        help_address = engine.get_function_address("help")

    # A PYFUNCTYPE keeps hold of the interpreter, and raises any exception that is left pending.
    calls_python = any(isinstance(thing, ctypes.py_object) for thing in symbols.values())
    prototype = ctypes.PYFUNCTYPE if calls_python else ctypes.CFUNCTYPE
    native_run = prototype(ctypes.c_bool, ctypes.c_int64)(address)

    def run_with_callbacks(passes: int) -> bool:
        try:
            return bool(native_run(passes))
        except UNDEFINED:
            return False

    run: Callable[[int], bool] = run_with_callbacks if calls_python else native_run

    # The machine code, and all that it points to, lives exactly as long as `run`.
    def free(_symbols: object) -> None:
        engine.close()
        context.close()

    weakref.finalize(run, free, symbols).atexit = False
    return run, help_address
