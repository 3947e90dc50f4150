"""The checks of notebook 4: the cheap gradient."""

import math

import numpy as np

import autodiff as ad

from . import check, require


@check
def check_division(value, partials, sweep):
    cost = ad.count_ops(lambda x, y: x / y, 1.0, 2.0)
    edges = cost.n_f * 2
    require(value == cost.n_f, f"the value does not take {value}. How many operations is x / y?")
    require(
        sweep == 2 * edges,
        f"the sweep does not take {sweep}. What does `+= adjoint * partial` cost, and for how "
        "many edges?",
    )
    require(
        value + partials + sweep == cost.reverse,
        f"the partials do not take {partials}. v is known already, but a minus sign is an "
        "operation too.",
    )
    return f"That is {cost.reverse} in all, against a bound of {cost.reverse_bound}."


@check
def check_costly(costly):
    require(costly(0.5, 0.75) is not None, "return the operation's result.")
    cost = ad.count_ops(costly, 0.5, 0.75)
    require(cost.n_f == 1, f"that is {cost.n_f} operations. Use one operator or one function.")
    require(
        cost.c > 2,
        f"its c is {cost.c}. Which operation has a partial that is a longer formula than itself?",
    )
    return (
        f"Its c is {cost.c}, and it takes {cost.reverse} against a bound of {cost.reverse_bound}."
    )


@check
def check_velocity(velocity):
    calls, frequencies, t = [], range(1, 6), 0.3

    def curve(t):
        calls.append(t)
        return [ad.sin(k * t) for k in frequencies]

    answer = velocity(curve, t)
    require(
        np.shape(answer) == (5,) and all(isinstance(x, int | float) for x in answer),
        f"for a curve of five outputs, return five plain numbers, and not {answer!r}.",
    )
    require(any(answer), "every slope is 0. What is the tangent of t itself?")
    require(
        np.allclose(answer, [k * math.cos(k * t) for k in frequencies]),
        f"for sin(t), sin(2t) and so on at t = {t}, you return {np.round(answer, 3)}. Which "
        "part of a dual number is the derivative, and what is dt/dt?",
    )
    require(
        len(calls) == 1,
        f"the numbers are good, but the curve ran {len(calls)} times. One run on a dual number "
        "gives every output its tangent.",
    )
    return "Reverse mode would need a sweep for each output."
