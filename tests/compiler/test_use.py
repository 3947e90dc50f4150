"""`compile` on a learner's own code: decorators, shapes, shared weights, copies and mishaps."""

import copy
import gc
import pickle
import signal
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import Value
from autodiff.compiler import cache

X = np.random.default_rng(0).normal(size=(6, 2))
Y = [1, -1, -1, 1, 1, -1]


def plain(f):
    return f


def numbers(values):
    return [number for value in values for number in (value.data, value.grad)]


@pytest.fixture
def traces(monkeypatch):
    """Weak references to the traces made so far."""
    made, add = [], cache.Cache.add
    monkeypatch.setattr(
        cache.Cache, "add", lambda *args: (made.append(weakref.ref(args[-1])), add(*args))
    )
    return made


def train_as_micrograd_does(on_loss, on_step):
    model, seen = nn.MLP(2, [4, 1], rng=0), []

    @on_loss
    def loss():
        scores = list(map(model, [list(map(Value, row)) for row in X]))
        losses = [(1 + -y * score).relu() for y, score in zip(Y, scores, strict=True)]
        total = sum(losses) * (1.0 / len(losses)) + 1e-4 * sum(p * p for p in model.parameters())
        right = [(y > 0) == (score.data > 0) for y, score in zip(Y, scores, strict=True)]
        return total, sum(right) / len(right)

    @on_step
    def step(k):
        total, accuracy = loss()
        model.zero_grad()
        total.backward()
        learning_rate = 1.0 - 0.9 * k / 10
        for p in model.parameters():
            p.data -= learning_rate * p.grad
        return total, accuracy

    for k in range(10):
        total, accuracy = step(k)
        seen += [total.data, total.grad, accuracy]
    return seen + numbers(model.parameters())


def test_micrograds_own_loop(compile, no_fallback, traces):
    expected = pytest.approx(train_as_micrograd_does(plain, plain))
    assert train_as_micrograd_does(compile, plain) == expected
    assert train_as_micrograd_does(plain, compile) == expected
    assert train_as_micrograd_does(compile, compile) == expected
    assert len(traces) == 3


def test_an_optimisers_step_with_clipping_and_a_changing_rate(compile, no_fallback, traces):
    def train(wrap):
        model = nn.MLP(2, [3, 1], rng=0)
        optimizer = nn.Adam(model.parameters(), lr=0.1)

        @wrap
        def step(X, y):
            model.zero_grad()
            ad.mean(ad.map(lambda x, t: nn.hinge(model(x), t), X, y)).backward()
            nn.clip_grad_norm(model.parameters(), 0.3)
            optimizer.step()

        for k in range(6):
            optimizer.lr = 0.1 / (1 + k)
            assert step(X, Y) is None
        return [optimizer.steps, *numbers(model.parameters())]

    assert train(compile) == pytest.approx(train(plain))
    assert len(traces) == 1


def test_map_takes_its_steps_one_after_another(compile):
    def run(over_rows):
        w, rng = Value(1.0), np.random.default_rng(0)

        def step(x):
            w.data += ad.log(x) * ad.uniform(rng) * w.data
            return w.data

        seen = list(over_rows(step, [1.5, 0.5, 2.0]))
        with pytest.raises(ad.DomainError):
            over_rows(step, [2.0, 3.0, -1.0, 4.0])
        return [*seen, w.data, rng.random()]

    assert run(lambda f, xs: compile(f).map(xs)) == pytest.approx(run(ad.map))


# Arguments


class Line:
    def __init__(self, slope):
        self.slope = Value(slope)

    @ad.compile
    def at(self, x, offset=0.0):
        """The line's height."""
        return self.slope * x + offset


def test_a_method_with_keywords_keeps_its_name_and_docstring(no_fallback):
    a, b = Line(2.0), Line(3.0)
    assert [a.at(1.0).data, b.at(x=1.0).data, a.at(offset=1, x=2.0).data] == [2, 3, 5]
    assert (a.at.__name__, a.at.__doc__) == (Line.at.__name__, Line.at.__doc__)
    assert (a.at.__name__, a.at.__doc__) == ("at", "The line's height.")
    assert a.at.map([1.0, 2.0]).tolist() == [2, 4]
    assert b.at.value_and_grad(2.0) == (6, 3)
    assert pickle.loads(pickle.dumps(b.at))(2.0).data == 6
    a.slope = Value(7.0)
    assert a.at(1.0).data == 7


def test_what_is_no_number_is_part_of_the_shape(compile, no_fallback, traces):
    def f(x, how=None, twice=False, n=1):
        y = x if how is None else len(how) * x if isinstance(how, str) else how(x)
        return sum(y for _ in range(n)) * (2 if twice else 1)

    fast = compile(f, static="n")
    cases = [(), ("abc",), (ad.sin,), (ad.cos, True), (None, False, 3), (None, False, 4)]
    for x in (1.0, 2.0):
        assert [fast(x, *case) for case in cases] == pytest.approx([f(x, *case) for case in cases])
        assert fast(x, n=5) == 5 * x
    assert len(traces) == len(cases) + 1
    with pytest.raises(ad.TraceError, match="static="):
        compile(f)(1.0, n=2)
    with pytest.raises(ValueError, match="'m'"):
        compile(f, static="m")


def test_key_order_and_a_namedtuples_type_are_part_of_the_shape(compile, no_fallback):
    first, a = compile(lambda p: next(iter(p.values()))), compile(lambda p: p.a)
    assert (first({"a": 1.0, "b": 2.0}), first({"b": 2.0, "a": 1.0})) == (1, 2)
    assert (a(namedtuple("P", "a b")(1.0, 2.0)), a(namedtuple("P", "b a")(1.0, 2.0))) == (1, 2)


@pytest.mark.parametrize(
    "args",
    [(2, 3), (2.0, 3), ([1, 2], [3.5]), (np.arange(3), 2), (np.ones((2, 2)), np.ones(2))],
)
def test_a_result_is_of_the_same_kind(compile, no_fallback, args):
    result, expected = compile(lambda x, y: x + y)(*args), args[0] + args[1]
    assert repr(result) == repr(expected)


def test_whole_numbers_stay_whole(compile):
    assert repr(compile(lambda n: (n**2, abs(n), n / 2, n**-1))(-2)) == "(4, 2, -1.0, -0.5)"
    count = ad.Buffer(0)

    def add(x):
        count.data += x

    with pytest.raises(ValueError, match="began as an int"):
        compile(add)(0.5)
    assert count.data == 0


def test_a_dual_goes_through_the_function_itself(compile):
    for examples in ((), (0.0, 0.0)):
        assert compile(lambda x, y: x * x * y, *examples)(ad.Dual(3.0, 1.0), 2.0).tangent == 12


def test_one_value_passed_twice_or_read_from_outside_too(compile):
    def run(wrap):
        w, v = Value(1.0), Value(2.0)

        @wrap
        def f(a, b):
            (a * b * w).backward()
            a.data += b.grad
            return a * b + w

        results = [f(*pair) for pair in [(v, Value(3.0)), (v, v), (w, v), (v, Value(1.0))]]
        ad.sum(results).backward()
        return numbers([w, v, *results])

    assert run(compile) == pytest.approx(run(plain))


@pytest.mark.parametrize("argument", [1.0, 1, Value(1.0)])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: 1.0 if x > 0 else 2.0,
        lambda x: 1.0 if x * 2 else 2.0,
        lambda x: [1.0, 2.0][x],
        lambda x: np.arange(3.0)[x],
        lambda x: {1: 2.0}.get(x, 0.0),
        lambda x: len(f"{x}"),
        lambda x: len(str(2 * x)),
    ],
)
def test_a_branch_an_index_a_key_or_text_is_refused_with_its_line(f, argument):
    with pytest.raises(ad.TraceError, match=f"line {f.__code__.co_firstlineno} "):
        ad.compile(f)(argument)


def test_a_computed_key_is_refused():
    with pytest.raises(ad.TraceError, match="dict"):
        ad.compile(lambda y: {1: 2.0}.get(2 * y - 1, 0.0))(1)


def test_a_refusal_changes_nothing():
    w, rng = Value(1.0), np.random.default_rng(0)

    def f(x):
        (w * x).backward()
        w.data += ad.uniform(rng)
        return 1.0 if w.data > 0 else 2.0

    with pytest.raises(ad.TraceError):
        ad.compile(f)(2.0)
    assert (w.data, w.grad, rng.random()) == (1, 0, np.random.default_rng(0).random())


def test_an_inner_grad_beside_a_loop_is_right(compile):
    w = Value(2.0)

    def f(xs, through_a_loop):
        penalty, ys = w * w, ad.map(lambda x: w * x, xs)
        zs = ad.map(lambda y: y * y, ys) if through_a_loop else [y * y for y in ys]
        (ad.sum(zs) + 3 * penalty).backward()
        return penalty.grad, ys[1].grad

    assert compile(f)([1.0, 2.0], False) == (3, 8)
    assert compile(f)([1.0, 2.0], True) == (3, 8)
    with pytest.raises(ad.TraceError, match="ad.pick"):
        compile(lambda i: ad.pick([w, w], i).grad)(0)


# Weights that are shared, copied or replaced


def a_step_for(model):
    def step(x):
        model.zero_grad()
        loss = (model(x) - 1) ** 2
        loss.backward()
        for p in model.parameters():
            p.data -= 0.05 * p.grad
        return loss.data

    return step


def test_two_functions_share_weights(compile, no_fallback):
    def run(wrap):
        model, seen = nn.MLP(2, [20, 1], rng=0), []
        some = model.parameters()[::-3]
        size, step = wrap(lambda: ad.dot(some, some)), wrap(a_step_for(model))
        for x in X:
            seen += [size().data, step(x)]
            size().backward()
            seen.append(some[1].grad)
            some[0].data *= 0.5
        return seen + numbers(model.parameters())

    assert run(compile) == pytest.approx(run(plain))


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_is_copied_loaded_or_given_a_new_leaf(compile, no_fallback, twin_of, tmp_path):
    def run(wrap):
        model = nn.MLP(2, [3, 1], rng=0)
        step = wrap(a_step_for(model))
        seen = [step(X[0])]
        twin = twin_of(model)
        assert {type(p) for p in twin.parameters()} == {Value}
        seen += [step(X[1]), wrap(a_step_for(twin))(X[2])]
        twin.save(tmp_path / "twin.json")
        model.load(tmp_path / "twin.json")
        seen.append(step(X[3]))
        model.layers[0].neurons[0].b = Value(0.7)
        seen.append(step(X[4]))
        return seen + numbers(model.parameters() + twin.parameters())

    assert run(compile) == pytest.approx(run(plain))


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_that_is_copied_with_its_step_trains_the_copy(twin_of):
    model = nn.MLP(2, [3, 1], rng=0)
    step = ad.compile(a_step_for(model))
    step(X[0])
    twin, twins_step = twin_of((model, step))
    assert twins_step(X[1]) == pytest.approx(step(X[1]))
    assert numbers(twin.parameters()) == pytest.approx(numbers(model.parameters()))


class Fast:
    def __init__(self):
        self.w, self.scale = Value(2.0), 1.0
        self.method, self.closure = ad.compile(self.at), ad.compile(lambda x: self.at(x))

    def at(self, x):
        return self.scale * self.w * x


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_an_object_that_holds_its_compiled_functions_is_copied(twin_of):
    twin = twin_of(Fast())
    twin.w.data = 3.0
    assert twin.method(2.0).data == twin.closure(2.0).data == 6
    twin.scale = 10.0
    assert twin.method(2.0).data == 60


# Mishaps


def test_a_domain_error_in_mid_step_leaves_what_the_function_would(compile):
    def run(wrap):
        w, rng = Value(1.0), np.random.default_rng(0)

        @wrap
        def step(x):
            w.data += ad.uniform(rng)
            ad.log(w * x).backward()
            w.data -= 0.1 * w.grad

        step(1.0)
        with pytest.raises(ad.DomainError, match="log"):
            step(-1.0)
        step(2.0)
        return w.data, w.grad, rng.random()

    assert run(compile) == pytest.approx(run(plain))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends signals")
def test_ctrl_c_leaves_a_whole_number_of_steps(compile):
    w, count, rng = [Value(0.0) for _ in range(50)], ad.Buffer(0), np.random.default_rng(0)

    @compile
    def step():
        count.data += 1
        ad.sum(w).backward()
        for p in w:
            p.data += 2
        return ad.uniform(rng)

    step()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for trial in range(200):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.0002 + trial * 3e-6)
                while True:
                    step()
                    assert trial % 2 or w[trial % 50].grad == count.data
            assert {(p.data, p.grad) for p in w} == {(2 * count.data, count.data)}
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert rng.random() == np.random.default_rng(0).random(count.data + 1)[-1]


def test_threads_lose_no_step(compile, no_fallback):
    w = Value(0.0)

    @compile
    def step(xs):
        w.data += ad.sum(xs)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(step, [[0.5, 0.5]] * 2000))
    assert w.data == 2000


def test_a_thousand_shapes_take_bounded_memory(traces):
    w = Value(2.0)
    fast = ad.compile(lambda x, n: w * x + n, static="n", backend="numpy")
    assert all(fast(1.0, n).data == 2 + n for n in range(1000))
    gc.collect()
    assert sum(trace() is not None for trace in traces) <= cache.MOST_TRACES
