"""A deep, narrow program as a plan for native code: stretches of straight-line arithmetic.

An unrolled loop repeats itself. Cut at the same point of each repeat, its stretches come out
equal, and the back end builds the code for them only once.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from autodiff import catalogue
from autodiff.compiler.plan import GATHER, POWERS, Plan, Step, Stretch, View
from autodiff.compiler.program import Program
from autodiff.compiler.tape import Tape

SHORTEST, LONGEST = 96, 480  # Nodes in a stretch
CONTEXT = 24  # A place to cut is recognised by this many operations before it.


def plan_for(program: Program) -> Plan:
    """The plan for one row. Only numbers that a later stretch reads are kept in memory."""
    tape, plan = program.tape, Plan()
    live = tape.live(program.outputs)
    inputs = list(itertools.chain(*program.arguments))
    constants = [node for node in live if node in tape.constants]
    place = dict(zip(program.leaves, itertools.count(plan.allocate(len(program.leaves), "leaves"))))
    plan.inputs = slice(plan.allocate(len(inputs), "inputs"), plan.size)
    place.update(zip(inputs, itertools.count(plan.inputs.start)))
    place.update(
        zip(constants, itertools.count(plan.store([tape.constants[x] for x in constants])))
    )

    computed = [node for node in live if tape.ops[node] is not None]
    last_reader = {operand: node for node in computed for operand in tape.operands[node]}
    last_reader.update(dict.fromkeys(program.outputs, len(tape.ops)))
    for nodes in _cut(tape, computed):
        local = dict(zip(nodes, itertools.count()))
        read = [x for node in nodes for x in tape.operands[node] if x not in local]
        outside = list(dict.fromkeys(read))
        local.update(zip(outside, itertools.count(-1, -1)))
        code = []
        for node in nodes:
            op, operands = tape.ops[node], tape.operands[node]
            if op is catalogue.pow and (faster := POWERS.get(tape.constants.get(operands[1]))):
                op, operands = faster, operands[:1]
            code.append((op, tuple(map(local.__getitem__, operands))))
        results = [node for node in nodes if last_reader[node] > nodes[-1]]
        stretch = Stretch(tuple(code), tuple(map(local.__getitem__, results)))
        memory = View.dense(0, plan.size)
        out = View.dense(plan.allocate(len(results), "results", align=1), len(results))
        plan.steps.append(Step(stretch, out, (memory,), [place[node] for node in outside]))
        place.update(zip(results, itertools.count(out.offset)))

    memory = View.dense(0, plan.size, 1)
    out = View.dense(plan.allocate(len(program.outputs), "outputs"), len(program.outputs), 1)
    plan.steps.append(Step(GATHER, out, (memory,), [place[node] for node in program.outputs]))
    plan.outputs = slice(out.offset, plan.size)
    return plan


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
