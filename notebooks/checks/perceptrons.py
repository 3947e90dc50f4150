"""The checks of notebook 5: perceptrons."""

import numpy as np

import autodiff as ad
import nn

from . import check, require


@check
def check_twin(twin):
    rng = np.random.default_rng(0)
    shapes = [(2, 3), (2,), (1, 2), (1,)]
    W1, b1, W2, b2 = arrays = [rng.standard_normal(shape) for shape in shapes]
    answer = twin(*(array.copy() for array in arrays))
    require(
        isinstance(answer, tuple | list) and [np.shape(array) for array in answer] == shapes,
        "return W1, b1, W2 and b2, each in the shape that it came in.",
    )
    require(
        np.allclose(answer[0], W1[::-1]),
        "in W1 the units have not changed places. Is a hidden unit a row of it, or a column?",
    )
    require(np.allclose(answer[1], b1[::-1]), "each unit has the other's bias. Look at b1.")
    X = rng.standard_normal((20, 3))
    before = nn.predict(nn.MLP.from_arrays([W1, W2], [b1, b2]), X)
    after = nn.predict(nn.MLP.from_arrays(answer[::2], answer[1::2]), X)
    require(
        np.allclose(before, after),
        "the units are swapped, but the function has changed. Which weights read their outputs?",
    )
    return "So a minimum has a twin with the same loss."


@check
def check_last_delta(last_delta):
    for z, y in ([2.0, -1.0, 0.5], 2), ([0.3, 1.2], 0):
        answer, truth = last_delta(np.array(z), y), ad.grad(nn.cross_entropy)(z, y)
        said = f"for z = {z} and y = {y} you return {answer}."
        require(np.shape(answer) == np.shape(z), f"{said} Each score has an adjoint.")
        require(
            not np.allclose(np.negative(answer), truth),
            f"{said} Look at the sign: does the loss rise or fall with the right class's score?",
        )
        require(
            np.allclose(np.delete(answer, y), np.delete(truth, y)),
            f"{said} Look at the other classes: their scores are only in the log of the sum.",
        )
        require(
            np.allclose(answer, truth),
            f"{said} Look at the right class: its score is in the loss twice.",
        )
    return "The probabilities, less 1 at the right class."


@check
def check_step(step):
    model, reference = (nn.MLP(2, [3, 1], "tanh", rng=0) for _ in range(2))
    x, y = [1.0, 2.0], 3.0
    for lr, hint in [
        (0.01, "the step is the wrong size. Move each parameter by lr times its gradient."),
        (0.02, "the first step is good, and the second is not. Is the old gradient still there?"),
    ]:
        before = _numbers(model)
        step(model, x, y, lr)
        moved = _numbers(model) - before

        optimizer = nn.SGD(reference.parameters(), lr=lr)
        reference.zero_grad()
        nn.squared_error(reference(x), y).backward()
        optimizer.step()
        truth = _numbers(reference) - before

        require(moved.any(), "no parameter has moved. Sweep, and then set each one's .data.")
        require(not np.allclose(moved, -truth), "you go uphill. Which way does a gradient point?")
        require(np.allclose(moved, truth), hint)


def _numbers(model):
    return np.array([p.data for p in model.parameters()])
