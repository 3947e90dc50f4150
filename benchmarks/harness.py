"""Timing contenders fairly, and printing the results as Markdown."""

import gc
import importlib
import math
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

ROUNDS = 5
SECONDS_A_ROUND = 0.1
LONG = 0.5  # Seconds. A call that takes longer is timed once.
missing_peers = set()
sys.setrecursionlimit(10**6)  # For micrograd's sort


def peer(name):
    """A peer's module, or None if it is not installed."""
    try:
        module = importlib.import_module(name)
    except ImportError:
        missing_peers.add(name.split(".")[0])
        return None
    if name == "jax":
        module.config.update("jax_enable_x64", True)
    return module


def once(call):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def race(contenders, check=True, rounds=ROUNDS):
    """Seconds per call of each contender: the median of rounds in which they take turns.

    A first, untimed call must give the same numbers from all. The garbage collector stays on.
    """
    contenders = {name: call for name, call in contenders.items() if call}
    results = {name: call() for name, call in contenders.items()}
    if check:
        require_same(results)
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            if times[name] and times[name][0] > LONG:
                continue
            gc.collect()
            calls, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < SECONDS_A_ROUND:
                burst = calls // 4 + 1  # So that reading the clock costs next to nothing.
                for _ in range(burst):
                    call()
                calls += burst
            times[name].append(elapsed / calls)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def race_apart(makers):
    """Like `race`, but each contender is made and timed in a new process of its own.

    On large graphs the garbage collector's cost depends on all else that a process has loaded.
    """
    outcomes = {}
    for name, make in makers.items():
        if make:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                outcomes[name] = pool.submit(_race_alone, make).result()
    require_same({name: result for name, (result, _) in outcomes.items()})
    return {name: seconds for name, (_, seconds) in outcomes.items()}


def _race_alone(make):
    call = make()
    seconds, result = once(call)
    return result, seconds if seconds > 2 * LONG else race({"alone": call}, False, rounds=3)[
        "alone"
    ]


def require_same(results):
    def flat(result):
        if isinstance(result, (tuple, list)):
            return np.concatenate([flat(part) for part in result])
        return np.ravel(np.asarray(result, float))

    first, *_ = results.values()
    for name, result in results.items():
        np.testing.assert_allclose(flat(result), flat(first), rtol=1e-6, atol=1e-9, err_msg=name)


def duration(seconds):
    if math.isnan(seconds):
        return "–"
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def print_table(title, headings, rows):
    print(f"### {title}\n")
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def print_races(title, races, ours=("ours",), mean=False):
    """A row per race. Beside a peer's time stands how many times faster each of `ours` is."""
    names = list(dict.fromkeys(name for times in races.values() for name in times))

    def speedups(name, among):
        means = [
            statistics.geometric_mean(times[name] / times[we] for times in among) for we in ours
        ]
        return ", ".join(f"{ratio:.{1 if ratio > 0.95 else 2}f}×" for ratio in means)

    def cell(times, name):
        if name not in times:
            return "–"
        return duration(times[name]) + ("" if name in ours else f" ({speedups(name, [times])})")

    rows = [[case, *(cell(times, name) for name in names)] for case, times in races.items()]
    if mean:
        means = ["" if name in ours else f"**{speedups(name, races.values())}**" for name in names]
        rows.append(["geometric mean", *means])
    print_table(title, ["", *names], rows)
