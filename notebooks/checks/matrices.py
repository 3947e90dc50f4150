"""The checks of notebook 7, on the compiler."""

import numpy as np

import autodiff as ad
from checks import Wrong, check, require


def _compiled(function, example):
    """The function compiled, or the compiler's refusal as a complaint."""
    try:
        return ad.compile(function, example)
    except ad.TraceError as refusal:
        raise Wrong(f"the compiler refuses it: {refusal}") from None


@check
def check_huber(huber):
    """Huber's loss, in a form that compiles."""
    fast = _compiled(huber, 0.5)
    for x in 0.5, -0.8, 3.0, -1.5:
        slope = np.clip(x, -1, 1)
        value, found_slope = fast.value_and_grad(x)
        require(
            np.allclose([value, found_slope], [slope * (x - slope / 2), slope]),
            f"at x = {x} yours is {value:.3g}, with slope {found_slope:.3g}. "
            "Which piece should apply there, and which does your test choose?",
        )
    return "One trace serves both pieces."


@check
def check_step(step):
    """The body of a scan that gives a moving average."""
    result = step(1.0, 2.0)
    require(
        isinstance(result, tuple | list) and len(result) == 2,
        "a step returns two things: the state for the next step, and this step's output.",
    )
    xs = np.array([10.0, 20.0, -5.0, 3.0])
    averages = _compiled(lambda xs: ad.scan(step, 0.0, xs)[1], xs)(xs)
    truth = np.convolve(xs, 0.1 * 0.9 ** np.arange(len(xs)))
    for t, average in enumerate(averages):
        hint = "What do you hand on as the state?" if t else "Do you give out the new average?"
        require(
            np.isclose(average, truth[t]),
            f"on {xs.tolist()}, output {t + 1} is {average:.3g}, not {truth[t]:.3g}. {hint}",
        )
    return "The step is traced once, however long the data."


@check
def check_layer(layer):
    """A layer on plain lists, in which the compiler finds the matrix product."""
    rng = np.random.default_rng(0)
    numbers, x = rng.normal(size=(8, 8)), rng.normal(size=8)
    W = [[ad.Value(w) for w in row] for row in numbers]
    z = layer(numbers.tolist(), x.tolist())
    require(np.shape(z) == (8,), "return a list with one number for each row of W.")
    require(
        not np.allclose(z, numbers.T @ x),
        "that is Wᵀx, the backward pass's product. Going forward, each row of W meets x.",
    )
    require(np.allclose(z, numbers @ x), "output i must add up W[i][j] * x[j] over every j.")
    source = _compiled(lambda x: layer(W, list(x)), x).source
    products = [line.split("# ")[-1] for line in source.splitlines() if " @ " in line]
    require(products, "the numbers agree, but there is no matrix product. Use plain sums.")
    return f"The compiler wrote: {products[0]}"
