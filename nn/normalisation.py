"""Modules that bring their inputs to mean 0 and variance 1, and then scale and shift them."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import autodiff as ad
from autodiff import Value
from nn import checks
from nn.arrays import Floats, as_list, as_vector, data_of, is_nested
from nn.module import Module


class _Normalisation(Module):
    def __init__(self, dim: int, eps: float = 1e-5) -> None:
        self.gain = [Value(1.0) for _ in range(checks.count("dim", dim))]
        self.bias = [Value(0.0) for _ in range(dim)]
        self.eps = checks.amount("eps", eps)

    def _standardise(self, xs: Sequence[Any]) -> tuple[list[Any], Any, Any]:
        """The numbers at mean 0 and variance 1, then the mean and the variance that they had."""
        mean = ad.mean(xs)
        deviations = [x - mean for x in xs]
        variance = ad.dot(deviations, deviations) / len(xs)
        scale = 1 / ad.sqrt(variance + self.eps)
        return [deviation * scale for deviation in deviations], mean, variance

    def _scale_and_shift(self, xs: Iterable[Any]) -> list[Any]:
        return [x * gain + bias for x, gain, bias in zip(xs, self.gain, self.bias, strict=True)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.gain)})"


class LayerNorm(_Normalisation):
    """Normalises each vector of `dim` numbers by its own mean and variance."""

    def __call__(self, x: Any) -> list[Any]:
        """One vector, or each of a list of vectors, normalised."""
        x = as_list(x)
        if is_nested(x):
            return [self(row) for row in x]
        standardised, _, _ = self._standardise(as_vector(x, len(self.gain), self))
        return self._scale_and_shift(standardised)


class BatchNorm(_Normalisation):
    """Normalises each of `dim` features across a batch, and keeps running statistics for later."""

    def __init__(self, dim: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__(dim, eps)
        self.momentum = checks.amount("momentum", momentum)
        # They are leaves so that compiled code reads them anew; in a namespace, no parameters.
        self._running = SimpleNamespace(
            mean=[Value(0.0) for _ in range(dim)], var=[Value(1.0) for _ in range(dim)]
        )

    def __call__(self, x: Any) -> list[Any]:
        """One example, normalised by the running statistics."""
        features = zip(
            as_vector(x, len(self.gain), self), self._running.mean, self._running.var, strict=True
        )
        return self._scale_and_shift(
            (x - ad.stop_gradient(mean)) / ad.sqrt(ad.stop_gradient(var) + self.eps)
            for x, mean, var in features
        )

    def batch(self, rows: Iterable[Any]) -> list[Any]:
        """A batch, normalised by its own statistics, which the running ones then move towards."""
        vectors = [as_vector(x, len(self.gain), self) for x in rows]
        size = len(vectors)
        if size < 2:  # One example has no variance.
            return super().batch(vectors)
        features = []
        for i, feature in enumerate(zip(*vectors, strict=True)):
            standardised, mean, variance = self._standardise(feature)
            features.append(standardised)
            self._track(self._running.mean[i], mean)
            self._track(self._running.var[i], variance * (size / (size - 1)))  # Unbiased
        return [self._scale_and_shift(row) for row in zip(*features, strict=True)]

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
