"""Metrics: functions like a loss, which are measured but not trained on."""

import functools
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import autodiff as ad
from nn.arrays import copy_of

Metric = Callable[[Any, Any], Any]
Metrics = Mapping[str, Metric]


def named(metrics: Metric | Iterable[Metric] | Metrics) -> dict[str, Metric]:
    """The metrics by name: a dict's keys, or else the functions' own names, made distinct.

    >>> list(named([max, functools.partial(max, 0), lambda z, y: z - y]))
    ['max', 'max_2', 'metric']
    """
    if isinstance(metrics, Mapping):
        pairs = [(str(name), metric) for name, metric in metrics.items()]
    else:
        listed = metrics if isinstance(metrics, Iterable) else [metrics]
        pairs = [(_name_of(metric), metric) for metric in listed]
    by_name: dict[str, Metric] = {}
    for stem, metric in pairs:
        if not callable(metric):
            raise TypeError(f"metrics must be functions, such as [nn.accuracy], not {metrics!r}")
        name, count = stem, 1
        while name in by_name:
            count += 1
            name = f"{stem}_{count}"
        by_name[name] = metric
    return by_name


def measure(metrics: Metrics, output: Any, target: Any) -> list[Any]:
    """Each metric on one example. A test that is true counts as 1."""
    results = []
    for name, metric in metrics.items():
        result = metric(copy_of(output), copy_of(target))
        if not isinstance(result, (ad.Value, numbers.Real, np.bool_)):
            raise TypeError(f"the metric {name} must give one number, not {type(result).__name__}")
        results.append(1.0 * result)
    return results


def scores_of(loss: Metric, metrics: Metrics, output: Any, target: Any) -> list[Any]:
    """One example's loss, and then its metrics."""
    measured = measure(metrics, output, target)  # First, as the loss may change its arguments.
    return [loss(output, target), *measured]


def _name_of(metric: Any) -> str:
    while isinstance(metric, functools.partial) and not hasattr(metric, "__name__"):
        metric = metric.func
    name = getattr(metric, "__name__", type(metric).__name__)
    return "metric" if name == "<lambda>" else name
