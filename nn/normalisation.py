"""Modules that bring their inputs to mean 0 and variance 1, and then scale and shift them."""

from types import SimpleNamespace
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks, modes
from nn.arrays import Floats, as_list, as_vector, data_of, is_nested
from nn.initialisation import check_parameter_count
from nn.module import Module


class _Normalisation(Module):
    def __init__(self, dim: int, eps: float = 1e-5) -> None:
        check_parameter_count(2 * checks.count("dim", dim))
        self.gain = [Value(1.0) for _ in range(dim)]
        self.bias = [Value(0.0) for _ in range(dim)]
        self.eps = checks.amount("eps", eps)

    def _symbols(self) -> dict[str, Any]:
        return {"γ": self.gain, "β": self.bias}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.gain)})"


class LayerNorm(_Normalisation):
    """Normalises each vector of `dim` numbers by its own mean and variance."""

    def __call__(self, x: Any) -> list[Any]:
        """One vector, or each of a list of vectors, normalised."""
        x = as_list(x)
        if is_nested(x):
            return list(ad.map(self, x))
        x = as_vector(x, len(self.gain), self)
        mean = ad.mean(x)
        deviations = [number - mean for number in x]
        scale = 1 / ad.sqrt(ad.dot(deviations, deviations) / len(x) + self.eps)
        features = zip(deviations, self.gain, self.bias, strict=True)
        return [deviation * scale * gain + bias for deviation, gain, bias in features]


class BatchNorm(_Normalisation, modes.UsesBatchStatistics):
    """Normalises each of `dim` features across a batch, and keeps running statistics for later.

    It uses the batch's statistics in training mode, inside `batch` or `fit`, wherever it sits in
    the model. On one example, or after `eval()`, it uses the running ones, and leaves them alone.
    An image's features are its channels: their statistics go over the positions too.

    >>> [round(y.data, 3) for (y,) in BatchNorm(1).batch([[10], [30]])]
    [-1.0, 1.0]
    """

    def __init__(self, dim: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__(dim, eps)
        self.momentum = checks.amount("momentum", momentum)
        # They are leaves so that compiled code reads them anew; in a namespace, no parameters.
        self._running = SimpleNamespace(
            mean=[Value(0.0) for _ in range(dim)], var=[Value(1.0) for _ in range(dim)]
        )

    def __call__(self, x: Any) -> list[Any]:
        """One example, normalised. Inside `batch`, its numbers each hold the whole batch."""
        example = self._as_array(x)
        features = example.reshape(len(example), -1).tolist()  # A number for each position
        sizes = [number.size for number in example.flat if isinstance(number, ad.Batch)]
        if self.training and not sizes:
            modes.report_missed_batch(self)
        if self.training and sizes and sizes[0] * len(features[0]) > 1:  # One has no variance.
            features = [self._by_batch(i, xs, sizes[0]) for i, xs in enumerate(features)]
        else:
            features = [self._by_running(i, xs) for i, xs in enumerate(features)]
        parts = zip(features, self.gain, self.bias, strict=True)
        outputs = [number * gain + bias for xs, gain, bias in parts for number in xs]
        return as_list(np.array(outputs, object).reshape(example.shape))

    def _as_array(self, x: Any) -> Any:
        """An example, which must be a vector or an image, with a feature for each gain."""
        x, dim = as_list(x), len(self.gain)
        example = np.array(x if is_nested(x) else as_vector(x, dim, self), object)
        if example.ndim != (3 if is_nested(x) else 1) or len(example) != dim or not example.size:
            raise ValueError(
                f"{self} takes a flat vector of {dim} numbers or an image of shape "
                f"({dim}, height, width), not the shape {example.shape}"
            )
        return example

    def _by_batch(self, i: int, xs: list[Any], size: int) -> list[Any]:
        """Feature i, standardised by the batch's statistics, which the running ones approach."""
        batches = [x if isinstance(x, ad.Batch) else ad.Batch([x] * size) for x in xs]
        mean = _mean_of_all(batches)
        deviations = [batch - mean for batch in batches]
        variance = _mean_of_all([deviation * deviation for deviation in deviations])
        count = size * len(xs)
        self._track(self._running.mean[i], mean)
        self._track(self._running.var[i], variance * (count / (count - 1)))  # Unbiased
        scale = 1 / ad.sqrt(variance + self.eps)
        return [deviation * scale for deviation in deviations]

    def _by_running(self, i: int, xs: list[Any]) -> list[Any]:
        """Feature i, standardised by the running statistics."""
        mean = ad.stop_gradient(self._running.mean[i])
        spread = ad.sqrt(ad.stop_gradient(self._running.var[i]) + self.eps)
        return [(x - mean) / spread for x in xs]

    @property
    def running_mean(self) -> Floats:
        """A copy of each feature's running mean."""
        return data_of(self._running.mean)

    @property
    def running_var(self) -> Floats:
        """A copy of each feature's running variance."""
        return data_of(self._running.var)

    def _track(self, running: Value, observed: Any) -> None:
        ad.assign(running, (1 - self.momentum) * running + self.momentum * observed)

    def _state(self) -> dict[str, Any]:
        return {**vars(self), "running_mean": self._running.mean, "running_var": self._running.var}


def _mean_of_all(batches: list[ad.Batch]) -> Any:
    """The mean over the positions and the rows."""
    return (ad.mean(batches) if len(batches) > 1 else batches[0]).mean()
