"""The checks of notebook 3: dual numbers and higher derivatives."""

import math

import numpy as np

import autodiff as ad

from . import Wrong, check, require


@check
def check_times(times):
    for p, q in ((2, 3), (5, 7)), ((-1.5, 0.5), (4, -2)):
        answer, truth = times(p, q), ad.Dual(*p) * ad.Dual(*q)
        said = f"times({p}, {q}) gives {answer}."
        require(np.shape(answer) == (2,), f"{said} Return a pair: the value and the tangent.")
        require(
            math.isclose(answer[0], p[0] * q[0]),
            f"{said} The value is wrong: which term has no ε? Remember that ε² is 0.",
        )
        require(
            math.isclose(answer[1], truth.tangent),
            f"{said} The tangent is wrong: of the four terms, which have exactly one ε?",
        )
    return "That is the product rule."


@check
def check_forward_sweep(forward_sweep):
    x, y = ad.Value(2.0), ad.Value(5.0)
    for text, root, hint in [
        ("sin(x)", ad.sin(x), "Multiply the parent's tangent by the local partial."),
        ("x * y", x * y, "A node with two parents gets the sum of two terms."),
        ("sin(x * y) * x", ad.sin(x * y) * x, "Take the nodes first to last."),
    ]:
        seeds = {leaf: tangent for leaf, tangent in [(x, 3.0), (y, -2.0)] if leaf in root.nodes()}
        answer = forward_sweep(root, dict(seeds))
        require(isinstance(answer, int | float), f"return the root's tangent, and not {answer!r}.")
        require(answer != 0, f"for {text} you return 0. Do the inputs keep their seeds?")
        require(
            math.isclose(answer, root.forward(seeds).tangent),
            f"for {text} at x = 2, y = 5, with the tangents 3 and -2, you return {answer:.4g}. "
            + hint,
        )


@check
def check_hessian_times(hessian_times):
    calls = []

    def f(x):
        calls.append(x)
        return x[0] ** 2 * x[1] + ad.sin(x[1] * x[2])

    x, v = [1.0, 2.0, 0.5], [3.0, -1.0, 2.0]
    answer = hessian_times(f, list(x), list(v))
    runs = len(calls)
    require(
        np.shape(answer) == (3,),
        f"for three inputs H v is three numbers, but you return {answer!r}. ad.jvp gives a "
        "pair; and which function's derivative is H?",
    )
    require(
        not np.allclose(answer, ad.grad(f)(x)),
        "that is the gradient itself. Which half of ad.jvp's pair is the derivative?",
    )
    require(
        np.allclose(answer, np.dot(ad.hessian(f)(x), v)),
        f"at {x}, along {v}, you return {answer}. H v is how the gradient changes along v.",
    )
    require(
        {"hessian", "jacobian"}.isdisjoint(hessian_times.__code__.co_names),
        "the numbers are good, but you form the Hessian, which takes a sweep for each input. "
        "H v is the derivative of the gradient along v alone.",
    )
    require(runs == 1, f"the numbers are good, but f ran {runs} times. Once is enough.")


@check
def check_softplus_slope(slope):
    def softplus(x):
        return math.log(1 + math.exp(x))

    h = 1e-4
    for x in 0.5, -2.0, 3.0:
        answer, central = slope(x, softplus(x)), (softplus(x + h) - softplus(x - h)) / (2 * h)
        require(answer is not None, "return the slope.")
        require(
            math.isclose(answer, central, rel_tol=1e-6),
            f"at x = {x} your slope is {answer:.4g}, but nudging x gives {central:.4g}. The "
            "chain rule has a factor for the log, and one for what is inside it.",
        )
    twice = ad.grad(ad.grad(ad.primitive("softplus", softplus, slope)))
    complaint = "the slope is good, but has no derivative itself. Use ad's functions, not math's."
    try:
        second = twice(1.0)
    except TypeError as error:
        raise Wrong(complaint) from error
    central = (softplus(1 + h) - 2 * softplus(1) + softplus(1 - h)) / h**2
    require(math.isclose(second, central, rel_tol=1e-4), complaint)
    return "Its second derivative works too."
