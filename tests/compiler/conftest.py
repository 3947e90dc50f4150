"""What the compiler's tests share."""

import functools

import pytest

import autodiff as ad
from autodiff.core.backstage.copying import inside_a_transform


@pytest.fixture(params=["numpy", "native"])
def backend(request):
    return request.param


@pytest.fixture
def compile(backend):
    return functools.partial(ad.compile, backend=backend)


@pytest.fixture
def no_fallback(monkeypatch):
    """Going through the engine gives right answers too, and so would hide a broken back end."""
    call_plainly = ad.Compiled._call_plainly

    def only_inside_a_transform(*args):
        if not inside_a_transform.get():
            pytest.fail("fell back")
        return call_plainly(*args)

    monkeypatch.setattr(ad.Compiled, "_call_plainly", only_inside_a_transform)
