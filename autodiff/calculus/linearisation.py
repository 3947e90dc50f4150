"""One call of a function, recorded on fresh inputs: what every transform is built on.

Derivatives nest without tags. In `grad(lambda x: x * grad(lambda y: x + y)(1.0))`, the inner
call makes a fresh node for y, and sees that its result depends on x, a node older than the call.
It then runs the catalogue's rules on Values in place of floats, so the derivative it returns is
itself a graph, which the outer call sweeps like any other.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autodiff.arrays.advice import advise
from autodiff.calculus.tidy import Tidy
from autodiff.core import sweeps
from autodiff.core.backstage import faults
from autodiff.core.backstage.coercion import Number, number_in
from autodiff.core.backstage.copying import inside_a_transform
from autodiff.core.backstage.identity import IdentityList
from autodiff.core.backstage.node import next_index, operands_of
from autodiff.core.backstage.shortcuts import ancestors, reverse_sweep
from autodiff.core.sweeps import STILL, forward_sweep, seed
from autodiff.core.value import Value
from autodiff.functions.structure import Structure, flatten
from autodiff.functions.tracer import current_tracer


class Linearisation:
    """The graph of `f(*args)`, ready to be swept in either direction, any number of times."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any]) -> None:
        start = next_index()
        numbers, self.input_structure = flatten(tuple(args), for_a_call=True)
        arguments = [+x if isinstance(x, Value) else Value(x) for x in numbers]
        self.results, self.output_structure = results_of(f, self.input_structure.rebuild(arguments))
        graph = ancestors(arguments + self.results, since=start)
        for result in self.results:
            faults.check_result(result)

        # What the sweeps run over: the graph itself, or its twin whose partials are Values.
        self.inputs, self.outputs, self.nodes = arguments, self.results, graph
        self.nested = bool(graph) and graph[0].index < start  # The oldest comes first.
        if self.nested:
            twins = rederive(graph, arguments, _partials_as_values)
            if IdentityList in map(type, args) and twins.keys().isdisjoint(self.results):
                _require_unused(numbers, self.results)
            self.inputs = [twins[node] for node in arguments]
            self.outputs = [twins.setdefault(node, Value.from_parts(0.0)) for node in self.results]
            self.nodes = list(twins.values())

    def value(self) -> Any:
        """What `f` returned."""
        results = self.results if self.nested else [node.primal for node in self.results]
        return self.output_structure.rebuild(results)

    def pull_back(self, cotangents: Iterable[tuple[Value, Any]]) -> list[Any]:
        """The inputs' adjoints, from a reverse sweep seeded with (output, adjoint) pairs."""
        seeds = list(cotangents)
        # An output with no seed is left out, so that its missing slopes do no harm.
        whole = len(seeds) == len(self.outputs)
        nodes = self.nodes if whole else ancestors(output for output, _ in seeds)
        adjoints: dict[Value, Any] = dict.fromkeys(nodes, 0.0)
        for output, cotangent in seeds:
            adjoints[output] = (Tidy(adjoints[output]) + Tidy(cotangent)).number
        if self.nested:
            tidy = {node: Tidy(adjoint) for node, adjoint in adjoints.items()}
            sweeps.reverse_sweep(nodes, tidy)
            adjoints = {node: adjoint.number for node, adjoint in tidy.items()}
        else:
            reverse_sweep(nodes, adjoints)
        gradient = [adjoints.get(node, 0.0) for node in self.inputs]
        if not all(map(faults.is_finite, gradient)):
            raise faults.in_reverse_sweep(nodes, adjoints)
        return self._of_one_kind(gradient)

    def push_forward(self, direction: Iterable[tuple[Value, Any]]) -> list[Any]:
        """The outputs' tangents, from a forward sweep seeded with (input, tangent) pairs."""
        tangents = {node: seed(tangent) for node, tangent in direction}
        forward_sweep(self.nodes, tangents)
        derivatives = [0.0 if tangents[x] is STILL else tangents[x] for x in self.outputs]
        if not all(map(faults.is_finite, derivatives)):
            raise faults.in_forward_sweep(self.nodes, tangents)
        return self._of_one_kind(derivatives)

    def _of_one_kind(self, numbers: list[Any]) -> list[Any]:
        if self.nested or any(isinstance(number, Number) for number in numbers):
            return list(map(as_node, numbers))
        return numbers


def linearise(f: Callable[..., Any], args: Sequence[Any]) -> Linearisation:
    """The Linearisation of `f(*args)`; or, inside a function being compiled, the compiler's own."""
    tracer = current_tracer()
    result: Linearisation = Linearisation(f, args) if tracer is None else tracer.linearise(f, args)
    return result


def results_of(f: Callable[..., Any], args: Sequence[Any]) -> tuple[list[Value], Any]:
    """Call `f`. Return every number in its result as a node, and their structure."""
    token = inside_a_transform.set(True)
    try:
        result = f(*args)
    except Exception as error:
        advise(error)
        raise
    finally:
        inside_a_transform.reset(token)
    try:
        numbers, structure = flatten(result)
    except TypeError as error:
        raise TypeError(f"the function must return numbers: {error}") from None
    return list(map(as_node, numbers)), structure


def leaves_for(args: Sequence[Any]) -> tuple[list[Value], Structure]:
    """A leaf for every number in the arguments. One that is a leaf already stands for itself."""
    numbers, structure = flatten(tuple(args), for_a_call=True)
    leaves = [x if isinstance(x, Value) and not x.op else Value(number_in(x)) for x in numbers]
    return leaves, structure


def as_node(number: Any) -> Value:
    """A Value as it is, and a plain number as a new leaf."""
    if isinstance(number, Value):
        return number
    return Value.from_parts(number) if type(number) is float else Value(number)


def rederive(
    nodes: Iterable[Value],
    inputs: Iterable[Value],
    partials_of: Callable[[Value, list[int]], list[Any]],
) -> dict[Value, Value]:
    """A twin for each node that depends on the inputs: the same edges, with other partials.

    `partials_of(node, positions)` gives the partials in those operands, as any kind of number.
    """
    twins = {node: Value.from_parts(node.primal) for node in inputs}
    for node in nodes:
        if node.op is not None and node not in twins:
            operands = operands_of(node)
            positions = [i for i in node.op.flows_to(operands, Value) if operands[i] in twins]
            if positions:
                parents = [twins[operands[i]] for i in positions]
                partials = partials_of(node, positions)
                twins[node] = Value.from_parts(node.primal, node.op, operands, parents, partials)
                twins[node].label = node.label
    return twins


def _require_unused(parameters: list[Any], results: list[Value]) -> None:
    """Refuse a function that ignores the parameters that it gets, but reads them from the model."""
    given = ancestors(x for x in parameters if isinstance(x, Value))
    if not set(given).isdisjoint(ancestors(results)):
        raise TypeError(
            "the function does not use the list of parameters that it is given, so this "
            "derivative would be 0: call loss.backward(), and read each parameter's .grad"
        )


def _partials_as_values(node: Value, positions: list[int]) -> list[Any]:
    assert node.op is not None
    partials = node.op.partials(operands_of(node), node, positions)
    # A leaf may be given new data before a pullback runs. `+leaf` keeps what it holds now.
    return [+x if isinstance(x, Value) and x.op is None else x for x in partials]
