"""Checks for notebook 10."""

import numpy as np

import autodiff as ad
import nn
from checks import Wrong, check, require


@check
def check_temperature(with_temperature):
    for scores in np.array([0.0, 1.0, 2.5]), np.array([1.0, -1.0, 0.3, 0.0]):
        given = [float(p) for p in nn.softmax(scores)]
        for T in 1.0, 0.5, 3.0:
            answer = with_temperature(list(given), T)
            require(np.shape(answer) == scores.shape, "return one probability for each one given.")
            total = sum(answer)
            require(
                np.isclose(total, 1),
                f"at T = {T} your probabilities add up to {total:.3g}. How does a softmax end?",
            )
            require(
                np.allclose(answer, nn.softmax(scores / T)),
                f"at T = {T} you turn {np.round(given, 3)} into {np.round(answer, 3)}. "
                "T divides the scores. What does that do to the exp of a score?",
            )


@check
def check_padded_mean(padded_mean):
    numbers = [1.0, 2.5, 4.0, 8.0]
    compiled = ad.compile(padded_mean)
    for targets in [3, 1, 2, 5], [3, 2, -1, -1], [4, 1, 0, -1]:
        counts = np.array(targets) != -1
        losses = [ad.Value(number) for number in numbers]
        try:
            mean = compiled(losses, targets)
        except ad.TraceError as refusal:
            padded_mean(losses, targets)  # A fault that is not about compiling speaks for itself.
            raise Wrong(f"it runs, but the compiler refuses it: {refusal}") from None
        require(isinstance(mean, ad.Value), "return a Value, made from the losses themselves.")
        require(
            np.isclose(mean.data, np.mean(numbers, where=counts)),
            f"for losses {numbers} and targets {targets} you give {mean.data:.3g}. "
            "Which losses do you add up, and what do you divide by?",
        )
        mean.backward()
        require(
            np.allclose([loss.grad for loss in losses], counts / counts.sum()),
            "the mean is right, but not its gradient. Does `.data` cut a loss out of the graph?",
        )
