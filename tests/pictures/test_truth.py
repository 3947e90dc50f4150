"""A picture or a table shows no arithmetic that is false."""

import pytest

import autodiff as ad
import nn
from autodiff import Value


def worked_example():
    x1, x2 = Value(1.0, "x1"), Value(1.0, "x2")
    return x1, x2, x1 * x2 + (x1 - x2).exp()


def column(root, heading):
    headings, *rows = ad.table(root).rows
    return [row[headings.index(heading)] for row in rows]


@pytest.mark.parametrize("label", ["a+b", "-a", "a*b", "a / b", "(a)+(b)", "a**b"])
def test_an_expression_evaluates_to_its_node_whatever_the_labels(label):
    numbers = {"a": 2.0, "b": 3.0, "c": 5.0}
    s, c = Value(eval(label, numbers), label), Value(5.0, "c")
    for node in (s * c, c / s, c - s, s**2, c**s, -s, ad.dot([s, c], [c, s])):
        assert eval(column(node, "expression")[-1], numbers) == pytest.approx(node.data)
    assert f"∂v3/∂({label})" in repr(ad.steps(s * c))


def test_the_input_that_changed_is_marked():
    x1, _, f = worked_example()
    x1.data = 3
    assert column(f, "value") == ["3 (changed)", "1", "1", "0", "1", "2"]
    assert "3 (changed)" in ad.draw(f).svg and "since this graph was recorded" in ad.draw(f).svg
    x1.data = 1
    assert "changed" not in repr(ad.table(f))


def test_changes_that_the_value_hides_or_that_cannot_be_told_apart():
    a, b, zero = Value(1.0), Value(2.0), Value(0.0)
    total, product, logarithm = a + b, a * zero, a.log()
    a.data = -4
    assert column(total, "value")[:2] == ["-4 (changed?)", "2 (changed?)"]
    assert column(product, "value")[:2] == ["-4 (changed)", "0"]
    assert column(logarithm, "value")[0] == "-4 (changed)"


def test_nothing_is_marked_until_the_optimiser_steps():
    model = nn.MLP(2, [2, 2], "tanh", rng=0)
    double = ad.primitive("double", lambda x: 2 * x, lambda x, out: 2.0)
    z = model([1.0, 2.0])
    chosen = ad.where(z[0] > 0, z[0], z[1]) + ad.pick(z, Value(-1.0)) + ad.compile(ad.sin)(z[0])
    loss = double(nn.cross_entropy(z, 1) + chosen)
    loss.backward()
    assert "changed" not in repr(ad.table(loss))
    nn.SGD(model.parameters(), lr=0.1).step()
    assert "changed" in repr(ad.table(loss))


def test_what_another_graph_left_is_not_this_graphs_adjoint():
    x = Value(3.0, "x")
    (x * x).backward()
    y = 5 * x
    y.backward()
    assert column(y, "adjoint") == ["5", "1"] and column(y, ".grad") == ["11", ""]


def test_a_sweep_by_hand_shows_as_it_goes_and_ends_at_the_gradient():
    x1, x2, f = worked_example()
    f.grad, x2.grad = 1.0, 7.0
    assert column(f, ".grad") == ["0", "7", "0", "0", "0", "1"] and ">7<" in ad.draw(f).svg
    x2.grad = 0.0
    for node in reversed(f.nodes()):
        node.propagate()
    assert (x1.grad, x2.grad) == (2, 0) and column(f, "adjoint") == ["2", "0", "1", "1", "1", "1"]


def test_propagate_through_a_missing_slope_changes_nothing():
    x = Value(0.0)
    root = x.sqrt()
    root.grad = 1.0
    with pytest.raises(ad.DomainError, match="sqrt"):
        root.propagate()
    assert x.grad == 0


@pytest.mark.parametrize(
    ("name", "ours"), [("_prev", "parents"), ("_op", "op.name"), ("_backward", "propagate")]
)
def test_micrograds_names_lead_to_ours(name, ours):
    with pytest.raises(AttributeError, match=ours):
        getattr(Value(1.0), name)
    with pytest.raises(AttributeError, match=ours):
        setattr(Value(1.0), name, None)


def test_a_step_is_drawn_with_only_what_the_sweep_has_reached():
    x1, _, f = worked_example()
    assert [ad.draw(step).dot.count(">adjoint  <") for step in ad.steps(f)] == [3, 4, 6, 6]
    assert [ad.draw(s).dot.count(">tangent  <") for s in ad.steps(f, {x1: 1})] == [3, 4, 5, 6]


def test_tangents_from_two_sweeps_do_not_pass_for_one():
    x, y = ad.Value(2.0), ad.Value(3.0)
    square = x * x
    f, g = square * 2, square + y
    f.forward({x: 1.0})
    assert ad.table(f).rows[0][-1] == "tangent"
    g.forward({y: 1.0})
    assert (ad.table(f).rows[0][-1], ad.table(g).rows[0][-1]) == (".tangent", "tangent")
