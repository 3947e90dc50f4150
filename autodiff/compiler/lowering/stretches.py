"""A deep, narrow part of a program as stretches of straight-line arithmetic.

An unrolled loop repeats itself. Cut at the same point of each repeat, its stretches come out
equal, and the back end builds the code for them only once.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from autodiff.compiler.lowering.memory import Memory
from autodiff.compiler.lowering.plan import Elementwise, StraightLine, Stretch, View
from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import ALIASES
from autodiff.core import catalogue
from autodiff.core.operation import Operation

SHORTEST, LONGEST = 48, 400  # Nodes in a stretch
CONTEXT = 24  # A place to cut is recognised by this many operations before it.
HASH_BASE, HASH_RANGE = 48271, 65521  # Two primes
SHORTEST_RUN = 32  # Calls of a slow function that are worth running on vectors
SLOW = [catalogue.OPERATIONS[name] for name in ("exp", "log", "sin", "cos", "tanh", "sigmoid")]


def add_straight_code(memory: Memory, nodes: list[int], wanted: set[int], for_native: bool) -> None:
    """Add the steps for these nodes. Only those that are `wanted` later are kept in memory.

    Python runs one long stretch fastest, and takes no time to build it.
    """
    tape, plan = memory.tape, memory.plan
    memory.store_constants(sorted(set(itertools.chain(*map(tape.operands.__getitem__, nodes)))))
    pieces = list(_pieces(tape, nodes)) if for_native else [(None, nodes)]
    last_reader: dict[int, int] = {}  # The last piece that reads each node
    for i, (_, nodes) in enumerate(pieces):
        for node in nodes:
            for operand in tape.operands[node]:
                last_reader[operand] = i
    last_reader.update(dict.fromkeys(wanted, len(pieces)))

    table: list[int] = []  # That of the latest stretch, which grows with each repeat
    for i, (function, nodes) in enumerate(pieces):
        if function is not None:
            operands = memory.view(np.array([tape.operands[node][0] for node in nodes]), 0)
            block = memory.add_block(np.array(nodes), function.name, 0)
            plan.steps.append(Elementwise(function, block, (operands,)))
            continue
        results = [node for node in nodes if last_reader.get(node, 0) > i]
        if len(pieces) == 1:
            results = memory.in_wanted_order(results)
        stretch, read = as_stretch(tape, nodes, results)
        previous = plan.steps[-1] if i and plan.steps else None
        if isinstance(previous, StraightLine) and previous.code == stretch:
            plan.steps.pop()  # In its place comes the same step, with one more repeat.
            out = View.dense(previous.out.offset, previous.out.shape[0] + 1, len(results))
            memory.append(results, "results")
        elif len(pieces) == 1:
            out, table = memory.add_block(np.array(results, int), "results", 0).axes(1, 0), []
        else:
            out, table = View.dense(memory.append(results, "results"), 1, len(results)), []
        table += memory.place[read].tolist()
        plan.steps.append(StraightLine(stretch, out, (View.dense(0, 1),), table))


def as_stretch(
    tape: Tape, nodes: list[int], results: list[int], inputs: list[int] | None = None
) -> tuple[Stretch, list[int]]:
    """The code for these nodes, in terms that do not depend on their place; and what it reads."""
    local = dict(zip(nodes, itertools.count()))
    operands = itertools.chain.from_iterable(map(tape.operands.__getitem__, nodes))
    read = inputs or list(dict.fromkeys(itertools.filterfalse(local.__contains__, operands)))
    local.update(zip(read, itertools.count(-1, -1)))
    renumber = local.__getitem__
    ops = [catalogue.pos if tape.ops[node] in ALIASES else tape.ops[node] for node in nodes]
    renumbered = [tuple(map(renumber, tape.operands[node])) for node in nodes]
    code = zip(ops, renumbered, strict=True)
    return Stretch(tuple(code), len(read), tuple(map(renumber, results))), read


def _pieces(tape: Tape, nodes: list[int]) -> Iterator[tuple[Operation | None, list[int]]]:
    """The nodes in an order to run them: stretches, and runs of one slow function.

    Calls such as `sin` are several times faster on vectors. Those that wait for no other (a forcing
    term) can run together, and so can those that no other waits for (the partials).
    """
    slow = {node for node in nodes if tape.ops[node] in SLOW}
    after_slow = _downstream(tape, nodes, slow)
    before_slow = _upstream(tape, slow)
    waiting_for_none = slow - after_slow
    awaited_by_none = (slow & after_slow) - before_slow

    for independent in (waiting_for_none, awaited_by_none):
        runs = _long_runs(tape, [node for node in nodes if node in independent])
        in_runs = set(itertools.chain(*runs.values()))
        needed = _upstream(tape, in_runs)
        for piece in _cut(tape, [node for node in nodes if node in needed]):
            yield None, piece
        yield from runs.items()
        done = needed | in_runs
        nodes = [node for node in nodes if node not in done]
    for piece in _cut(tape, nodes):
        yield None, piece


def _upstream(tape: Tape, calls: set[int]) -> set[int]:
    """The nodes that must be computed before these calls."""
    return set(tape.live(tape.operands[node][0] for node in calls))


def _downstream(tape: Tape, nodes: list[int], calls: set[int]) -> set[int]:
    """Those of the nodes that have to wait for one of these calls."""
    waiting: set[int] = set()
    if calls:
        for node in nodes:
            operands = tape.operands[node]
            if not waiting.isdisjoint(operands) or not calls.isdisjoint(operands):
                waiting.add(node)
    return waiting


def _long_runs(tape: Tape, calls: list[int]) -> dict[Operation, list[int]]:
    """The calls of each slow function, where there are enough of them."""
    runs = {op: [node for node in calls if tape.ops[node] is op] for op in SLOW}
    return {op: run for op, run in runs.items() if len(run) >= SHORTEST_RUN}


def _cut(tape: Tape, nodes: list[int]) -> Iterator[list[int]]:
    """Cut where the operations just before have the lowest hash, which is so in every repeat."""
    hashes = _context_hashes([tape.ops[node] for node in nodes])
    start = 0
    while len(nodes) - start > LONGEST:
        candidates = hashes[start + SHORTEST : start + LONGEST]
        end = start + SHORTEST + int(candidates.argmin())
        yield nodes[start:end]
        start = end
    if start < len(nodes):
        yield nodes[start:]


def _context_hashes(ops: list[Operation]) -> NDArray[np.int64]:
    """For each position, a number that depends only on the few operations just before it."""
    code_of = {op: code for code, op in enumerate(dict.fromkeys(ops))}
    codes = [0] + [code_of[op] for op in ops]  # Shifted, so a position does not count itself.
    # The powers of a base, wrapped round at a large prime, are as good as random weights.
    weights = [pow(HASH_BASE, distance, 2**31 - 1) for distance in range(1, CONTEXT)]
    # At position i: weights[0] * codes[i] + weights[1] * codes[i - 1] + ...
    weighted_sums = np.convolve(codes, weights)
    return weighted_sums % HASH_RANGE
