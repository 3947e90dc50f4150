"""The transforms, inside a function that is being traced: they differentiate the tape."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autodiff.calculus.linearisation import results_of
from autodiff.compiler.lowering.backward import differentiate
from autodiff.compiler.recording.loops import open_axes
from autodiff.compiler.recording.standins import is_value
from autodiff.compiler.tape_ops import leaf, watched
from autodiff.core.backstage import shortcuts
from autodiff.core.backstage.node import next_index
from autodiff.core.catalogue import add
from autodiff.core.value import Value
from autodiff.functions.structure import flatten


class TracedLinearisation:
    """What `Linearisation` is to numbers, for a tape. Its derivatives are more nodes there."""

    def __init__(self, tracer: Any, f: Callable[..., Any], args: Sequence[Any]) -> None:
        self._tracer, tape, start = tracer, tracer.tape, next_index()
        numbers, self.input_structure = flatten(tuple(args), for_a_call=True)
        # In a loop's body, each turn has inputs of its own.
        self._domain = open_axes(tracer)
        self._nodes: dict[Value, int] = {}
        for are_values, alike in itertools.groupby(numbers, is_value):
            xs = list(alike)
            if are_values:
                aliases = tape.aliases(watched, tracer.nodes_of(xs), self._domain)
            else:
                aliases = tape.aliases(leaf, tracer.plain_nodes_of(xs), self._domain)
            for x, alias in zip(xs, aliases, strict=True):
                self._nodes[tracer.given(alias, [x] if are_values else ())] = alias
        self.inputs = list(self._nodes)
        self.outputs, self.output_structure = results_of(
            f, self.input_structure.rebuild(self.inputs)
        )
        nodes = tracer.nodes_of(self.outputs)
        tracer.checked += [node for node in nodes if not tape.domains[node]]
        self._output_nodes = dict(zip(self.outputs, nodes, strict=True))
        graph = shortcuts.ancestors(self.inputs + self.outputs, since=start)
        self._older = [value for value in graph if value.index < start]
        self._dummies: tuple[list[int], list[int]] | None = None

    def value(self) -> Any:
        """What `f` returned."""
        results = self.outputs if self._older else [value.data for value in self.outputs]
        return self.output_structure.rebuild(results)

    def pull_back(self, cotangents: Iterable[tuple[Value, Any]]) -> list[Any]:
        """The inputs' adjoints, from a reverse sweep seeded with (output, adjoint) pairs."""
        outputs, seeds = _unzip(cotangents)
        nodes = [self._output_nodes[output] for output in outputs]
        adjoints = self._sweep(nodes, self._tracer.nodes_of(seeds), list(self._nodes.values()))
        return self._as_numbers(adjoints, seeds)

    def push_forward(self, direction: Iterable[tuple[Value, Any]]) -> list[Any]:
        """The outputs' tangents, from (input, tangent) pairs.

        The reverse sweep is linear in its seeds, so sweeping it in reverse is the forward sweep.
        """
        tape = self._tracer.tape
        if self._dummies is None:
            seeds = [tape.alias(leaf, tape.zero, self._domain) for _ in self.outputs]
            nodes = [self._output_nodes[output] for output in self.outputs]
            self._dummies = seeds, self._sweep(nodes, seeds, list(self._nodes.values()))
        seeds, adjoints = self._dummies
        adjoint_of = dict(zip(self.inputs, adjoints, strict=True))
        moving = [
            (x, tangent)
            for x, tangent in direction
            if not (type(tangent) is float and tangent == 0)
        ]
        inputs, tangents = _unzip(moving)
        nodes = [adjoint_of[x] for x in inputs]
        return self._as_numbers(
            self._sweep(nodes, self._tracer.nodes_of(tangents), seeds), tangents
        )

    def _sweep(self, outputs: list[int], seeds: list[int], inputs: list[int]) -> list[int]:
        tape, totals = self._tracer.tape, dict[int, int]()
        for output, seed in zip(outputs, seeds, strict=True):
            totals[output] = tape.apply(add, totals.get(output, tape.zero), seed)
        adjoints = differentiate(self._tracer.groups, totals, inputs)
        return [adjoints.get(node, tape.zero) for node in inputs]

    def _as_numbers(self, nodes: list[int], seeds: list[Any]) -> list[Any]:
        """Values if they depend on any from outside the transform, and otherwise plain numbers."""
        parents = self._older + [seed for seed in seeds if isinstance(seed, Value)]
        if not parents:
            return list(map(self._tracer.plain, nodes))
        hub = [self._tracer.given(self._tracer.tape.zero, parents)]
        return [self._tracer.given(node, hub) for node in nodes]


def _unzip(pairs: Iterable[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    pairs = list(pairs)
    return [first for first, _ in pairs], [second for _, second in pairs]
