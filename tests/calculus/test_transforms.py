import copy
import inspect
import itertools
import math
from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize

import autodiff as ad
import nn
from autodiff import Value
from tests.programs import central_differences, random_program

MODES = {
    "grad": lambda f, x: ad.grad(f)(x),
    "jvp": lambda f, x: ad.jvp(f, (x,), (1.0,))[1],
    "vjp": lambda f, x: ad.vjp(f, x)[1](1.0)[0],
    "jacobian": lambda f, x: ad.jacobian(f, mode="forward")(x)[()],
}


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(MODES.values(), repeat=2)))
def test_no_perturbation_confusion(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y, 1.0), 1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y, x), 3.0) == 6
    assert outer(lambda x: inner(lambda y: x, 1.0), 3.0) == 0


def test_any_order_in_any_mix():
    for modes in itertools.product([MODES["grad"], MODES["jvp"]], repeat=4):
        f = lambda x: ad.sin(2 * x)  # noqa: E731
        for mode in modes:
            f = lambda x, f=f, mode=mode: mode(f, x)  # noqa: E731
        assert f(0.3) == pytest.approx(16 * math.sin(0.6))


def test_a_zero_adjoint_still_has_a_derivative():
    assert ad.grad(ad.grad(lambda x: (x * 2) * (x * 3)))(0.0) == 12


def test_a_gradient_has_its_arguments_structure():
    Pair = namedtuple("Pair", "a b")
    tree = {"w": np.array([[1, 2]]), "rest": [Pair(3.0, (4,)), 5]}
    gradient = ad.grad(lambda p: np.sum(p["w"] ** 2) * p["rest"][0].b[0])(tree)
    assert gradient["w"].dtype == float and gradient["w"].tolist() == [[8, 16]]
    assert gradient["rest"] == [Pair(0, (5,)), 0] and type(gradient["rest"][0]) is Pair
    assert ad.grad(lambda x, y, k: k * x * y, (1, 0))(2, 3, k=2) == (4, 6)
    assert ad.grad(lambda x: 4)([1, 2]) == [0, 0]


def test_results_that_depend_on_an_outside_value_are_values():
    w = Value(3.0)
    slope = ad.grad(lambda x: w * w * x)(1.0)
    assert w.grad == 0
    slope.backward()
    assert (slope.data, w.grad) == (9, 6)
    assert ad.grad(lambda x: x * ad.sqrt(w - 3))(1.0).data == 0
    assert type(ad.grad(lambda x: x * Value(2.0))(1.0)) is float


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_jacobian_has_shape_output_plus_input(mode):
    matrix = np.arange(6.0).reshape(3, 2)
    jacobian = ad.jacobian(lambda x: matrix @ x, mode=mode)(np.ones((2, 4)))
    assert np.array_equal(jacobian, np.einsum("ik,jl->ijkl", matrix, np.eye(4)))
    assert ad.jacobian(lambda x: [x, 1, x], mode=mode)(2).tolist() == [1, 0, 1]


def test_tangents_are_matched_by_key_and_by_shape():
    assert ad.jvp(lambda p: p["a"] - p["b"], ({"a": 1, "b": 2},), ({"b": 1, "a": 0},))[1] == -1
    assert ad.jvp(lambda x, y: x[0] * y, (np.ones(2), 2), ([1, 0], 0))[1] == 2
    with pytest.raises(ValueError, match="should be of shape"):
        ad.jvp(sum, ([1, 2],), ([1, 2, 3],))
    with pytest.raises(ValueError, match="cotangent"):
        ad.vjp(lambda x: [x, x], 1)[1](1.0)


@pytest.mark.parametrize("seed", range(15))
def test_hessians_of_random_programs(seed):
    program, point = random_program(seed)
    expected = central_differences(lambda x: np.array(ad.grad(program)(x)), point)
    assert ad.hessian(program)(point) == pytest.approx(np.array(expected), abs=1e-6)


def test_newtons_method_and_scipy():
    x = np.array([-1.2, 1.0])
    assert ad.hessian(rosenbrock)(x) == pytest.approx(scipy.optimize.rosen_hess(x))
    result = scipy.optimize.minimize(ad.value_and_grad(rosenbrock), x, jac=True)
    for _ in range(10):
        x = x - np.linalg.solve(ad.hessian(rosenbrock)(x), ad.grad(rosenbrock)(x))
    assert x == pytest.approx([1, 1]) and result.x == pytest.approx([1, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ad.grad(lambda x: [x, x])(1), TypeError, "jacobian"),
        (lambda: ad.grad(lambda x: None)(1), TypeError, "must return numbers"),
        (lambda: ad.grad(Value(1)), TypeError, "backward"),
        (lambda: ad.grad(abs, 1)(1), TypeError, "argnums"),
        (lambda: ad.jvp(abs, 1.0, 1.0), TypeError, "tuples"),
        (lambda: ad.grad(ad.sqrt)(0), ad.DomainError, "sqrt"),
        (lambda: ad.grad(ad.sqrt)(Value(0)), ad.DomainError, "sqrt"),
        (lambda: ad.hessian(lambda x: x**1.5)(0), ad.DomainError, "pow"),
        (lambda: ad.primitive("f", abs, lambda x: 1), TypeError, "then the result"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_primitive_works_to_any_order_and_never_goes_complex():
    cbrt = ad.primitive("cbrt", lambda x: x ** (1 / 3), lambda x, out: 1 / (3 * out * out))
    assert ad.grad(ad.grad(cbrt))(8.0) == pytest.approx(-2 / 9 / 32)
    assert cbrt(ad.Dual(8, 12)).tangent == pytest.approx(1)
    with pytest.raises(ad.DomainError, match="cbrt"):
        cbrt(Value(-8))


def test_a_pullback_is_that_of_the_recorded_computation():
    w = Value(3.0)
    _, pullback = ad.vjp(lambda x: w * x, 2.0)
    w.data = 100
    assert pullback(1.0)[0].data == 3


def test_copying_an_argument_is_refused_as_it_would_cut_the_graph():
    with pytest.raises(TypeError, match="container"):
        ad.grad(lambda p: copy.deepcopy(p)[0] ** 2)([3.0])


def with_aux(x, scale=2.0):
    return scale * x[0] * x[1], {"squares": np.array([x[0] ** 2, 1.0]), "word": "ok", "x": [x[1]]}


@pytest.mark.parametrize("decorate", [lambda f: f, ad.compile])
def test_has_aux(decorate):
    (value, aux), gradient = decorate(ad.value_and_grad(with_aux, has_aux=True))([3.0, 4.0])
    assert (value, gradient, aux["word"], aux["x"]) == (24, [8, 6], "ok", [4])
    assert aux["squares"].dtype == float and aux["squares"].tolist() == [9, 1]
    for transform in (ad.grad, ad.jacobian):
        slopes, aux = decorate(transform(with_aux, has_aux=True))([3.0, 4.0])
        assert list(slopes) == [8, 6] and type(aux["x"][0]) is float
    with pytest.raises(TypeError, match="pair"):
        decorate(ad.grad(ad.sin, has_aux=True))(1.0)


def test_an_aux_keeps_its_derivative_in_an_outer_transform():
    inner = ad.grad(with_aux, has_aux=True)
    assert ad.grad(lambda x: inner([x, 4.0])[1]["squares"][0])(3.0) == 6


def test_hvp_and_elementwise_grad():
    x, v = np.array([0.3, -1.2, 2.0]), np.array([1.0, 2.0, -1.0])
    assert ad.hvp(lambda x: ad.sum(x**3) + x[0] * x[1], x, v) == pytest.approx(
        6 * x * v + [2, 1, 0]
    )
    assert ad.elementwise_grad(ad.elementwise_grad(ad.sin))(x) == pytest.approx(-np.sin(x))


@pytest.mark.parametrize("name", ["grad", "value_and_grad", "jacobian", "hessian"])
def test_a_transforms_result_introduces_itself(name):
    result = getattr(ad, name)(with_aux)
    assert result.__name__ == f"{name}(with_aux)" and "with_aux" in result.__doc__
    assert str(inspect.signature(result)) == "(x, scale=2.0)"


def test_an_array_on_the_side_comes_back_as_floats_though_nothing_was_stored_in_it():
    def f(x):
        return np.sum(x), [np.zeros_like(x), 2 * x, np.array(["a", None])]

    _, (zeros, doubled, others) = ad.grad(f, has_aux=True)(np.ones(2))
    assert (zeros.dtype, doubled.dtype, others.tolist()) == (float, float, ["a", None])


@pytest.mark.parametrize("transform", [ad.grad, ad.jacobian, ad.hessian])
def test_a_loss_that_ignores_the_parameters_that_it_is_given_is_refused(transform):
    model = nn.Neuron(2, "tanh", rng=0)
    with pytest.raises(TypeError, match="backward"):
        transform(lambda _: model([3, 4]))(model.parameters())
    assert np.any(transform(lambda ps: ad.dot(ps, ps))(model.parameters()))
    assert not np.any(ad.hessian(ad.sum)(model.parameters()))
