"""What a compiled function reads from outside is followed, and what it changes is refused."""

import collections
import contextlib
import cProfile
import dataclasses
import datetime
import functools
import itertools
import logging
import math
import os
import random
import sys
import time
import types
import uuid

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import autodiff as ad
import nn
from autodiff.compiler.recording.outside import Outside

LIBRARIES = [collections, dataclasses, datetime, functools, itertools, logging, math, os, random]
LIBRARIES += [sys, time, types, uuid, scipy, nn]


def program(setup, body):
    """The globals of a program whose `f(x)` returns `body`."""
    variables = {module.__name__: module for module in LIBRARIES} | {"ad": ad, "np": np, "pd": pd}
    variables["__name__"] = "__main__"
    exec(f"{setup}\ndef f(x):\n    return {body}", variables)
    return variables


def run_watched(f):
    outside = Outside({"f": f})
    with outside.watching():
        f(1.0)
    return outside


BOX = "class Box:\n    k = 2.0\n    def get(self): return self.k\nbox = Box()\n"
CLOSURE = """
def make():
    n = 1.0
    def get(): return n
    def bump():
        nonlocal n
        n += 1
        return n
    return get, bump
get, bump = make()
"""
MODEL = "model = nn.MLP(1, [2, 1], 'tanh', rng=0)\n"
TOTAL = "x * ad.sum(model.parameters())"

# A program, what its function returns, a change, and the path of that change
CHANGES = [
    ("LR = 0.5", "LR * x", "LR = 0.25", "LR"),
    ("n = 1", "x * (type(n) is int)", "n = 1.0", "n"),
    ("n = [1]", "x * (n[0] is True)", "n[0] = True", "n[0]"),
    ("n = [0.0]", "x * math.copysign(1, n[0])", "n[0] = -0.0", "n[0]"),
    ("n = [0.5]", "x * len(n)", "n.append(1.5)", "n"),
    ("", "x * abs(-2)", "abs = float", "abs"),
    ("abs = float", "x * abs(-2)", "del abs", "abs"),
    ("d = {'a': 1.0, 'b': 2.0}", "x * d['a']", "d['a'] = 3.0", "d['a']"),
    ("d = dict(a=1, b=2)", "x * [*d.values()][0]", "d['a'] = d.pop('a')", "d['a']"),
    ("s = {1}", "x * len(s)", "s.add(2)", "s"),
    ("a = np.array([1, np.nan])", "x * a[0]", "a[0] = 2", "a"),
    ("a = np.ones(9999)", "x * a[-1]", "a[-1] = 2", "a"),
    ("a = np.ones((99, 99)).T", "x * a[3, 2]", "a[3, 2] = 2", "a"),
    ("w = [ad.Value(1.0)]", "x * w[0]", "w[0] = ad.Value(1.0)", "w[0]"),
    ("w = np.array([ad.Value(1.0)])", "x * w[0]", "w[0] = ad.Value(1.0)", "w"),
    (CLOSURE, "x * get()", "bump()", "n"),
    (BOX, "x * box.get()", "Box.k = 3.0", "Box.k"),
    (BOX, "x * box.get()", "box.k = 3.0", "box.k"),
    (BOX, "x * box.get()", "Box.get = lambda self: 7", "Box.get"),
    (BOX, "x * getattr(box, 'z', 1)", "box.z = 3", "box.z"),
    (BOX + "box.zz = 1; n = 'z'", "x * getattr(box, n + n)", "box.zz = 3", "box.zz"),
    (BOX + "box.z = 1", "x * sum(vars(box).values())", "box.z = 3", "box.z"),
    (BOX + "Box.p = property(Box.get)", "x * box.p", "box.k = 3", "box.k"),
    (BOX + "Box.__call__ = Box.get", "x * box()", "box.k = 3", "box.k"),
    ("class S: __slots__ = 'k',\ns = S(); s.k = 1", "x * s.k", "s.k = 2", "s.k"),
    ("def g(k=1): return k", "x * g()", "g.__defaults__ = (2,)", "g.__defaults__"),
    ("def g(): return 1", "x * g()", "g.__code__ = (lambda: 2).__code__", "g.__code__"),
    ("c = types.ModuleType('c'); c.LR = 1", "x * c.LR", "c.LR = 2", "c.LR"),
    ("k = 1; g = ad.grad(lambda x: k * x * x)", "g(x)", "k = 2", "k"),
    ("k = 1; g = ad.compile(lambda x: k * x)", "g(x)", "k = 2", "k"),
    ("k = 1; g = functools.lru_cache(0)(lambda: k)", "x * g()", "k = 2", "k"),
    ("k = 1; g = np.vectorize(lambda a: k * a)", "x * float(g(2))", "k = 2", "k"),
    ("k = 1; g = ad.primitive('g', lambda x: k * x, lambda x, y: k)", "g(x)", "k = 2", "k"),
    ("df = pd.DataFrame({'a': [1.0]})", "x * df['a'].sum()", "df.loc[0, 'a'] = 2", "df"),
    ("d = scipy.stats.norm(loc=1)", "x * d.pdf(0)", "d.kwds['loc'] = 2", "d"),
    (MODEL, "model([x])", "model.layers[0].neurons[1].b = ad.Value(0.0)", "neurons[1].b"),
    (MODEL, "model([x])", "model.layers[1].neurons[0].activation = ad.exp", "activation"),
    (MODEL, "model([x]) * model.training", "model.eval()", "model.training"),
    (MODEL, TOTAL, "model.more = ad.Value(1.0)", "model.more"),
    (MODEL + "model.more = []", TOTAL, "model.more.append(ad.Value(1.0))", "model.more"),
    (MODEL + "model.more = None", TOTAL, "model.more = nn.Neuron(1, rng=0)", "model.more"),
]


@pytest.mark.parametrize(("setup", "body", "change", "path"), CHANGES)
def test_a_change_is_found_by_its_path(setup, body, change, path):
    variables = program(setup, body)
    outside = run_watched(variables["f"])
    assert [outside.change(), outside.change()] == [None, None]
    exec(change, variables)
    assert outside.change().endswith(path)
    assert outside.change().endswith(path)


@pytest.mark.parametrize(("setup", "body", "change", "path"), CHANGES)
def test_a_compiled_function_follows_a_change(setup, body, change, path):
    variables = program(setup, body)
    f = variables["f"]
    fast = ad.compile(f, backend="numpy")
    for step in ("", "", change):
        exec(step, variables)
        assert abs(fast(1.5) - f(1.5)) < 1e-12


@pytest.mark.parametrize(
    ("setup", "body", "change"),
    [
        ("LR = 0.5", "LR * x", "LR = float('0.5')"),
        ("w = [ad.Value(1.0)]", "w[0] * x", "w[0].data = 2"),
        ("b = ad.Buffer(1.0)", "b.data * x", "b.data = 2"),
        ("rng = np.random.default_rng(0)", "x if x else ad.uniform(rng)", "rng.random()"),
        (BOX + "box.losses = []", "x * box.k", "box.losses.append(1.0); box.other = 2"),
        (MODEL + "model.seen = []; model.n = 0", TOTAL, "model.seen += [1.0]; model.n += 1"),
        ("df = pd.DataFrame({'a': [1.0]})", "x * df.a[0]", "df.describe(); df.index.is_unique"),
        ("d = scipy.stats.norm()", "x * d.pdf(0)", "d.mean(); d.rvs()"),
        ("a = np.zeros(999, 'M8[s]')", "x * len(a)", ""),
        ("verbose = False", "print(x) if verbose else x", ""),
        ("it = iter([1]); on = False", "next(it) if on else x", "next(it)"),
        ("", "x * np.random.default_rng(0).random() * np.random.RandomState(0).rand()", ""),
        ("", "x * scipy.special.gamma(2.5) * scipy.stats.norm(0, 2).cdf(1)", ""),
    ],
)
def test_what_cannot_matter_is_no_change(setup, body, change):
    variables = program(setup, body)
    outside = run_watched(variables["f"])
    assert outside.change() is None
    exec(change, variables)
    assert [outside.change(), outside.change()] == [None, None]


RNG = "rng = np.random.default_rng(0)\n"
FIRST_DRAW = "rng.random() == np.random.default_rng(0).random()"


@pytest.mark.parametrize("call", [run_watched, lambda f: ad.compile(f)(1.0)])
@pytest.mark.parametrize(
    ("setup", "body", "message", "is_unchanged"),
    [
        (RNG + BOX + "box.r = rng", "box.r.random()", "draws from box.r.*ad.uniform", FIRST_DRAW),
        (RNG + "d = {'r': rng}", "d['r'].normal()", r"draws from d\['r'\]", FIRST_DRAW),
        (RNG + "p = functools.partial(rng.normal, 0)", "p()", "draws from p", FIRST_DRAW),
        (RNG + "p = functools.partial(lambda r: r.random(), rng)", "p()", "p.args", FIRST_DRAW),
        ("s = random.getstate()", "random.random()", "draws from", "s == random.getstate()"),
        ("np.random.seed(0)", "np.random.rand()", "draws from", "np.random.rand() < 0.55"),
        (CLOSURE, "bump()", "changes n.*ad.Buffer", "get() == 1"),
        ("log = [1]", "log.append(x)", "changes log", "log == [1]"),
        ("log = [1]", "log.pop() / 0", "changes log", "log == [1]"),
        ("log = collections.deque()", "log.append(x)", "changes log", "not log"),
        ("d = {1: 2}", "d.update({1: x, 3: 4})", "changes d", "d == {1: 2}"),
        ("a = np.ones(2)", "a.fill(2)", "changes a", "a.sum() == 2"),
        (BOX, "setattr(box, 'last', x)", "changes box.last", "not vars(box)"),
        (BOX, "setattr(Box, 'k', x)", "changes Box.k", "Box.k == 2"),
        ("def g():\n global n\n n = 1", "g()", "changes n", "'n' not in globals()"),
        ("df = pd.DataFrame({'a': [1]})", "df.insert(0, 'b', 2)", "changes df", "df.size == 1"),
        ("", "os.environ.update(AD_TEST='1')", "os.environ", "'AD_TEST' not in os.environ"),
        ("c = itertools.count()", "next(c)", "line 3.*advances c", "next(c) == 0"),
        ("c = itertools.count().__next__", "c()", "advances c", "c() == 0"),
        ("d = {1: (i for i in [5])}", "sum(d[1])", r"advances d\[1\]", "next(d[1]) == 5"),
        ("", "print(1)", "line 3.*prints", "True"),
        ("say = functools.partial(print, 1)", "say()", "line 3.*prints", "True"),
        ("log = logging.getLogger('ad')", "log.error('a')", "line 3.*logs", "True"),
        ("", "open(os.devnull)", "line 3.*file", "True"),
        ("", "time.perf_counter()", "line 3.*clock", "True"),
        ("", "datetime.datetime.now().second", "line 3.*clock", "True"),
        ("", "np.random.default_rng().random()", "line 3.*unseeded", "True"),
        ("", "random.Random().random()", "line 3.*unseeded", "True"),
        ("", "uuid.uuid4().int", "line 3.*unseeded", "True"),
        ("w = ad.Value(1.0)", "w.primal", "use .data", "True"),
    ],
)
def test_an_effect_is_refused_and_undone(call, setup, body, message, is_unchanged, capsys):
    variables = program(setup, body)
    with pytest.raises(ad.TraceError, match=message):
        call(variables["f"])
    assert eval(is_unchanged, variables)
    assert capsys.readouterr() == ("", "")


def test_a_refusal_stands_if_it_is_caught():
    def f(x):
        with contextlib.suppress(Exception):
            print(x)

    with pytest.raises(ad.TraceError, match="prints"):
        run_watched(f)


def test_an_interrupt_gets_through_and_changes_nothing():
    log = []

    def f(x):
        log.append(x)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_watched(f)
    assert log == []


def test_a_lazy_import_is_allowed_and_followed(tmp_path, monkeypatch):
    (tmp_path / "lazy_settings.py").write_text("import time\nLR = 1\nstarted = time.time()")
    monkeypatch.syspath_prepend(tmp_path)

    def f(x):
        import lazy_settings

        return lazy_settings.LR * x

    outside = run_watched(f)
    assert outside.change() is None
    sys.modules.pop("lazy_settings").LR = 2
    assert outside.change() == "lazy_settings.LR"


def test_the_environment_is_followed(monkeypatch):
    outside = run_watched(lambda x: os.getenv("AD_TEST"))
    monkeypatch.setenv("AD_TEST", "1")
    assert outside.change() == "os.environ"


def test_watches_nest_and_leave_a_profiler_running():
    items = iter([1])
    outside = Outside({"f": lambda: print(next(items))})
    with cProfile.Profile():
        before = sys.getprofile()
        with outside.watching(), outside.watching():
            pass
        assert sys.getprofile() is before
    assert next(items) == 1


def test_it_knows_what_it_reached():
    box = types.SimpleNamespace(rng=np.random.default_rng(0), other=[])
    outside = Outside({"f": lambda: box.rng})
    assert box.rng in outside
    assert box.other not in outside


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("math.sin(np.exp(1)) * functools.reduce(max, [1, 2])", False),
        ("nn.hinge(model([x]), 1) + ad.sum(model.parameters())", False),
        ("scipy.special.gamma(2)", True),
    ],
)
def test_it_knows_which_libraries_are_pure(body, expected):
    assert Outside({"f": program(MODEL, body)["f"]}).calls_libraries is expected


def test_a_trainers_own_records_cost_no_new_trace():
    class Trainer:
        def __init__(self):
            self.model, self.losses, self.steps = nn.MLP(2, [3, 1], rng=0), [], 0

        @ad.compile(backend="numpy")
        def step(self, X):
            loss = ad.mean(ad.map(self.model, X))
            self.model.zero_grad()
            loss.backward()
            for p in self.model.parameters():
                p.data -= 0.1 * p.grad
            return loss.data

    trainer = Trainer()
    outside = Outside({"step": trainer.step})
    assert trainer.model.layers in outside
    for _ in range(3):
        trainer.losses.append(trainer.step(np.ones((4, 2))))
        trainer.steps += 1
        assert outside.change() is None
