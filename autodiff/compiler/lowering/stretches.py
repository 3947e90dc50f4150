"""A deep, narrow program as a plan for native code: stretches of straight-line arithmetic.

An unrolled loop repeats itself. Cut at the same point of each repeat, its stretches come out
equal, and the back end builds the code for them only once.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from autodiff.compiler.lowering.plan import GATHER, POWERS, Plan, Step, Stretch, View
from autodiff.compiler.lowering.program import Program
from autodiff.compiler.tape import Tape
from autodiff.core import catalogue
from autodiff.core.operation import Operation

SHORTEST, LONGEST = 48, 400  # Nodes in a stretch
CONTEXT = 24  # A place to cut is recognised by this many operations before it.
SHORTEST_RUN = 32
SLOW = [catalogue.OPERATIONS[name] for name in ("exp", "log", "sin", "cos", "tanh", "sigmoid")]


def plan_for(program: Program) -> Plan:
    """The plan for one row. Only numbers that a later step reads are kept in memory."""
    tape, plan = program.tape, Plan()
    live = tape.live(program.outputs)
    inputs = list(itertools.chain(*program.arguments))
    constants = [node for node in live if node in tape.constants]
    place = dict(zip(program.leaves, itertools.count(plan.allocate(len(program.leaves), "leaves"))))
    plan.inputs = slice(plan.allocate(len(inputs), "inputs"), plan.size)
    place.update(zip(inputs, itertools.count(plan.inputs.start)))
    numbers = [tape.constants[node] for node in constants]
    place.update(zip(constants, itertools.count(plan.store(numbers))))

    def gathered(nodes: list[int]) -> View:
        memory = View.dense(0, plan.size, 1)
        out = View.dense(plan.allocate(len(nodes), "gathered"), len(nodes), 1)
        plan.steps.append(Step(GATHER, out, (memory,), [place[node] for node in nodes]))
        return out

    pieces = list(_pieces(tape, [node for node in live if tape.ops[node] is not None]))
    last_reader = {
        x: i for i, (_, nodes) in enumerate(pieces) for node in nodes for x in tape.operands[node]
    }
    last_reader.update(dict.fromkeys(program.outputs, len(pieces)))
    for i, (function, nodes) in enumerate(pieces):
        if function is not None:
            results, operands = nodes, gathered([tape.operands[node][0] for node in nodes])
            offset = plan.allocate(len(nodes), function.name)
            plan.steps.append(Step(function, View.dense(offset, len(nodes), 1), (operands,)))
        else:
            results = [node for node in nodes if last_reader[node] > i]
            stretch, read = _as_stretch(tape, nodes, results)
            offset = plan.allocate(len(results), "results", align=1)
            if not (plan.steps and plan.steps[-1].op == stretch):
                plan.steps.append(
                    Step(stretch, View.dense(offset, 0, len(results)), (View.dense(0, 1),), [])
                )
            step = plan.steps[-1]  # One more repeat of it
            step.table.extend(map(place.__getitem__, read))
            plan.steps[-1] = step._replace(
                out=step.out._replace(shape=(step.out.shape[0] + 1, len(results)))
            )
        place.update(zip(results, itertools.count(offset)))
    plan.outputs = slice(gathered(program.outputs).offset, plan.size)
    return plan


def _as_stretch(tape: Tape, nodes: list[int], results: list[int]) -> tuple[Stretch, list[int]]:
    """The code for these nodes, in terms that do not depend on their place; and what it reads."""
    local = dict(zip(nodes, itertools.count()))
    read = list(dict.fromkeys(x for node in nodes for x in tape.operands[node] if x not in local))
    local.update(zip(read, itertools.count(-1, -1)))
    code = []
    for node in nodes:
        op, operands = tape.ops[node], tape.operands[node]
        if op is catalogue.pow and (faster := POWERS.get(tape.constants.get(operands[1]))):
            op, operands = faster, operands[:1]
        code.append((op, tuple(map(local.__getitem__, operands))))
    return Stretch(tuple(code), len(read), tuple(map(local.__getitem__, results))), read


def _pieces(tape: Tape, nodes: list[int]) -> Iterator[tuple[Operation | None, list[int]]]:
    """The nodes in an order to run them: stretches, and runs of one slow function.

    Calls such as `sin` are several times faster on vectors. Those that wait for no other (a forcing
    term) can run together, and so can those that no other waits for (the partials).
    """
    slow = [node for node in nodes if tape.ops[node] in SLOW]
    after_slow, is_slow = set[int](), set(slow)
    for node in nodes if slow else ():
        if not (
            after_slow.isdisjoint(tape.operands[node]) and is_slow.isdisjoint(tape.operands[node])
        ):
            after_slow.add(node)
    before_slow = set(tape.live(tape.operands[node][0] for node in slow))

    for free in (is_slow - after_slow, (is_slow & after_slow) - before_slow):
        runs = {op: [node for node in slow if node in free and tape.ops[node] is op] for op in SLOW}
        runs = {op: run for op, run in runs.items() if len(run) >= SHORTEST_RUN}
        needed = set(tape.live(tape.operands[node][0] for run in runs.values() for node in run))
        yield from ((None, piece) for piece in _cut(tape, [x for x in nodes if x in needed]))
        yield from runs.items()
        needed.update(*runs.values())
        nodes = [node for node in nodes if node not in needed]
        slow = [node for node in slow if node not in needed]
    yield from ((None, piece) for piece in _cut(tape, nodes))


def _cut(tape: Tape, nodes: list[int]) -> Iterator[list[int]]:
    """Cut where the operations just before have the lowest hash, which is so in every repeat."""
    numbers: dict[object, int] = {}
    codes = [numbers.setdefault(tape.ops[node], len(numbers)) for node in nodes]
    hashes = np.convolve([0, *codes], [pow(48271, i, 2**31 - 1) for i in range(1, CONTEXT)]) % 65521
    start = 0
    while len(nodes) - start > LONGEST:
        end = start + SHORTEST + int(hashes[start + SHORTEST : start + LONGEST].argmin())
        yield nodes[start:end]
        start = end
    if start < len(nodes):
        yield nodes[start:]
