"""Writing LLVM IR: functions, loops, and loads, stores and arithmetic of vectors.

No instruction carries a fast-math flag, so NaN and infinity behave as they do in Python.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from autodiff.compiler.backends.native import callbacks, machine
from autodiff.core.operation import Operation


class Module:
    """Functions, each defined once however often it is asked for, and what they call."""

    def __init__(self) -> None:
        self.functions: dict[str, str] = {}  # The name for each definition
        self.declarations: dict[str, str] = {}
        self.symbols: dict[str, Any] = {}
        self._externals: dict[tuple[Operation, int, int], str | None] = {}

    def external(self, op: Operation, operands: int, width: int) -> str | None:
        """The name of a function for an operation on vectors of this width. Width 1 has one."""
        key = op, operands, width
        if key not in self._externals:
            self._externals[key] = self._link(op, operands, width)
        return self._externals[key]

    def calls_python(self, op: Operation) -> bool:
        """Whether the code so far works out an operation by calling back into Python."""
        names = (name for key, name in self._externals.items() if key[0] is op)
        return any(f"{name}.object" in self.symbols for name in names)

    def _link(self, op: Operation, operands: int, width: int) -> str | None:
        label = op.name if op in machine.IN_C_LIBRARY else len(self._externals)
        name = f"host.{label}.{width}"
        function = machine.vector_function(op, width) if width > 1 else machine.scalar_function(op)
        if function:
            self.symbols[name] = function
        elif width == 1:
            self.symbols |= callbacks.SYMBOLS | {f"{name}.object": ctypes.py_object(op.compute)}
            self.declarations |= callbacks.DECLARATIONS
            self.declarations[name] = callbacks.definition(name, operands)
        else:
            return None
        return name


class Function:
    """One function in the making. Its numbers are vectors of `width` floats."""

    def __init__(self, module: Module, width: int = 1) -> None:
        self.module, self.width = module, width
        self.type = self.vector_of("double")
        self.lines, self.block = ["start:"], "start"
        self.mask: str | None = None  # Which lanes count, where a loop's last vector is short
        self.is_long = False  # Whether it loops over thousands of numbers

    def define(self, pointers: int, *others: str) -> str:
        """Finish the function, whose parameters are %p0, %p1, … and any others. Return its name."""
        parameters = ", ".join([*(f"ptr %p{i}" for i in range(pointers)), *others])
        text = f"({parameters}) noinline nounwind {{\n" + "\n".join(self.lines) + "\n  ret void\n}"
        return self.module.functions.setdefault(text, f"kernel{len(self.module.functions)}")

    def emit(self, instruction: str) -> str:
        """Add an instruction, and return the register that holds its result."""
        register = f"%r{len(self.lines)}"
        self.lines.append(f"  {register} = {instruction}")
        return register

    def call(self, name: str, returns: str, *arguments: tuple[str, str]) -> str:
        """Call an intrinsic or a C function on (type, value) pairs."""
        self.module.declarations.setdefault(
            name, f"declare {returns} @{name}({', '.join(t for t, _ in arguments)})"
        )
        instruction = f"call {returns} @{name}({', '.join(map(' '.join, arguments))})"
        if returns == "void":
            self.lines.append(f"  {instruction}")
            return ""
        return self.emit(instruction)

    def run(self, name: str, *pointers: str) -> None:
        """Call one of the module's own functions."""
        self.lines.append(f"  call void @{name}({', '.join(f'ptr {p}' for p in pointers)})")

    def switch(self, index: str, cases: Sequence[Callable[["Function"], None]]) -> None:
        """`cases[index](self)`."""
        end = f"switch{len(self.lines)}"
        labels = " ".join(f"i64 {n}, label %{end}.{n}" for n in range(len(cases)))
        self.lines.append(f"  switch i64 {index}, label %{end} [{labels}]")
        for n, case in enumerate(cases):
            self.block = f"{end}.{n}"
            self.lines.append(f"{self.block}:")
            case(self)
            self.lines.append(f"  br label %{end}")
        self.block = end
        self.lines.append(f"{end}:")

    def loop(
        self,
        stop: int | str,
        step: int,
        body: Callable[..., Sequence[str] | None],
        carried: Sequence[str] = (),
    ) -> Sequence[str]:
        """`for i in range(0, stop, step): carried = body(i, *carried)`."""
        if isinstance(stop, int) and stop <= step:
            if stop == 0:
                return carried
            return body("0", *carried) or ()  # A single turn needs no loop.
        before, head = self.block, f"loop{len(self.lines)}"
        index, phis = f"%{head}.i", [f"%{head}.{n}" for n in range(len(carried))]
        self.lines += [f"  br label %{head}", f"{head}:", ""]
        place, self.block = len(self.lines) - 1, head
        results = body(index, *phis) or ()
        following = self.emit(f"add nuw nsw i64 {index}, {step}")
        again = self.emit(f"icmp slt i64 {following}, {stop}")
        variables = zip([index, *phis], ["0", *carried], [following, *results], strict=True)
        self.lines[place] = "\n".join(
            f"  {name} = phi {'i64' if name == index else self.type} "
            f"[{first}, %{before}], [{later}, %{self.block}]"
            for name, first, later in variables
        )
        self.block = f"{head}.end"
        self.lines += [f"  br i1 {again}, label %{head}, label %{self.block}", f"{self.block}:"]
        return results

    # Memory

    def vector_of(self, element: str) -> str:
        """The type of one such element per lane."""
        return element if self.width == 1 else f"<{self.width} x {element}>"

    def constant(self, number: float) -> str:
        """A number in every lane."""
        digits = f"0x{struct.pack('>d', number).hex()}"
        return digits if self.width == 1 else self.lanes("double", [digits] * self.width)

    def lanes(self, element: str, numbers: Sequence[object]) -> str:
        """A vector constant."""
        return f"<{', '.join(f'{element} {number}' for number in numbers)}>"

    def pointer(self, base: str, *terms: tuple[str | int, int]) -> str:
        """The address base + Σ index × stride, counted in floats."""
        for index, stride in terms:
            if stride and str(index) != "0":
                offset = (
                    index * stride
                    if isinstance(index, int)
                    else self.emit(f"mul nsw i64 {index}, {stride}")
                )
                base = self.emit(f"getelementptr double, ptr {base}, i64 {offset}")
        return base

    def keep_lanes(self, index: str, count: int) -> None:
        """From here on, touch only the lanes for which index + lane < count."""
        self.mask = None
        if count % self.width:
            left = self.broadcast("i64", self.emit(f"sub i64 {count}, {index}"))
            self.mask = self.emit(
                f"icmp slt {self.vector_of('i64')} {self.lanes('i64', range(self.width))}, {left}"
            )

    def load(self, pointer: str, stride: int = 1) -> str:
        """Floats that lie `stride` apart. Lanes that do not count get 0, unless the stride is 0."""
        if stride == 0 or self.width == 1:
            return self.broadcast("double", self.emit(f"load double, ptr {pointer}"))
        if stride == 1 and self.mask is None:
            return self.emit(f"load {self.type}, ptr {pointer}, align 8")
        rest = self._alignment_and_mask() + [(self.type, "zeroinitializer")]
        if stride == 1:
            return self.call(
                f"llvm.masked.load.v{self.width}f64.p0", self.type, ("ptr", pointer), *rest
            )
        offsets = self.lanes("i64", [stride * lane for lane in range(self.width)])
        pointers = self.emit(
            f"getelementptr double, ptr {pointer}, {self.vector_of('i64')} {offsets}"
        )
        name = f"llvm.masked.gather.v{self.width}f64.v{self.width}p0"
        return self.call(name, self.type, (self.vector_of("ptr"), pointers), *rest)

    def store(self, value: str, pointer: str) -> None:
        """Write the lanes that count to consecutive places."""
        if self.mask is None:
            self.lines.append(f"  store {self.type} {value}, ptr {pointer}, align 8")
        else:
            name = f"llvm.masked.store.v{self.width}f64.p0"
            self.call(
                name, "void", (self.type, value), ("ptr", pointer), *self._alignment_and_mask()
            )

    def _alignment_and_mask(self) -> list[tuple[str, str]]:
        mask = self.mask or self.lanes("i1", ["true"] * self.width)
        return [("i32", "8"), (self.vector_of("i1"), mask)]

    def broadcast(self, element: str, value: str) -> str:
        """One value in every lane."""
        if self.width == 1:
            return value
        vector = self.vector_of(element)
        first = self.emit(f"insertelement {vector} poison, {element} {value}, i64 0")
        lane_0 = f"{self.vector_of('i32')} zeroinitializer"
        return self.emit(f"shufflevector {vector} {first}, {vector} poison, {lane_0}")

    # Arithmetic

    def check(self, value: str) -> str:
        """Set the trouble flag, at %p0, if a value is not finite: a later step might hide that."""
        zero_or_nan = self.arithmetic("fsub", value, value)
        if self.mask is not None:
            zero_or_nan = self.select(self.mask, zero_or_nan, self.constant(0))
        integers = self.vector_of("i64")
        bits = self.emit(f"bitcast {self.type} {zero_or_nan} to {integers}")
        if self.is_long:  # A branch is slower to build, but no turn then waits for the last one.
            flaws = self.arithmetic("fcmp uno", zero_or_nan, zero_or_nan)
            found = self.emit(f"bitcast {self.vector_of('i1')} {flaws} to i{self.width}")
            test, label = self.emit(f"icmp ne i{self.width} {found}, 0"), f"flaw{len(self.lines)}"
            self.block = f"{label}.end"
            self.lines += [
                f"  br i1 {test}, label %{label}, label %{self.block}",
                f"{label}:",
                f"  store {integers} {bits}, ptr %p0, align 8",
                f"  br label %{self.block}",
                f"{self.block}:",
            ]
            return value
        noted = self.emit(
            f"or {integers} {bits}, {self.emit(f'load {integers}, ptr %p0, align 8')}"
        )
        self.lines.append(f"  store {integers} {noted}, ptr %p0, align 8")
        return value

    def check_for_nan(self, value: str) -> str:
        """Set the trouble flag if a value is NaN. An infinity may pass."""
        self.check(self.select(self.arithmetic("fcmp uno", value, value), value, self.constant(0)))
        return value

    def arithmetic(self, instruction: str, x: str, y: str) -> str:
        """An instruction on two vectors, such as `fadd` or `fcmp olt`."""
        return self.emit(f"{instruction} {self.type} {x}, {y}")

    def select(self, test: str, x: str, y: str) -> str:
        """x in the lanes where the test holds, and y in the others."""
        return self.emit(f"select {self.vector_of('i1')} {test}, {self.type} {x}, {self.type} {y}")

    def intrinsic(self, name: str, *xs: str) -> str:
        """One of LLVM's own functions on vectors."""
        suffix = "f64" if self.width == 1 else f"v{self.width}f64"
        return self.call(f"llvm.{name}.{suffix}", self.type, *((self.type, x) for x in xs))

    def call_function(self, op: Operation, *xs: str) -> str:
        """An operation by the maths library, or by Python; lane by lane if it must be."""
        if self.mask is not None:  # A lane that does not count repeats the first, which does.
            firsts = [self.emit(f"extractelement {self.type} {x}, i64 0") for x in xs]
            xs = tuple(
                self.select(self.mask, x, self.broadcast("double", first))
                for x, first in zip(xs, firsts, strict=True)
            )
        if name := self.module.external(op, len(xs), self.width):
            return self.call(name, self.type, *((self.type, x) for x in xs))
        name, result = str(self.module.external(op, len(xs), 1)), "poison"
        for lane in range(self.width):
            numbers = [self.emit(f"extractelement {self.type} {x}, i64 {lane}") for x in xs]
            value = self.call(name, "double", *(("double", number) for number in numbers))
            result = self.emit(f"insertelement {self.type} {result}, double {value}, i64 {lane}")
        return result
