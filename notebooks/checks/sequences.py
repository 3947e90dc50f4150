"""Checks for notebook 9."""

import math

import autodiff as ad
from checks import check, require


@check
def check_through_time(through_time):
    for w, xs in (0.9, [0.3]), (0.9, [0.3, -0.2]), (-1.5, [0.1, 0.4, -0.7, 0.2, 0.5]):
        states = [ad.Value(0.5)]
        for x in xs:
            states.append((w * states[-1] + x).tanh())
        states[-1].backward()
        answer, truth = through_time(w, [h.data for h in states]), states[0].grad
        require(answer is not None, "your function returns nothing.")
        first, last = (1 - h.data**2 for h in (states[0], states[-1]))
        slips = truth * first, truth * first * w, truth * first / last
        require(
            not any(math.isclose(answer, slip, rel_tol=1e-6) for slip in slips),
            "you have a slope of tanh for h0. Which of the states did a tanh make?",
        )
        require(
            math.isclose(answer, truth, rel_tol=1e-6),
            f"for w = {w} and T = {len(xs)} you give {answer:.4g}, and the sweep disagrees. "
            "Follow the edges from the last state back to h0 in the first picture.",
        )


@check
def check_forget_bias(forget_bias):
    for steps in 40, 3, 200:
        bias = forget_bias(steps)
        require(bias is not None, "your function returns nothing.")
        require(
            not math.isclose(bias, 0.5 ** (1 / steps), rel_tol=1e-3),
            "that is the gate f itself. Which bias does the sigmoid turn into it?",
        )
        first = memory = ad.Value(1.0)
        for _ in range(steps):
            memory = ad.sigmoid(bias) * memory
        memory.backward()
        require(
            math.isclose(first.grad, 0.5, rel_tol=1e-3),
            f"your bias of {bias:.3g} leaves {first.grad:.3g} of the gradient after {steps} steps. "
            "Each step multiplies it by the gate.",
        )
