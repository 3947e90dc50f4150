"""Modules for images, which have shape (channels, height, width)."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import autodiff as ad
from nn import checks
from nn.arrays import Floats, as_list
from nn.initialisation import Activation, Init, Rng
from nn.module import Module
from nn.perceptron import Layer


class Conv2d(Module):
    """One layer of neurons, applied to every `kernel` × `kernel` patch of an image.

    As in PyTorch, the kernel is not flipped, and `padding` adds zeros on every side.

    >>> np.shape(Conv2d(1, 4, 3)(np.zeros((1, 8, 8))))
    (4, 6, 6)
    """

    is_one_box = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        activation: Activation = "relu",
        *,
        stride: int = 1,
        padding: int = 0,
        init: Init = None,
        rng: Rng = None,
    ) -> None:
        self.in_channels = checks.count("in_channels", in_channels)
        self.kernel, self.stride = checks.count("kernel", kernel), checks.count("stride", stride)
        self.padding = checks.count("padding", padding, least=0)
        self.filters = Layer(in_channels * kernel**2, out_channels, activation, init=init, rng=rng)

    def __call__(self, x: Any) -> Any:
        """The feature maps of one image."""
        patches = _patches(self, x, self.kernel, self.stride, self.padding)
        channels, height, width = patches.shape[:3]
        if channels != self.in_channels:
            raise ValueError(f"{self} takes {self.in_channels} channel(s), but got {channels}")
        outputs = [
            self.filters(patches[:, i, j].ravel()) for i in range(height) for j in range(width)
        ]
        return np.array(outputs, object).T.reshape(-1, height, width).tolist()

    @property
    def weight(self) -> Floats:
        """A copy of the kernels, of shape (out_channels, in_channels, kernel, kernel)."""
        return self.filters.weight.reshape(-1, self.in_channels, self.kernel, self.kernel)

    @property
    def bias(self) -> Floats:
        """A copy of the biases, one per output channel."""
        return self.filters.bias

    def __repr__(self) -> str:
        return f"Conv2d({self.in_channels}, {len(self.filters.neurons)}, {self.kernel})"


class MaxPool2d(Module):
    """The largest number of each `size` × `size` tile. Rows and columns left over are dropped.

    Equal largest numbers share the gradient. PyTorch gives it all to the first.
    """

    def __init__(self, size: int) -> None:
        self.size = checks.count("size", size)

    def __call__(self, x: Any) -> Any:
        """One image, pooled."""
        tiles = _patches(self, x, self.size, stride=self.size)
        return [[[ad.max(tile) for tile in row] for row in channel] for channel in tiles]

    def __repr__(self) -> str:
        return f"MaxPool2d({self.size})"


class Flatten(Module):
    """All the numbers of an example in one list, the last axis running fastest."""

    def __call__(self, x: Any) -> Any:
        """One example, flattened."""
        return np.array(as_list(x), object).ravel().tolist()

    def __repr__(self) -> str:
        return "Flatten()"


def _patches(owner: Module, x: Any, size: int, stride: int, padding: int = 0) -> Any:
    """An image's square patches, indexed by channel, row and column."""
    image = np.array(as_list(x), object)
    if image.ndim != 3:
        raise ValueError(
            f"{owner} takes an image of shape (channels, height, width), not {image.shape}: "
            "reshape the data, as in X.reshape(-1, 1, 8, 8)"
        )
    if min(image.shape[1:]) + 2 * padding < size:
        raise ValueError(f"{owner} does not fit in an image of shape {image.shape}")
    image = np.pad(image, [(0, 0), (padding, padding), (padding, padding)])
    return sliding_window_view(image, (size, size), axis=(1, 2))[:, ::stride, ::stride]
