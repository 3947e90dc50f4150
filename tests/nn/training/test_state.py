"""Whatever a model or a loss reads and changes, compiling gives what `compile=False` gives."""

import copy
import functools
import gc
import pickle
import warnings
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.zoo import numbers

X = np.random.default_rng(0).normal(size=(21, 2))
Y = (X[:, 0] > 0).astype(int)


def network(*between):
    return nn.Sequential(nn.Layer(2, 3, "tanh", rng=0), *between, nn.Layer(3, 2, None, rng=1))


def train(model, optimizer=None, loss=nn.cross_entropy, **options):
    optimizer = optimizer or nn.SGD(model.parameters(), 0.1, momentum=0.5)
    options = {"epochs": 2, "batch_size": 4, "rng": 0, "progress": False, **options}
    return nn.fit(model, X, Y, loss=loss, optimizer=optimizer, **options)


def dropped(rng, h):
    return [x * (rng.random() < 0.8) for x in h]


def in_an_object():
    box = SimpleNamespace(rng=np.random.default_rng(1))
    return {"model": network(lambda h: dropped(box.rng, h))}


def in_a_dict():
    box = {"rng": np.random.default_rng(1)}
    return {"model": network(lambda h: dropped(box["rng"], h))}


def in_a_partial():
    return {"model": network(functools.partial(dropped, np.random.default_rng(1)))}


def counter():
    calls = 0

    def fading(h):
        nonlocal calls
        calls += 1
        return [x * (calls < 50) for x in h]

    return {"model": network(fading)}


def class_weights():
    def loss(z, y):
        return {1: 3.0}.get(2 * y - 1, 1.0) * nn.cross_entropy(z, y)

    return {"model": network(), "loss": loss}


def warm_up(least=ad.minimum):
    model = network()
    adam = nn.Adam(model.parameters(), 0.1)

    def loss(z, y):
        return least(1, (adam.steps + 1) / 8) * nn.cross_entropy(z, y)

    return {"model": model, "optimizer": adam, "loss": loss}


def warm_up_with_a_branch():
    return warm_up(min)


def draws_from_the_shuffler():
    rng = np.random.default_rng(1)
    return {"model": network(lambda h: [x * (ad.uniform(rng) < 0.8) for x in h]), "rng": rng}


def changes_its_row():
    def halved(x):
        x /= 2
        return x

    class Halving(nn.Module):
        def __init__(self):
            self.inner = network()

        def __call__(self, x):
            return self.inner(halved(x))

    return {"model": Halving()}


def asks_for_the_type():
    return {"model": network(), "loss": lambda z, y: (z[0] - y + isinstance(y, int)) ** 2}


def outcome(make, compile, **options):
    task = make()
    model, loss = task["model"], task.get("loss", nn.cross_entropy)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        histories = [train(**task, **options, compile=compile) for _ in range(2)]
        warned = len(caught)
        outputs = nn.predict(model, X, compile=compile)
        flow = nn.gradient_flow(model, X, Y, loss, compile=compile)
    losses = [x for history in histories for x in history.loss + history.validation_loss]
    return [*losses, *numbers(model)], [*outputs.flat, *flow.norms], warned


def assert_alike(make, **options):
    plain = [pytest.approx(part, abs=1e-10) for part in outcome(make, False, **options)]
    assert list(outcome(make, True, **options)) == plain


@pytest.mark.parametrize(
    "make", [in_an_object, in_a_dict, in_a_partial, counter, class_weights, warm_up_with_a_branch]
)
def test_what_cannot_be_compiled_gives_the_very_same_result(make):
    trained, measured, _ = outcome(make, False, validation=(X, Y))
    assert outcome(make, True, validation=(X, Y)) == (trained, pytest.approx(measured), 2)


@pytest.mark.parametrize("validation", [None, (X, Y)])
@pytest.mark.parametrize(
    "make", [warm_up, draws_from_the_shuffler, changes_its_row, asks_for_the_type]
)
def test_what_can_be_compiled_is_not_frozen(make, validation):
    assert_alike(make, validation=validation)


def test_chunks_draw_no_number_for_padding(monkeypatch):
    monkeypatch.setattr(nn.training.trainer, "CHUNK_ROWS", (8, 8))
    assert_alike(draws_from_the_shuffler, batch_size=18)


def test_later_calls_trace_nothing_even_with_a_new_optimiser(monkeypatch):
    def go_on(model, lr, compile):
        adam = nn.Adam(model.parameters(), lr)
        train(model, adam, weight_decay=lr, validation=(X, Y), compile=compile)
        return adam, nn.predict(model, X, compile=compile)

    model, plain = network(), network()
    first, _ = go_on(model, 0.1, True)
    state = first.state.copy()
    monkeypatch.setattr(ad.compiler.traced.Traced, "__init__", lambda *_: pytest.fail("traced"))
    second, outputs = go_on(model, 0.02, True)
    go_on(plain, 0.1, False)
    assert outputs == pytest.approx(go_on(plain, 0.02, False)[1])
    assert (first.lr, first.steps, second.lr, second.steps) == (0.1, 12, 0.02, 12)
    assert np.array_equal(first.state, state)


def test_a_later_call_follows_what_has_changed():
    def run(compile):
        settings = {"scale": 1.0}
        model = network(lambda h: [x * settings["scale"] for x in h])
        sgd = nn.SGD(model.parameters(), 0.1)
        train(model, sgd, compile=compile)
        settings["scale"], sgd.momentum = 2.0, 0.9
        train(model, sgd, compile=compile)
        settings["scale"] = 3.0
        train(model, sgd, compile=compile)
        return numbers(model)

    assert run(True) == pytest.approx(run(False))


def test_a_later_call_still_checks_its_labels():
    model = network()
    train(model)
    sgd = nn.SGD(model.parameters(), 0.1, momentum=0.5)
    with pytest.raises(ValueError, match="row .* of y"):
        nn.fit(model, X, Y + 1, loss=nn.cross_entropy, optimizer=sgd, epochs=1, batch_size=4)
    assert sgd.steps == 0


def test_programs_are_not_copied_and_die_with_the_model():
    model = network()
    names = set(vars(model))
    train(model)
    nn.predict(model, X)
    assert len(model.parameters()) == 17
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert set(vars(twin)) == names
        before = numbers(model)
        train(twin)
        assert np.array_equal(numbers(model), before)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_fit_leaves_every_gradient_at_zero():
    model = network()
    model(X[0])[0].backward()
    train(model, nn.SGD(model.parameters()[9:], 0.1))
    assert not any(p.grad for p in model.parameters())


def test_a_copy_of_an_optimiser_has_its_own_numbers():
    sgd = nn.SGD([ad.Value(1.0)], 0.1)
    twin = copy.copy(sgd)
    twin.lr, twin.steps, twin.state[0, 0] = 0.5, 3, 1.0
    assert (sgd.lr, sgd.steps, sgd.state[0, 0]) == (0.1, 0, 0.0)


def test_a_compiled_step_refuses_a_negative_rate():
    sgd = nn.SGD([ad.Value(1.0)], 0.1)

    @ad.compile
    def set_rate(lr):
        sgd.lr = lr

    set_rate(0.5)
    with pytest.raises(ValueError, match="lr must be"):
        set_rate(-0.5)
    assert sgd.lr == 0.5
