"""A compiled call as a part of a larger graph.

Each Value in its result is one node, whose parents are all the Values that the call read. The
partials are not worked out until a sweep wants them, and then from the numbers as they were.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.compiler.lowering.backward import differentiate
from autodiff.compiler.lowering.program import Program, State
from autodiff.compiler.recording.trace import Trace
from autodiff.compiler.recording.turns import on_turns
from autodiff.compiler.replay import replay
from autodiff.compiler.runner import Runner
from autodiff.compiler.stores import resolve
from autodiff.compiler.tape_ops import Source
from autodiff.core import sweeps
from autodiff.core.backstage import shortcuts
from autodiff.core.backstage.node import Fan
from autodiff.core.catalogue import add
from autodiff.core.value import Value
from autodiff.functions.composite import Composite


class Calls:
    """What all the calls of one trace have in common."""

    def __init__(self, trace: Trace, name: str, build: Callable[[Program], Runner]) -> None:
        self.trace, self._build = trace, build
        self.op = Composite(name)
        self.made = [made for made in trace.made if not made.is_leaf]
        # The results whose adjoints are more than what flows into them from outside the call
        self.fed_inside = [i for i, made in enumerate(self.made) if made.shared or made.origin]
        self._references = [reference for reference, _ in trace.parents]
        self._leaves = [made for made in trace.made if made.is_leaf]
        self._are_fixed = not (self._leaves or int in map(type, self._references))
        program, tape = trace.program, trace.program.groups.tape
        live = tape.live(made.node for made in self.made)
        read = {x for node in live for x in tape.reads(node)} | {x.node for x in self.made}
        # The nodes through which the results read each parent. A leaf in the result is one too.
        readers = [nodes for _, nodes in trace.parents] + [[x.node] for x in self._leaves]
        self.readers = [[node for node in nodes if node in read] for nodes in readers]
        self.needed = [
            i for i, part in enumerate(program.state) if not read.isdisjoint(part.old or ())
        ]

    def values(self, numbers: Any, given: list[Any], arguments: list[Value]) -> list[Value]:
        """The Values in a call's result, from its outputs. `given` is a copy of what it read."""
        trace = self.trace
        values: list[Any] = [None] * (len(trace.kept) + len(trace.made))
        for position, reference in trace.kept.items():
            values[position] = arguments[reference] if type(reference) is int else reference
        outputs = numbers.tolist()
        for made in self._leaves:
            values[made.position] = leaf = Value(outputs[made.data], made.label)
            leaf.adjoint = outputs[made.grad]
        parents: Any = self._references
        if not self._are_fixed:
            parents = resolve(parents, arguments) + [values[x.position] for x in self._leaves]
        call = Call(self, given, parents)
        op, results = self.op, []
        for number, (position, data, grad, label, _, _, shared, _) in enumerate(self.made):
            value = Value.from_fan(outputs[data], op, Result(call, number, parents))
            value.adjoint, value.label = outputs[grad], label
            values[position] = value
            results.append(value)
            if shared:
                parents = [*parents, value]
        if len(results) > 1:  # A lone result needs no such circle, and so is freed sooner.
            call.results = results
        return values

    @functools.cached_property
    def reverse(self) -> Runner:
        """The program from the results' adjoints to the parents', and to the results' own."""
        program = self.trace.program
        groups = program.groups.copy()
        tape, seeds = groups.tape, dict[int, int]()
        sources = tape.sources(len(self.made), Source())
        for made, seed in zip(self.made, sources, strict=True):
            seeds[made.node] = tape.apply(add, seeds.get(made.node, tape.zero), seed)
        origins = [self.made[i].origin or (self.made[i].node, {}) for i in self.fed_inside]
        wanted = [*(node for node, _ in origins), *(x for xs in self.readers for x in xs)]
        adjoints = differentiate(groups, seeds, wanted)
        outputs = [
            tape.add_up([adjoints.get(node, tape.zero) for node in nodes] or [tape.zero])
            for nodes in self.readers
        ]
        outputs += [on_turns(tape, adjoints.get(node, tape.zero), turns) for node, turns in origins]
        state = [replace(program.state[i], new=None) for i in self.needed]
        return self._build(Program(groups, state, [*program.inputs, np.array(sources)], outputs))

    def sources(self) -> Iterator[State]:
        """The nodes of each array in a call's `given`."""
        program = self.trace.program
        yield from (program.state[i] for i in self.needed)
        yield from (State(nodes.ravel().tolist(), None) for nodes in program.inputs)


class Call:
    """One call: a copy of the numbers that it read, its parents, and its Values, if several."""

    def __init__(self, calls: Calls, given: list[Any], parents: list[Value]) -> None:
        self.calls, self.given, self.parents = calls, given, parents
        self.results: list[Value] = []

    def pass_back(self, seeds: list[Any], adjoints: dict[Value, Any]) -> bool:
        """The reverse sweep's step for all the results at once, given their adjoints.

        It is False if a slope is missing: the plain way then finds out whether that matters.
        """
        numbers = self.calls.reverse.evaluate([*self.given, seeds])
        if numbers is None:
            return False
        for parent, adjoint in zip(self.parents, numbers, strict=False):
            adjoints[parent] += adjoint
        for number, adjoint in zip(
            self.calls.fed_inside, numbers[len(self.parents) :], strict=True
        ):
            result = self.results[number]
            if adjoint or result in adjoints:  # The sweep cannot see the edges inside a loop.
                adjoints[result] = adjoint
        return True

    @functools.cached_property
    def graph(self) -> tuple[list[Value], dict[Value, int]]:
        """The results as a plain graph, and the position of the parent for each of its leaves."""
        tape, numbers = self.calls.trace.program.groups.tape, dict[int, Any]()
        for part, array in zip(self.calls.sources(), self.given, strict=True):
            rows = array.reshape(len(part.old or ()), -1) if part.domain else array.ravel()
            numbers.update(zip(part.old or (), rows.tolist(), strict=True))
        readers = [(node, i) for i, nodes in enumerate(self.calls.readers) for node in nodes]
        data = replay(tape, numbers, [node for node, _ in readers])
        stands_for = {}
        for (node, position), number in zip(readers, data, strict=True):
            numbers[node] = Value.from_parts(number)
            stands_for[numbers[node]] = position
        results = replay(tape, numbers, [made.node for made in self.calls.made])
        return [x if isinstance(x, Value) else Value.from_parts(x) for x in results], stands_for


class Result(Fan):
    """The edges of one Value in a call's result."""

    __slots__ = ("_call", "_number", "_partials")

    def __init__(self, call: Call, number: int, parents: list[Value]) -> None:
        self.operands = self.parents = parents
        self._call, self._number = call, number

    def pass_back(self, adjoint: Any, adjoints: dict[Any, Any]) -> None:
        """Whatever uses the results is younger than them all, so the last one reached does all."""
        call, results = self._call, self._call.results
        if not results:
            if not call.pass_back([adjoint], adjoints):
                Fan.pass_back(self, adjoint, adjoints)
        elif not any(results[i] in adjoints for i in range(self._number + 1, len(results))):
            seeds = [adjoints.get(result, 0.0) for result in results]
            if not call.pass_back(seeds, adjoints):
                sweeps.reverse_sweep([x for x in results if x in adjoints], adjoints)

    @property
    def partials(self) -> Sequence[float]:  # type: ignore[override]
        """The partial in each parent, from a sweep of the plain graph. NaN if it is missing."""
        if not hasattr(self, "_partials"):
            results, stands_for = self._call.graph
            root, earlier = results[self._number], self._shared_before()
            nodes = shortcuts.ancestors([root])
            adjoints = dict.fromkeys(nodes, 0.0) | {root: 1.0}
            stops = set(earlier) - {root}  # What flows on from those goes by their own edges.
            shortcuts.reverse_sweep([node for node in nodes if node not in stops], adjoints)
            partials = [0.0] * len(self._call.parents)
            for stand_in, position in stands_for.items():
                partials[position] += adjoints.get(stand_in, 0.0)
            partials += [adjoints.get(x, 0.0) if x in stops else 0.0 for x in earlier]
            self._partials = partials
        return self._partials

    def expanded(self) -> tuple[Value, dict[Value, Value]]:
        """This result as a plain graph, and the parent that each of its leaves stands for."""
        results, stands_for = self._call.graph
        parents = self._call.parents
        return results[self._number], {leaf: parents[i] for leaf, i in stands_for.items()}

    def _shared_before(self) -> list[Value]:
        made, results = self._call.calls.made[: self._number], self._call.graph[0]
        return [result for result, x in zip(results, made, strict=False) if x.shared]

    def __reduce__(self) -> tuple[Any, ...]:
        return Fan, (self.operands, self.parents, self.partials)
