"""The textbook's claims, each through the public interface."""

import itertools
import math

import numpy as np
import pytest
from sklearn.datasets import load_digits

import autodiff as ad
import nn
from tests.programs import worked_example


def test_a_graph_is_inputs_and_then_operations_on_earlier_nodes():
    *_, f = worked_example()
    nodes = f.nodes()
    assert [node.op and node.op.name for node in nodes] == [None, None, "mul", "sub", "exp", "add"]
    assert [node.data for node in nodes] == [1, 1, 1, 0, 1, 2]
    assert ad.count_ops(f).n_f == len(nodes) - 2


def test_forward_mode_gives_a_directional_derivative_and_reverse_mode_the_gradient():
    x1, x2, f = worked_example()
    f.backward()
    assert (x1.grad, x2.grad) == (2, 0)
    assert f.forward({x1: 3, x2: 5}).tangent == 2 * 3 + 0 * 5


def test_the_worked_example_step_by_step():
    x1, x2, f = worked_example()
    v3, v4, v5, v6 = f.nodes()[2:]
    steps = ad.steps(f)
    assert all(step.node is node for step, node in zip(steps, [v6, v5, v4, v3], strict=True))
    assert (steps[0].state[v3], steps[0].state[v5], steps[1].state[v4]) == (1, 1, 1)
    assert [(step.state[x1], step.state[x2]) for step in steps[2:]] == [(1, -1), (2, 0)]
    assert not any(node.grad for node in f.nodes())


@pytest.mark.parametrize(
    ("f", "args", "expected"),
    [
        (lambda a, b: a * b + ad.exp(a - b), (1, 1), (4, 0, 18, 14, 28)),
        (lambda x: 3 * x, (2,), (1, 0, 3, 2, 2)),
        (lambda x: x * x, (2,), (1, 0, 5, 4, 4)),
        (lambda x, y: x / y, (2, 3), (1, 2, 8, 7, 14)),
    ],
)
def test_the_cheap_gradients_counts(f, args, expected):
    cost = ad.count_ops(f, *args)
    assert (cost.n_f, cost.c, cost.reverse, cost.forward, cost.forward_all) == expected


def test_c_is_two_for_the_textbooks_operations():
    def f(x, y):
        return ad.tanh(ad.sigmoid(ad.cos(ad.sin(ad.log(ad.exp(x) + y))))) * x / y - x

    cost = ad.count_ops(f, 1, 2)
    assert cost.c == 2 and cost.reverse <= 9 * cost.n_f


@pytest.mark.parametrize("n", [2, 10, 100])
def test_a_product_is_cheap_in_reverse_and_right_at_a_zero(n):
    def product(xs):
        return math.prod(xs[1:], start=xs[0])

    point = [0.0] + [2.0] * (n - 1)
    cost = ad.count_ops(product, point)
    assert cost.phases["reverse sweep"]["mul"] == 2 * (n - 1)
    assert (cost.reverse, cost.forward_all) == (5 * (n - 1), 4 * n * (n - 1))
    assert ad.grad(product)(point) == [2.0 ** (n - 1)] + [0] * (n - 1)


def test_a_perceptron_is_affine_maps_and_activations_in_turn():
    model, x = nn.MLP(3, [4, 5, 2], "tanh", rng=0), np.array([1.0, -2.0, 0.5])
    assert len(model.parameters()) == 4 * 4 + 5 * 5 + 2 * 6
    first, second, last = (layer.weight for layer in model.layers)
    assert nn.predict(model, [x])[0] == pytest.approx(last @ np.tanh(second @ np.tanh(first @ x)))
    affine = nn.MLP(3, [4, 4, 1], lambda z: 2 * z + 1, rng=0)
    assert all(entry == 0 for entry in ad.hessian(affine)(x).flat)


def test_xor_needs_a_hidden_layer():
    corners, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    a, b, c, d = nn.predict(nn.MLP(2, [1], rng=0), corners)[:, 0]
    assert a + d == pytest.approx(b + c)  # So b and c cannot both lie above a and d.
    model = nn.MLP.from_arrays([[[1, 1], [1, 1]], [[1, -2]]], [[0, -1], [0]])
    assert nn.predict(model, corners)[:, 0].tolist() == xor
    assert ad.gradcheck(model, [0, 1]).kinks


def test_training_is_not_convex():
    def loss(a, w):
        return 2 * nn.squared_error(nn.MLP.from_arrays([[[w]], [[a]]], [[0], [0]], None)(1), 1).data

    assert (loss(1, 1), loss(0, 0), loss(-1, -1)) == (0, 1, 0)
    model = nn.MLP(2, [2, 1], "tanh", rng=0)
    first, last = model.layers
    swapped = nn.MLP.from_arrays([first.weight[::-1], last.weight[:, ::-1]], [[0, 0], [0]], "tanh")
    assert swapped([1, 2]).data == pytest.approx(model([1, 2]).data)


def gradient_check_network():
    rng = np.random.default_rng(0)
    Ws = [rng.standard_normal(shape) for shape in [(4, 3), (4, 4), (3, 4)]]
    bs = [rng.standard_normal(size) for size in (4, 4, 3)]
    return nn.MLP.from_arrays(Ws, bs, "tanh"), Ws, bs, rng.standard_normal(3)


def test_backpropagation_is_reverse_mode():
    model, Ws, bs, x = gradient_check_network()
    hs = [x]
    for W, b in zip(Ws[:-1], bs[:-1], strict=True):
        hs.append(np.tanh(W @ hs[-1] + b))
    z = Ws[-1] @ hs[-1] + bs[-1]
    delta = np.exp(z) / np.exp(z).sum() - np.eye(3)[2]
    records = nn.backprop(model, x, 2, nn.cross_entropy)
    for record, W, h in reversed(list(zip(records, Ws, hs, strict=True))):
        assert record.delta == pytest.approx(delta) and record.bias_grad == pytest.approx(delta)
        assert record.weight_grad == pytest.approx(np.outer(delta, h))
        delta = (1 - h**2) * (W.T @ delta)


def test_the_gradient_takes_about_three_times_the_multiplications():
    phases = ad.count_ops(nn.cross_entropy(nn.MLP(8, [32, 32, 32, 4], rng=0)([1] * 8), 0)).phases
    assert 2.7 < 1 + phases["reverse sweep"]["mul"] / phases["value"]["mul"] < 3.1


def test_backpropagation_by_hand():
    model = nn.MLP.from_arrays([[[1, -1], [0.5, 1]], [[2, -1]]], [[0.5, -1], [0.5]])
    first, second = nn.backprop(model, [1, 2], 1, nn.squared_error)
    assert nn.squared_error(model([1, 2]), 1).data == 2
    assert (first.z.tolist(), first.h.tolist(), second.z.tolist()) == ([-0.5, 1.5], [0, 1.5], [-1])
    assert (first.delta.tolist(), second.delta.tolist()) == ([0, 2], [-2])
    assert first.weight_grad.tolist() == [[0, 0], [2, 4]]


def test_the_gradient_check():
    model, _, _, x = gradient_check_network()
    assert nn.cross_entropy(model(x), 2).data == pytest.approx(1.0232260106438833, rel=1e-14)
    report = ad.gradcheck(lambda _: nn.cross_entropy(model(x), 2), model.parameters())
    assert len(report.rows) == 51 and report.max_error < 1e-8
    assert max(abs(row.reverse) for row in report.rows) == pytest.approx(0.6406, abs=5e-5)


def test_sigmoid_layers_shrink_delta_by_four_or_more():
    rng, norm = np.random.default_rng(0), np.linalg.norm
    Ws = [np.linalg.qr(rng.normal(size=(4, 4)))[0] for _ in range(11)]
    model = nn.MLP.from_arrays(Ws, np.zeros((11, 4)), "sigmoid")
    records = nn.backprop(model, np.ones(4), np.ones(4), nn.squared_error)
    for early, late in itertools.pairwise(records):
        assert norm(early.delta) <= max(early.h * (1 - early.h)) * norm(late.delta)
        assert norm(late.weight_grad) == pytest.approx(norm(late.delta) * norm(early.h))
    assert norm(records[0].delta) <= 4**-10 * norm(records[-1].delta)
    assert ad.grad(ad.sigmoid)(5) == pytest.approx(0.0066, abs=5e-5)


@pytest.mark.parametrize(("a", "factor"), [(1.1, 117.39), (0.9, 0.005154)])
def test_fifty_layers_explode_or_vanish(a, factor):
    model = nn.MLP.from_arrays([a * np.eye(2)] * 51, np.zeros((51, 2)), None)
    records = nn.backprop(model, [1, 1], [0, 0], nn.squared_error)
    assert records[0].delta / records[-1].delta == pytest.approx([factor] * 2, rel=1e-4)


def test_remedies_keep_the_first_layers_gradient_alive():
    def first_norm(block):
        rng = np.random.default_rng(0)
        model = nn.Sequential(*(block(nn.Layer(8, 8, "sigmoid", rng=rng)) for _ in range(8)))
        return nn.gradient_flow(model, rng.normal(size=(8, 8)), range(8), nn.cross_entropy).norms[0]

    plain = first_norm(lambda layer: layer)
    assert first_norm(nn.Residual) > 1000 * plain
    assert first_norm(lambda layer: nn.Sequential(layer, nn.LayerNorm(8))) > 1000 * plain
    assert first_norm(lambda layer: nn.Sequential(layer, nn.BatchNorm(8))) > 1000 * plain


def test_equal_units_stay_equal():
    model = nn.MLP.from_arrays([[[0.5, -1], [0.5, -1]], [[0.3, 0.3]]], [[0, 0], [0]], "tanh")
    sgd = nn.SGD(model.parameters(), 0.1)
    nn.fit(model, [[1, 2], [3, -1]], [1, -1], loss=nn.squared_error, optimizer=sgd, epochs=20)
    first, second = model.layers[0].weight
    assert first == pytest.approx(second, rel=1e-12) and first[0] != 0.5


def test_hes_variance_keeps_the_signal_in_the_mean():
    def squares(init, seed):
        records = nn.backprop(
            nn.MLP(16, [16] * 3, init=init, rng=seed), np.ones(16), 0, nn.cross_entropy
        )
        return [np.mean(record.z**2) for record in records]

    for init, expected in [("he", [2, 2, 2]), ("xavier", [1, 0.5, 0.25])]:
        assert np.mean([squares(init, seed) for seed in range(200)], 0) == pytest.approx(
            expected, rel=0.2
        )


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.RandomState(0).permutation(1797)
    return X[order] / 16, y[order]


def deep_network(activation, init, seed):
    return nn.MLP(64, [32] * 8 + [10], activation, init=init, rng=seed)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_three_gradient_profiles_on_the_digits(digits, seed):
    X, y = (part[450:578] for part in digits)
    sigmoid, small, he = (
        nn.gradient_flow(deep_network(*kind, seed), X, y, nn.cross_entropy).norms
        for kind in [("sigmoid", "xavier"), ("relu", 0.01), ("relu", "he")]
    )
    assert 1e4 < sigmoid[-1] / sigmoid[0] < 3e5 and small.max() < 1e-10
    assert he.min() > 0.03 and he.max() < 10
    if seed == 0:
        assert sigmoid[-1] / sigmoid[0] == pytest.approx(50803.5, abs=0.05)
        assert (he.min(), he.max()) == pytest.approx((0.328, 0.763), abs=5e-4)


@pytest.mark.parametrize(("pieces", "error"), [(8, 0.0704), (16, 0.0188), (32, 0.0048)])
def test_one_relu_layer_gives_any_polyline(pieces, error):
    model, x = (
        nn.relu_interpolant(lambda x: math.sin(2 * math.pi * x), 0, 1, pieces),
        np.linspace(0, 1, 1001),
    )
    assert abs(nn.predict(model, x)[:, 0] - np.sin(2 * np.pi * x)).max() == pytest.approx(
        error, abs=5e-5
    )


def test_convolution_shares_its_parameters_and_follows_a_shift():
    conv, image = nn.Conv2d(1, 2, 3, rng=0), np.random.default_rng(0).normal(size=(1, 7, 7))
    whole, shifted = nn.predict(conv, [image])[0], nn.predict(conv, [image[:, 1:, 2:]])[0]
    assert len(conv.parameters()) == 20 and shifted == pytest.approx(whole[:, 1:, 2:])


def test_permuting_the_tokens_permutes_attentions_outputs():
    tokens, order = np.random.default_rng(0).normal(size=(4, 3)), [2, 0, 3, 1]
    plain, permuted = nn.predict(nn.SelfAttention(3, rng=0), [tokens, tokens[order]])
    assert permuted == pytest.approx(plain[order])


def test_only_he_initialisation_learns_the_digits(digits):
    X, y = digits

    def accuracy(activation, init, seed=0):
        model = deep_network(activation, init, seed)
        sgd = nn.SGD(model.parameters(), 0.05)
        nn.fit(model, X[450:], y[450:], loss=nn.cross_entropy, optimizer=sgd, epochs=40, rng=seed)
        return np.mean(nn.predict(model, X[:450]).argmax(axis=1) == y[:450])

    assert np.median([accuracy("relu", "he", seed) for seed in range(5)]) >= 0.95
    assert accuracy("sigmoid", "xavier") < 0.15 and accuracy("relu", 0.01) < 0.15
    with pytest.raises(ad.DomainError, match="diverged"):
        accuracy("relu", 1)
