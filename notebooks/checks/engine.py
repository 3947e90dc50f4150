"""Notebook 2: the student's `Value` against ours, on small graphs.

Only `Value(number)`, `.data`, `.grad` of the inputs and `backward()` are used, so any design can
pass. The graphs go from small to large, and each asks for one thing more than those before it.
So the first that fails names the slip, and is the smallest that shows it.
"""

import math

from IPython.display import display

import autodiff as ad

from . import Wrong, check, require

# Each operation, and the method that Python calls for it.
SUM_AND_PRODUCT = {"x + y": "__add__", "x * y": "__mul__"}
WITH_NUMBERS = {
    "x + 2": "__add__",
    "x * 2": "__mul__",
    "x - y": "__sub__",
    "x - 2": "__sub__",
    "2 + x": "__radd__",
    "2 * x": "__rmul__",
    "2 - x": "__rsub__",
}
CURVES = {"x ** 3": "__pow__", "x ** -1": "__pow__", "x.exp()": "exp", "x.log()": "log"}

# A wrong rule can be right at one point by luck. All are positive, which `_order` relies on.
POINTS = [{"x": 3.0, "y": 5.0, "z": 4.0}, {"x": 0.5, "y": 1.5, "z": 7.0}]


class Trial:
    """One formula at one point, in the student's engine and in ours. `u` stands for x * y."""

    def __init__(self, engine, formula, point=POINTS[0]):
        names = [name for name in point if name in compile(formula, "", "eval").co_names]
        self.formula, self.text = formula, f"`{formula}`"
        if "u" in formula:
            names = sorted({"x", "y", *names})
            self.text += " with u = x * y"
        self.text += " at " + ", ".join(f"{name} = {point[name]:g}" for name in names)
        self.theirs = {name: engine(point[name]) for name in names}
        self.ours = {name: ad.Value(point[name], label=name) for name in names}
        self.our_root = self.build(self.ours)
        self.our_root.backward()

    def build(self, inputs):
        names = dict(inputs)
        if "u" in self.formula:
            names["u"] = inputs["x"] * inputs["y"]
            if inputs is self.ours:
                names["u"].label = "u"
        return eval(self.formula, {"__name__": __name__}, names)

    def wrong_input(self):
        """Run the student's sweep, and name the first input whose gradient differs from ours."""
        self.build(self.theirs).backward()
        for name, ours in self.ours.items():
            if not _close(self.theirs[name].grad, ours.grad):
                return name
        return None

    def fail(self, slip, advice, name=None):
        """Draw our graph, and stop the check."""
        display(ad.draw(self.our_root))
        found = ""
        if name:
            found = f"your {name}.grad is {self.theirs[name].grad}, not {self.ours[name].grad:g}. "
        raise Wrong(f"{slip}.\nIn {self.text} (ours is drawn above):\n{found}{advice}")


def _close(theirs, ours):
    return theirs is not None and math.isclose(theirs, ours, rel_tol=1e-6)


def _trials(engine, operations):
    for formula, method in operations.items():
        for point in POINTS:
            yield Trial(engine, formula, point), method


def _result(trial, method):
    """The student's result of one operation, if Python can get one."""
    reflected = method.startswith("__r")
    if not hasattr(trial.theirs["x"], method):
        if reflected:
            advice = f"the 2 cannot handle a Value, so Python looks for your {method}."
            trial.fail("a missing reflected operator", advice)
        trial.fail("a missing operation", f"Python looks for your {method}.")
    try:
        return trial.build(trial.theirs)
    except AttributeError as error:
        if type(error.obj) is not int:
            raise
        advice = f"{method} ends up asking a plain number for .{error.name}, and it has none."
        trial.fail("a plain number taken for a Value", advice)


def _numbers(engine, operations):
    for trial, method in _trials(engine, operations):
        result, right = _result(trial, method), trial.our_root.data
        if not hasattr(result, "grad"):
            trial.fail("a result that is no Value", f"{method} returns {result!r}.")
        if not all(_close(trial.theirs[name].data, x.data) for name, x in trial.ours.items()):
            trial.fail("a changed operand", f"{method} must make a new Value, and change none.")
        if not _close(result.data, right):
            advice = f"your .data is {result.data}, not {right:g}. Look at {method}."
            if method == "__rsub__" and _close(result.data, -right):
                trial.fail("swapped operands", f"{advice} There, self is the one on the right.")
            trial.fail("a wrong number", advice)


def _partials(engine, operations):
    require(hasattr(engine(1.0), "backward"), "your Value has no backward().")
    for trial, method in _trials(engine, operations):
        if name := trial.wrong_input():
            if method == "__add__" and not any(x.grad for x in trial.theirs.values()):
                advice = "Does the result know its parents? Which adjoint starts the sweep?"
                trial.fail("nothing reaches the inputs", advice, name)
            advice = f"With one operation, that is the local partial itself. Look at {method}."
            trial.fail("a wrong partial", advice, name)


def _sums(engine, formulas):
    for formula in formulas:
        trial = Trial(engine, formula)
        if name := trial.wrong_input():
            advice = f"{name} is used twice, and must keep what it gets from each use."
            trial.fail("`=` for `+=`", advice, name)


def _chains(engine, operations):
    for formula, method in operations.items():
        trial = Trial(engine, f"({formula}) * z")
        if name := trial.wrong_input():
            if not trial.theirs[name].grad:
                advice = "The inner node had its turn before its adjoint arrived, or had no turn."
                trial.fail("a wrong order", advice, name)
            advice = f"The partial of {method} is right. What must it be multiplied by?"
            trial.fail("a broken chain rule", advice, name)


def _order(engine):
    # Both ways round, as a walk may take a node's parents from either end.
    for formula in "u + u", "u + u * z", "u * z + u", "u * z + u * z * z", "u * z * z + u * z":
        trial = Trial(engine, formula)
        if name := trial.wrong_input():
            advice = "u passed its adjoint on before all of it had arrived."
            if trial.theirs[name].grad > trial.ours[name].grad:
                advice = "u passed its adjoint on more than once. Each node gets one turn."
            trial.fail("a wrong order", advice, name)


def _one_step(engine, operations):
    _numbers(engine, operations)
    _partials(engine, operations)
    _sums(engine, ["x + x", "x * x"])


def _whole_sweep(engine, operations):
    _one_step(engine, operations)
    _chains(engine, operations)
    # An engine may keep a backward rule for each operation, and each may have the slip.
    _sums(engine, [f"({f}) + {name}" for f in operations for name in "xy" if name in f])
    _order(engine)


def _in_turn(engine, *groups):
    """A later operation may be built from earlier ones, so those must be right first."""
    for operations in groups:
        _whole_sweep(engine, operations)


@check
def check_numbers(engine):
    _numbers(engine, SUM_AND_PRODUCT)
    return "Sums and products give the same numbers as ours."


@check
def check_one_step(engine):
    _one_step(engine, SUM_AND_PRODUCT)
    return "One operation passes its adjoint on, even to a parent that it uses twice."


@check
def check_sweep(engine):
    _whole_sweep(engine, SUM_AND_PRODUCT)
    return "Each node has one turn, after all the nodes that use it."


@check
def check_plain_numbers(engine):
    _in_turn(engine, SUM_AND_PRODUCT, WITH_NUMBERS)
    return "A plain number may stand on either side."


@check
def check_engine(engine):
    _in_turn(engine, SUM_AND_PRODUCT, WITH_NUMBERS, CURVES)
    return "Your engine agrees with ours on every graph that we tried."
