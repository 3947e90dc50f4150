"""The checks of notebook 6, on vanishing and exploding gradients."""

import math

import numpy as np

import autodiff as ad
from checks import check, require


@check
def check_shrinking(slope, factor):
    """The sigmoid's slope at 5, and the most that ten such layers leave of δ."""
    truth = ad.grad(ad.sigmoid)(5.0)
    require(
        not math.isclose(slope, ad.sigmoid(5.0), rel_tol=0.02),
        "that is the sigmoid's value at 5. δ is multiplied by its derivative.",
    )
    require(
        math.isclose(slope, truth, rel_tol=0.02),
        f"the slope is not {slope:.3g}. Differentiate ad.sigmoid at 5, and keep two digits.",
    )
    require(
        math.isclose(factor, truth**10, rel_tol=0.25),
        "the slope is right, but not the factor. See how the first formula joins the layers.",
    )
    return "Next to nothing reaches the first layer."


@check
def check_variance(variance):
    """The variance of the weights that keeps q level through leaky ReLUs."""
    for d, a in (32, 0.0), (100, 0.0), (32, 1.0), (50, 0.5), (8, 0.2):
        # z is as often negative as positive, so 1 and -1 stand for all its values.
        kept = np.mean([max(z, a * z) ** 2 for z in (1, -1)])
        growth = d * variance(d, a) * kept
        hint = "What becomes of z² where z < 0?" if a else "With a = 0, this is He's case."
        require(
            math.isclose(growth, 1, rel_tol=1e-6),
            f"with d = {d} and a = {a}, each layer multiplies q by {growth:.3g}, not 1. {hint}",
        )
    return "It is He's choice at a = 0, and Xavier's at a = 1."


@check
def check_clip(clip):
    """Clipping caps a gradient's length and keeps its direction."""
    for numbers, limit in ([3.0, -4.0], 1.0), ([1.0, 8.0, 4.0], 2.0), ([0.3, 0.4], 1.0), ([0.0], 1):
        gradient, call = np.array(numbers), f"clip({numbers}, {limit})"
        with np.errstate(all="ignore"):
            clipped = clip(gradient.copy(), limit)
        require(np.shape(clipped) == gradient.shape, f"{call} must return a vector of that shape.")
        length, new_length = np.linalg.norm(gradient), np.linalg.norm(clipped)
        if length <= limit:
            require(
                np.allclose(clipped, gradient),
                f"{call} gave {clipped}. A gradient within the limit must stay as it is.",
            )
            continue
        require(
            np.isclose(gradient @ clipped, length * new_length),
            f"{call} gave {clipped}, which points another way. Treat the entries all alike.",
        )
        require(np.isclose(new_length, limit), f"{call} has length {new_length:.3g}, not {limit}.")
    return "The step is shorter, and still goes straight downhill."
