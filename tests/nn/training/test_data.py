import numpy as np
import pandas as pd
import pytest

import nn
from tests.nn.training.test_fit import X, Y, both_ways, train

FRAME = pd.DataFrame(X, columns=["a", "b"])
MASKED = np.ma.masked_equal(X, 3)


def mlp():
    return nn.MLP(2, [4, 3], rng=0)


def outputs(rows):
    return [[z.data for z in row] for row in rows]


@pytest.mark.parametrize("data", [MASKED, list(MASKED), [list(row) for row in MASKED]])
def test_a_masked_entry_is_refused(data):
    for call in (
        lambda: train(mlp(), data),
        lambda: train(mlp(), validation=(data, Y)),
        lambda: train(mlp(), y=MASKED[:, 0]),
        lambda: nn.predict(mlp(), data),
        lambda: nn.gradient_flow(mlp(), data, Y, nn.cross_entropy),
    ):
        with pytest.raises(ValueError, match="masked entry in row 3"):
            call()
    for call in (mlp(), mlp().batch, nn.Flatten(), nn.BatchNorm(2).batch, lambda x: mlp()(x[3])):
        with pytest.raises(ValueError, match="masked"):
            call(data)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [pd.DataFrame, np.matrix, np.ma.array, iter])
@pytest.mark.parametrize("wrap", [lambda m: m, nn.Sequential, nn.Residual])
def test_a_batch_is_read_by_rows(kind, wrap):
    for model in (wrap(nn.MLP(2, [2], rng=0)), wrap(nn.BatchNorm(2))):
        assert outputs(model.batch(kind(X))) == outputs(model.batch(X.tolist()))


def test_a_dict_is_not_read_by_its_keys():
    for call in (mlp(), nn.MLP(1, [1]).batch):
        with pytest.raises(TypeError, match="list"):
            call({0: 5.0, 1: 6.0})


def test_columns_go_by_name():
    model, twin, swapped = mlp(), mlp(), FRAME[["b", "a"]]
    for _ in range(2):
        history = train(model, swapped if model.columns else FRAME, validation=(swapped, Y))
        assert history == train(twin, validation=(X, Y))
    assert model.columns == ("a", "b") and twin.columns is None
    expected = nn.predict(twin, X)
    assert np.array_equal(nn.predict(model, swapped), expected)
    assert nn.predict(model, [swapped.iloc[0]]) == pytest.approx(expected[:1])
    assert outputs(model.batch(swapped)) == pytest.approx(expected)
    flows = [nn.gradient_flow(model, data, Y, nn.cross_entropy) for data in (swapped, X)]
    assert np.array_equal(flows[0].norms, flows[1].norms)
    with pytest.raises(ValueError, match=r"\['a', 'c'\].*\['a', 'b'\]"):
        nn.predict(model, FRAME.rename(columns={"b": "c"}))


def test_the_validation_targets_columns_go_by_name():
    validation = FRAME, FRAME[["b", "a"]]
    history = train(nn.MLP(2, [2], rng=0), X, FRAME, loss=nn.squared_error, validation=validation)
    assert history == train(nn.MLP(2, [2], rng=0), X, X, loss=nn.squared_error, validation=(X, X))


def test_targets_in_another_order_are_refused_and_nothing_changes():
    model, shuffled = mlp(), pd.Series(Y)[::-1]
    for options in ({"y": shuffled}, {"validation": (FRAME, shuffled)}):
        with pytest.raises(ValueError, match="another order"):
            train(model, FRAME, **options)
    assert model.columns is None
    assert train(model, FRAME[::-1], pd.Series(Y[::-1], index=list("vwxyz"))).loss


@both_ways
@pytest.mark.filterwarnings("error")
def test_a_step_that_works_in_place_changes_no_data(compile):
    class Halving(nn.MLP):
        def __call__(self, x):
            return super().__call__(halve(x))

    def halve(x):
        x /= 2
        return x

    def loss(z, y):
        return nn.squared_error(z, halve(y))

    data, model, twin = X.astype(float), Halving(2, [2], rng=0), nn.MLP(2, [2], rng=0)
    history = train(model, data, data, loss=loss, validation=(data, data), compile=compile)
    expected = train(twin, X / 2, X / 2, loss=nn.squared_error, validation=(X / 2, X / 2))
    assert history.validation_loss == pytest.approx(expected.validation_loss)
    assert nn.predict(model, data, compile=compile) == pytest.approx(nn.predict(twin, X / 2))
    nn.gradient_flow(model, data, data, loss, compile=compile)
    model.batch(data), nn.Sequential(halve)(data[1]), nn.Sequential(halve).batch(list(data))
    assert nn.Residual(halve)(data[2]) == nn.Residual(halve).batch(data)[2] == [3, 3]
    assert np.array_equal(data, X)


def test_columns_go_by_name_after_saving(tmp_path):
    model = mlp()
    train(model, FRAME)
    model.save(tmp_path / "model")
    loaded = mlp().load(tmp_path / "model")
    assert np.array_equal(nn.predict(loaded, FRAME[["b", "a"]]), nn.predict(model, X))


@both_ways
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["columns", "training"])
@pytest.mark.parametrize("own", [0, 3, [], "ab", np.arange(3.0), len])
def test_a_users_own_attribute_is_left_alone(name, own, compile, tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"])
    model, plain = (nn.Sequential(nn.Layer(2, 3, rng=0), nn.BatchNorm(3)) for _ in range(2))
    setattr(model, name, own)
    for each in (model, plain):
        train(each.eval(), frame, compile=compile)
        each.train().batch(frame)
        nn.gradient_flow(each, frame, Y, nn.cross_entropy)
        each.save(tmp_path / "model.npz")
        each.load(tmp_path / "model.npz")
    assert np.array_equal(nn.predict(model, frame), nn.predict(plain, frame))
    assert getattr(model, name) is own
