"""Which back end "auto" takes."""

import pytest

import autodiff as ad
from autodiff.compiler.backends import choice


@pytest.mark.parametrize(("calls", "is_native"), [(None, True), (5, False), (10**9, True)])
def test_every_way_of_calling_heeds_the_calls_to_come(calls, is_native, monkeypatch):
    class Shape:
        @ad.compile
        def area(self, x):
            return x * x

    built, build = [], choice.build
    monkeypatch.setattr(
        choice, "build", lambda plan, native: built.append(native) or build(plan, native)
    )
    fast = ad.compile(lambda x: x * x)
    fast.calls_to_come = Shape.area.calls_to_come = calls
    for f in (fast, Shape().area):
        assert (f(3.0), f.value_and_grad(3.0)) == (9, (9, 6))
    assert built == [is_native] * 4
