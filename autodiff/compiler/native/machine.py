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

from autodiff import catalogue
from autodiff.operation import Operation

LARGEST_OPTIMISED = 300_000  # Characters of IR. Beyond this, build fast and run a little slower.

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
    if not (catalogue.has(op) and _FEATURES.get("sse4.1")):
        return None
    instructions = {2: "b", 4: "d", 8: "e"}[width]
    symbol = f"_ZGV{instructions}N{width}{'v' * len(op.rules)}_{op.name}"
    return getattr(_library("libmvec.so.1"), symbol, None)


def scalar_function(op: Operation) -> Any:
    """A C function for an operation: the maths library's, or else a call back into Python."""
    library = _library("ucrtbase" if sys.platform == "win32" else None)
    if catalogue.has(op) and hasattr(library, op.name):
        return getattr(library, op.name)

    def compute(*operands: float) -> float:
        try:
            return op.compute(*operands)
        except BaseException:  # Nothing can be raised through C. The engine will raise it again.
            return math.nan

    return ctypes.CFUNCTYPE(*[ctypes.c_double] * (1 + len(op.rules)))(compute)


def load(source: str, symbols: Mapping[str, Any]) -> Callable[[int], bool]:
    """Build IR that defines `run`. Each symbol is an array or a C function that the IR declares."""
    with _one_build_at_a_time:
        context = llvm.create_context()
        module = llvm.parse_assembly(source, context)
        module.verify()
        target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            llvm.get_host_cpu_name(),
            _FEATURES.flatten(),
            opt=2 * (len(source) < LARGEST_OPTIMISED),
            jit=True,
        )
        engine = llvm.create_mcjit_compiler(module, target)
        for name, thing in symbols.items():
            if hasattr(thing, "ctypes"):
                engine.add_global_mapping(module.get_global_variable(name), thing.ctypes.data)
            else:
                engine.add_global_mapping(
                    module.get_function(name), ctypes.cast(thing, ctypes.c_void_p).value
                )
        engine.finalize_object()
        run = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int64)(engine.get_function_address("run"))

    # The machine code, and all that it points to, lives exactly as long as `run`.
    def free(_symbols: object) -> None:
        engine.close()
        context.close()

    weakref.finalize(run, free, symbols).atexit = False
    return run
