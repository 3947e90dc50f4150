"""Threads that help a native program with the parts of its large steps.

The calling thread puts a job on a board, and takes its parts one by one. Helpers are Python
threads that watch the board from native code, and take parts too. Nothing waits for a helper that
has taken none, so they may come late or not at all, as after a fork. They end when work stops.
"""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.compiler.backends.native.machine import WIDTH
from autodiff.compiler.backends.native.products import SCRATCH
from autodiff.compiler.lowering.plan import Floats, aligned_zeros

LIMITS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
PATIENCE = 4000  # Looks at the board between runs before a helper ends: a millisecond or two

# A job is a function of (trouble, memory, tables, scratch, part). It is read only after a part has
# been taken, when it cannot change. Each part has trouble flags of its own, so that none is lost.
DEFINITIONS = f"""
@job = internal global ptr null, align 64
@untaken = internal global i64 0, align 64
@unfinished = internal global i64 0, align 64
declare void @give_way()

define internal i1 @take_part(ptr %scratch) noinline nounwind {{
  %flags = alloca <{WIDTH} x i64>, align 8
  %untaken = load atomic i64, ptr @untaken monotonic, align 8
  %none = icmp eq i64 %untaken, 0
  br i1 %none, label %idle, label %take
take:
  %part = sub i64 %untaken, 1
  %swap = cmpxchg ptr @untaken, i64 %untaken, i64 %part acquire monotonic
  %taken = extractvalue {{i64, i1}} %swap, 1
  br i1 %taken, label %work, label %busy
work:
  store <{WIDTH} x i64> zeroinitializer, ptr %flags, align 8
  %job = load ptr, ptr @job
  call void %job(ptr %flags, ptr @memory, ptr @tables, ptr %scratch, i64 %part)
  %noted = load i{64 * WIDTH}, ptr %flags, align 8
  %well = icmp eq i{64 * WIDTH} %noted, 0
  br i1 %well, label %finish, label %report
report:
  store atomic i64 1, ptr @trouble monotonic, align 8
  br label %finish
finish:
  atomicrmw sub ptr @unfinished, i64 1 release
  br label %busy
busy:
  ret i1 true
idle:
  call void @give_way()
  ret i1 false
}}

define internal void @share(ptr %job, i64 %parts) noinline nounwind {{
  store ptr %job, ptr @job
  store atomic i64 %parts, ptr @unfinished monotonic, align 8
  store atomic i64 %parts, ptr @untaken release, align 8
  br label %work
work:
  call i1 @take_part(ptr @scratch)
  %unfinished = load atomic i64, ptr @unfinished acquire, align 8
  %finished = icmp eq i64 %unfinished, 0
  br i1 %finished, label %end, label %work
end:
  ret void
}}

define void @help(ptr %scratch, ptr %is_running) nounwind {{
start:
  br label %look
look:
  %waited = phi i64 [0, %start], [%waiting, %look]
  %worked = call i1 @take_part(ptr %scratch)
  %flag = load volatile i8, ptr %is_running
  %running = icmp ne i8 %flag, 0
  %needed = or i1 %worked, %running
  %longer = add i64 %waited, 1
  %waiting = select i1 %needed, i64 0, i64 %longer
  %stays = icmp slt i64 %waiting, {PATIENCE}
  br i1 %stays, label %look, label %end
end:
  ret void
}}"""

# A thread with nothing to do offers its core to any other that wants it.
if sys.platform == "win32":
    SYMBOLS = {"give_way": ctypes.CDLL("kernel32").SwitchToThread}
else:
    SYMBOLS = {"give_way": ctypes.CDLL(None).sched_yield}

HELP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


def most_threads() -> int:
    """How many threads may work at once: one for each core that we may use, within any limit."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    # OpenMP's limit may be a list, whose first number is for the outermost level.
    limits = [os.environ.get(name, "").partition(",")[0].strip() for name in LIMITS]
    return min([cores, *(int(limit) for limit in limits if limit.isdecimal() and int(limit))])


class Team:
    """Runs a program with up to `size` threads. `assist` is its native function `help`."""

    def __init__(self, run: Callable[[int], bool], assist: Any, size: int) -> None:
        self._run, self._assist, self._size = run, assist, size
        self._helpers: list[threading.Thread] = []
        self._is_running = np.zeros(1, bool)

    def run(self, passes: int) -> bool:
        """Make so many passes, and say whether all went well."""
        try:
            self._is_running[0] = True
            self._call_helpers()
            return self._run(passes)
        finally:
            self._is_running[0] = False

    def _call_helpers(self) -> None:
        self._helpers = [helper for helper in self._helpers if helper.is_alive()]
        with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
            for _ in range(min(self._size, most_threads()) - 1 - len(self._helpers)):
                helper = threading.Thread(
                    target=self._help, args=(aligned_zeros(SCRATCH),), name="autodiff helper"
                )
                helper.start()
                self._helpers.append(helper)

    def _help(self, scratch: Floats) -> None:
        self._assist(scratch.ctypes.data, self._is_running.ctypes.data)
