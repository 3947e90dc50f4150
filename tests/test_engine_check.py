"""The check of a student's engine names each slip, and passes right engines of any design."""

import math

import pytest

import autodiff as ad
from notebooks.checks import engine as checks

# In micrograd's style, unlike the notebook's: each operation keeps a closure.
CLOSURES = """
class Value:
    def __init__(self, data, parents=()):
        self.data, self.grad, self.inputs, self.send = data, 0, parents, lambda: None

    def __add__(self, other):
        other = wrap(other)
        out = Value(self.data + other.data, (self, other))
        def send():
            self.grad += out.grad
            other.grad += out.grad
        out.send = send
        return out

    def __mul__(self, other):
        other = wrap(other)
        out = Value(self.data * other.data, (self, other))
        def send():
            self.grad += other.data * out.grad
            other.grad += self.data * out.grad
        out.send = send
        return out

    def exp(self):
        out = Value(math.exp(self.data), (self,))
        def send():
            self.grad += out.data * out.grad
        out.send = send
        return out

    def curve(self, data, slope):
        out = Value(data, (self,))
        def send():
            self.grad += slope * out.grad
        out.send = send
        return out

    def log(self): return self.curve(math.log(self.data), 1 / self.data)
    def __pow__(self, n): return self.curve(self.data**n, n * self.data ** (n - 1))
    def __sub__(self, other): return self + other * -1
    def __rsub__(self, other): return self * -1 + other
    __radd__ = __add__
    __rmul__ = __mul__

    def backward(self):
        self.grad = 1
        for node in reversed(parents_first(self, [])):
            node.send()

def wrap(x):
    return x if isinstance(x, Value) else Value(x)

def parents_first(node, order):
    if node not in order:
        for parent in node.inputs:
            parents_first(parent, order)
        order.append(node)
    return order

def as_met(root):
    order = [root]
    for node in order:
        for parent in node.inputs:
            if parent not in order:
                order.append(parent)
    return order
"""
ORDER = "reversed(parents_first(self, []))"
SLIPS = [
    ("other.grad += out", "other.grad = out", "`=` for `+=`", "x + x"),
    ("other.grad += self", "other.grad = self", "`=` for `+=`", "x * x"),
    ("+= out.data", "= out.data", "`=` for `+=`", "(x.exp()) + x"),
    (ORDER, "parents_first(self, [])", "a wrong order", "(x + y) * z"),
    (ORDER, "as_met(self)", "a wrong order", "u + u * z"),
    ("if node not in order", "if True", "a wrong order", "u + u"),
    ("__radd__ = __add__", "", "a missing reflected operator", "2 + x"),
    ("__rmul__ = __mul__", "", "a missing reflected operator", "2 * x"),
    ("self * -1 + other", "self - other", "swapped operands", "2 - x"),
    ("+= other.data *", "+= self.data *", "a wrong partial", "x * y"),
    ("(n - 1)", "n", "a wrong partial", "x ** 3"),
    ("1 / self.data", "self.data", "a wrong partial", "x.log()"),
    ("out.data * out.grad", "out.data", "a broken chain rule", "(x.exp()) * z"),
    ("self.grad = 1", "pass", "nothing reaches the inputs", "x + y"),
    ("other = wrap(other)", "pass", "a plain number taken for a Value", "x + 2"),
    ("self.data * other.data", "self.data + other.data", "a wrong number", "x * y"),
    ("def log", "def ln", "a missing operation", "x.log()"),
]


def engine_from(source):
    names = {"math": math, "__name__": "__main__"}
    exec(source, names)
    return names["Value"]


@pytest.fixture
def drawn(monkeypatch):
    pictures = []
    monkeypatch.setattr(checks, "display", pictures.append)
    return pictures


@pytest.mark.parametrize(("right", "wrong", "slip", "graph"), SLIPS)
def test_a_slip_is_named_and_drawn(right, wrong, slip, graph, drawn, capsys):
    checks.check_engine(engine_from(CLOSURES.replace(right, wrong)))
    assert capsys.readouterr().out.startswith(f"Not yet: {slip}.\nIn `{graph}`")
    assert [type(picture) for picture in drawn] == [ad.Picture]


@pytest.mark.parametrize("engine", [engine_from(CLOSURES), ad.Value], ids=["closures", "ours"])
@pytest.mark.parametrize("step", ["numbers", "one_step", "sweep", "plain_numbers", "engine"])
def test_a_right_engine_passes(engine, step, drawn, capsys):
    getattr(checks, f"check_{step}")(engine)
    assert capsys.readouterr().out.startswith("Right.")
    assert not drawn
