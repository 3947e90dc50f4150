"""The law, on random programs: a compiled function gives and does what the function does."""

import copy
import random

import numpy as np
import pytest

import autodiff as ad
from autodiff import Value

# A program is a few of these lines. V is some Value so far, P some plain number, and L some leaf.
# Each keeps its numbers moderate, so that rounding errors stay small.
GIVE_A_VALUE = [
    "V * P + V",
    "V + V",
    "V + V + V",
    "V * 1.0",
    "(V * V).tanh()",
    "P - V",
    "ad.sin(V) * V",
    "ad.dot([V, V, V], [P, V, L]).tanh()",
    "sum([V * P, V * V, L]).sin()",
    "ad.where(P > 0.123, V, V)",
    "ad.max([V, V + 0.37])",
    "ad.stop_gradient(V) * V",
    "ad.pick([V, V, V], i) * 2",
    "ad.pick([[V, L], [L, V], [V, V]], i)[1] - P",
    "ad.mean(ad.map(lambda a: (a * V + L).tanh(), x))",
    "ad.map(lambda a, b: a * b + P, [V, V, L], x)[1]",
    "ad.sum(ad.map(lambda a: a * ad.uniform(rng) + ad.normal(rng), [V, V]))",
    "ad.mean(ad.map(lambda r: ad.sum(ad.map(lambda a, b: ad.sin(a * b + V), r, w[:2])), X))",
    "ad.mean(ad.map(lambda a: ad.normal(rng) * ad.sum(ad.map(lambda b: "
    "b * a * ad.uniform(rng), [V, L, V])), x))",
    "ad.sum(ad.map(lambda a: ad.grad(lambda t: ad.sin(t * V) * a)(a), x))",
    "ad.grad(lambda t: ad.sum(ad.map(lambda a: ad.sin(t * a + V), x)))(P)",
    "ad.grad(lambda t: ad.sin(t * V))(V)",
    "ad.value_and_grad(lambda t: ad.sin(t) * V)(P)[0]",
    "ad.jvp(lambda t: ad.sin(t * V), (V,), (P,))[1] + L",
]
GIVE_A_PLAIN_NUMBER = [
    "V.data",
    "L.data",
    "ad.tanh(V.grad)",
    "ad.tanh(L.grad)",
    "ad.sin(P * P + scale)",
    "ad.uniform(rng)",
    "ad.normal(rng)",
    "ad.sin(count.data)",
    "ad.sin(memory.data.sum())",
    "ad.sin((leaves.grad * leaves.data).sum())",
    "ad.grad(lambda t: ad.sin(t * P))(P)",
    "ad.hessian(lambda t: ad.sin(t[0] * t[1]))([P, P])[0][1]",
    "ad.sum(ad.map(lambda a: a * V.data, x))",
]
DO_SOMETHING = [
    "V.backward()",
    "V.backward()",
    "V.backward()",
    "L.data = P",
    "L.data -= 0.1 * ad.tanh(L.grad)",
    "L.grad = 0.0",
    "L.grad += P",
    "V.grad = P",
    "leaves.grad = 0.0",
    "leaves.data -= 0.1 * np.tanh(leaves.grad)",
    "leaves.data = memory.data",
    "count.data += 1",
    "memory.data = 0.5 * memory.data + np.tanh(leaves.grad)",
    "memory.data *= 0.9",
]


def random_source(seed):
    """The text of a function `f`."""
    rng = random.Random(seed)
    leaves = ["v", *(f"w[{i}]" for i in range(5))]
    names = {"L": leaves, "V": list(leaves), "P": ["k", "x[0]", "x[2]", "0.5"]}

    def fill_in(line):
        # The youngest names are the likeliest, so that the graph grows deep.
        pools = {kind: pool + pool[-3:] * 3 for kind, pool in names.items()}
        return "".join(rng.choice(pools[c]) if c in pools else c for c in line)

    lines = []
    for number in range(rng.randint(2, 14)):
        kind = rng.choices(["V", "P", "L", None], [8, 3, 1, 6])[0]
        if kind is None:
            lines.append(fill_in(rng.choice(DO_SOMETHING)))
            continue
        name = f"{kind.lower()}{number}"
        if kind == "L":
            lines.append(f"{name} = Value({fill_in(rng.choice(['P', '0.25']))})")
            names["V"].append(name)
        else:
            choices = GIVE_A_VALUE if kind == "V" else GIVE_A_PLAIN_NUMBER
            lines.append(f"{name} = {fill_in(rng.choice(choices))}")
        names[kind].append(name)
    result = fill_in(rng.choice(["[V]", "[P]", "[V, V, V, P]", "[V, L, P, count.data]", "[]"]))
    return "\n    ".join(["def f(x, X, k, i, v):", *lines, f"return {result}"])


def history_of(source, seed, wrap):
    """All that can be seen after each of some calls of `wrap(f)`, with meddling in between."""
    chance, rng = np.random.default_rng(seed), np.random.default_rng(0)
    w = [Value(x) for x in chance.normal(size=5)]
    count, memory = ad.Buffer(0), ad.Buffer(chance.normal(size=3))
    outside = {"ad": ad, "np": np, "Value": Value, "w": w, "rng": rng, "scale": 1.0}
    outside.update(count=count, memory=memory, leaves=ad.Leaves(w[1:4]))
    exec(source, outside)
    f, seen = wrap(outside["f"]), []
    for call in range(5):
        v = Value(chance.normal())
        x, X = chance.normal(size=3).tolist(), chance.normal(size=(3, 2))
        results = f(x, X, float(chance.normal()), call % 3, v)
        values = [result for result in results if isinstance(result, Value)]
        seen.append([kind_of(result, [v, *w, *results]) for result in results])
        seen.append([x.data if isinstance(x, Value) else x for x in results])
        seen.append([value.grad for value in values])
        if call == 0:
            seen.append([value.forward({v: 1.0, w[1]: 0.5}).tangent for value in values])
        if call == 1:
            w[call].data, outside["scale"] = 0.3, 2.0
        if values and call != 2:
            ad.dot(values, chance.normal(size=len(values)).tolist()).backward()
        if call != 3:  # Looking takes the leaves out of the compiler's arrays, so once we do not.
            seen.append([number for x in (v, *w, *values) for number in (x.data, x.grad)])
        seen.append([count.data, *memory.data, copy.deepcopy(rng).random()])
    return seen


def kind_of(result, others):
    """A number's type, or for a Value whether it is a leaf and which of the others it is."""
    if isinstance(result, Value):
        return f"{result.op is None} {[result is other for other in others]}"
    return "float" if isinstance(result, float) else type(result).__name__


def check(seed, compile):
    source = random_source(seed)
    expected = history_of(source, seed, lambda f: f)
    for seen, wanted in zip(history_of(source, seed, compile), expected, strict=True):
        assert seen == close_to(wanted), source


def close_to(things):
    return [x if isinstance(x, str) else pytest.approx(x, rel=1e-7, abs=1e-9) for x in things]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_gives_and_does_the_same_compiled(compile, no_fallback, seed):
    check(seed, compile)
