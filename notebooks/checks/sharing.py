"""The checks of notebook 8, on convolution and attention."""

import itertools

import numpy as np

import autodiff as ad
import nn
from checks import check, require


@check
def check_counts(convolution, dense):
    """The parameters of Conv2d(1, 8, 3), and of a dense layer in its place."""
    conv = nn.Conv2d(1, 8, 3, rng=0)
    image = np.zeros((1, 8, 8))
    outputs = nn.predict(conv, [image], compile=False).size
    require(convolution != conv.filters.weight.size, "each filter has a bias too.")
    require(
        convolution == len(conv.parameters()),
        f"the convolution does not have {convolution}. Count one filter's, and then the filters.",
    )
    require(dense != outputs * image.size, "each unit of the dense layer has a bias too.")
    require(
        dense == outputs * (image.size + 1),
        "the convolution is right, but not the dense layer. It needs a unit for each filter at "
        "each place where a 3×3 window fits, and each unit sees every pixel.",
    )
    return f"Sharing needs {dense // convolution} times fewer."


@check
def check_slopes(slopes):
    """The Jacobian of a layer's first output in all the tokens."""
    tokens, h = np.random.default_rng(1).normal(size=(5, 4)), 1e-6
    nudges = h * np.eye(tokens.size).reshape(-1, *tokens.shape)
    for causal in False, True:
        layer = nn.SelfAttention(4, causal=causal, rng=0)
        # The slopes depend on the layer's weights, so they come as Values.
        answer = np.array(slopes(layer, tokens))
        numbers = [s.data if isinstance(s, ad.Value) else s for s in answer.flat]
        found = np.reshape(numbers, answer.shape)
        require(
            found.shape == (4, 5, 4),
            f"its shape is {found.shape}, but the first output has 4 numbers and the tokens "
            "5×4. Differentiate that output alone, in all the tokens.",
        )
        up, down = (nn.predict(layer, tokens + n, compile=False)[:, 0] for n in (nudges, -nudges))
        require(
            np.allclose(found, ((up - down) / (2 * h)).T.reshape(found.shape), atol=1e-5),
            "nudging the tokens gives other slopes. Is it the output at index 0 that you took?",
        )
    sizes = abs(found).sum(axis=(0, 2)).round(2)
    return f"With the mask, the sizes of the slopes add up, token by token, to {sizes.tolist()}."


@check
def check_positions(with_positions):
    """Tokens that are marked so that attention can tell their order."""
    tokens = np.random.default_rng(1).normal(size=(5, 4))
    marked = np.array(with_positions(tokens.copy()))
    require(marked.shape == tokens.shape, "return an array of the same shape as the tokens.")
    require(
        np.allclose(marked, with_positions(tokens.copy())),
        "the same tokens give another result each time. A place must always get the same mark.",
    )
    require(
        not np.allclose(marked, with_positions(tokens + np.eye(5, 4))),
        "other tokens give the same result. Keep what the tokens say, and add to it.",
    )
    layer = nn.SelfAttention(4, rng=0)
    for i, j in itertools.combinations(range(5), 2):
        swap = list(range(5))
        swap[i], swap[j] = j, i
        plain, swapped = nn.predict(layer, [marked, with_positions(tokens[swap])], compile=False)
        require(
            not np.allclose(swapped, plain[swap]),
            f"swapping tokens {i} and {j} still only swaps their outputs. "
            "What tells those two places apart?",
        )
    return "Any two tokens that change places now change the outputs."
