"""What `obj.f` gives, where `f` is a compiled function in the class."""

from typing import Any


class Method:
    """A compiled method of one object, which is then a part of the shape."""

    def __init__(self, compiled: Any, instance: Any) -> None:
        self.__func__, self.__self__, self.__doc__ = compiled, instance, compiled.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """The method's result."""
        return self.__func__(self.__self__, *args, **kwargs)

    def map(self, *args: Any) -> Any:
        """As `Compiled.map`."""
        return self.__func__.map(self.__self__, *args)

    def value_and_grad(self, /, *args: Any, **kwargs: Any) -> Any:
        """As `Compiled.value_and_grad`, in the first argument after `self`."""
        both = self.__func__._both_on_method
        both.calls_to_come = self.__func__.calls_to_come
        return both(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__func__"), name)

    def __reduce__(self) -> Any:
        return getattr, (self.__self__, self.__name__)
