"""The checks of notebook 1: graphs and the chain rule."""

import math

from autodiff import Value

from . import check, require


@check
def check_adjoints(s, a, b):
    leaf_a, leaf_b = Value(1.0), Value(2.0)
    total = leaf_a + leaf_b
    (total * leaf_b).backward()
    require(s == total.grad, f"the adjoint of s is not {s}. In g = s * b, what is ∂g/∂s?")
    require(a == leaf_a.grad, f"the adjoint of a is not {a}. It gets s's adjoint times ∂s/∂a.")
    require(
        b not in (total.data, total.grad),
        f"{b} is what b gets along one path. How many nodes use b?",
    )
    require(b == leaf_b.grad, f"the adjoint of b is not {b}. Add up what each edge from b brings.")
    return "A node that is used twice gets the sum of two paths."


@check
def check_slope(slope):
    x = Value(3.0)
    cube, truth = x * x * x, 3 * x.data**2
    first = slope(cube, x)
    require(isinstance(first, int | float), f"return a plain number, and not {first!r}.")
    require(
        math.isclose(first, truth),
        f"for x * x * x at 3 you return {first}. Do you read x.grad after a sweep, and before "
        "it is cleared?",
    )
    second = slope(cube, x)
    require(
        math.isclose(second, truth),
        f"the first call gives {first}, and the second {second}. What is in x.grad when the "
        "second sweep starts?",
    )
    (5 * x).backward()
    require(
        math.isclose(slope(cube, x), truth),
        "it fails after somebody else's sweep. Does it rely on x.grad being 0 at the start?",
    )


@check
def check_idle_edges(edges):
    x = Value(2.0, label="x")
    d = x - 3
    r = d.relu()
    p = r * x
    d.label, r.label, p.label = "d", "r", "p"
    p.backward()
    carried = {
        (parent.label, node.label): node.grad * partial
        for node in (p, r, d)
        for parent, partial in zip(node.parents, node.partials, strict=True)
    }
    for edge in edges:
        require(
            tuple(edge) in carried,
            f"{edge!r} is no edge. Give a list of pairs from {list(carried)}.",
        )
    listed = {tuple(edge) for edge in edges}
    for (parent, node), amount in carried.items():
        rule = f"It carries the adjoint of {node} times ∂{node}/∂{parent}: work out both."
        if (parent, node) in listed:
            require(amount == 0, f"the edge from {parent} to {node} carries something. {rule}")
        else:
            require(amount != 0, f"look again at the edge from {parent} to {node}. {rule}")
    return "Nothing reaches x, so its adjoint is 0."
