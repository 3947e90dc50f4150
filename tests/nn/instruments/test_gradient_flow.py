import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.training.test_fit import X, Y, both_ways


@both_ways
def test_gradient_flow_counts_dead_and_saturated_units_and_changes_nothing(compile):
    model = nn.Sequential(nn.Layer(2, 2), nn.Layer(2, 4, "tanh"), nn.BatchNorm(4), nn.Layer(4, 3))
    model[0].weight, model[1].weight, model[1].bias = (
        [[1, 0], [-1, -1]],
        np.zeros((4, 2)),
        [9, 0, 0, 0],
    )
    model.parameters()[0].grad = 7.0
    flow = nn.gradient_flow(model, X, Y, nn.cross_entropy, compile=compile)
    assert (flow.dead[0], flow.saturated[1]) == (0.5, 0.25) and "50%" in str(flow)
    assert model.parameters()[0].grad == 7 and not model[2].running_mean.any()


@both_ways
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("activation", "dead", "saturated"),
    [
        (ad.Value.relu, 0.5, 0),
        (lambda z: ad.maximum(z, 0), 0.5, 0),
        (lambda z: ad.where(z > 0, z, 0), 0.5, 0),
        (lambda z: ad.maximum(z, 0.1 * z), 0, 0),
        (ad.Value.tanh, 0, 0.5),
    ],
)
def test_gradient_flow_goes_by_what_a_unit_does(activation, dead, saturated, compile):
    model = nn.MLP.from_arrays(
        [[[0.1, 0], [-5, -5]], np.ones((3, 2))], [[0, 0], [0] * 3], activation
    )

    def loss(z, y):
        leaves = model.layers[0].parameters()
        return nn.cross_entropy(z, y) + ad.dot(leaves, leaves)

    flow = nn.gradient_flow(model, X, Y, loss, compile=compile)
    assert (flow.dead.tolist(), flow.saturated.tolist()) == ([dead, 0], [saturated, 0])


def test_gradient_flow_sees_units_that_run_on_a_whole_batch():
    model = nn.MLP.from_arrays([[[1, 0], [-1, -1]], np.ones((3, 2))], [[0, 0], [0] * 3])
    model.layers.insert(1, nn.BatchNorm(2))
    assert nn.gradient_flow(model, X, Y, nn.cross_entropy).dead.tolist() == [0.5, 0]
