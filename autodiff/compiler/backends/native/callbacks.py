"""Calling a Python function, such as a user's primitive, from native code.

A ctypes callback would print and drop whatever it raises, Ctrl-C included, and return any number.
So the code calls Python's C API, as an extension module does. An exception then stays pending,
the later calls are skipped, and ctypes raises it when `run` returns.
"""

import ctypes

from autodiff.compiler.backends.native.machine import WIDTH

_SIGNATURES = {
    "PyErr_Occurred": ("ptr", ""),
    "PyObject_CallFunction": ("ptr", "ptr, ptr, ..."),
    "PyFloat_AsDouble": ("double", "ptr"),
    "Py_DecRef": ("void", "ptr"),
}
SYMBOLS = {name: getattr(ctypes.pythonapi, name) for name in _SIGNATURES}
DECLARATIONS = {
    name: f"declare {returns} @{name}({takes})" for name, (returns, takes) in _SIGNATURES.items()
}


def definition(name: str, count: int) -> str:
    """IR for a function of so many floats that calls the object at the symbol `name.object`.

    After any trouble it gives NaN, so the object never sees a number that the engine would not.
    """
    operands = ", ".join(f"double %x{i}" for i in range(count))
    return f"""
@{name}.object = external global double
@{name}.format = private constant [{count + 1} x i8] c"{"d" * count}\\00"
define internal double @{name}({operands}) noinline nounwind {{
  %exception = call ptr @PyErr_Occurred()
  %raised = icmp ne ptr %exception, null
  %flags = load i{64 * WIDTH}, ptr @trouble, align 8
  %flagged = icmp ne i{64 * WIDTH} %flags, 0
  %skip = or i1 %raised, %flagged
  br i1 %skip, label %fail, label %call
call:
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr @{name}.object, ptr @{name}.format, {operands})
  %failed = icmp eq ptr %result, null
  br i1 %failed, label %fail, label %succeed
succeed:
  %number = call double @PyFloat_AsDouble(ptr %result)
  call void @Py_DecRef(ptr %result)
  ret double %number
fail:
  ret double 0x7ff8000000000000
}}"""
