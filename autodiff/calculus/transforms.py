"""Functions of functions: gradients, directional derivatives, Jacobians and Hessians.

An argument is a number, or a list, tuple, dict or NumPy array of them, nested at will. Results are
plain floats and float arrays, unless they depend on a Value from outside the call: then they are
Values, and can be differentiated again. No transform touches any `.grad`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, SupportsIndex

from autodiff.calculus.linearisation import Linearisation, linearise
from autodiff.calculus.wrapping import Aside, named
from autodiff.functions import many
from autodiff.functions.structure import Structure, as_array, flatten

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives `f`'s gradient in argument `argnums`, or in a tuple of them.

    With `has_aux`, `f` returns a pair (number, anything), and this gives (gradient, that thing).

    >>> grad(lambda x: x**3)(2.0), grad(grad(lambda x: x**3))(2.0)
    (12.0, 12.0)
    >>> grad(lambda p: p["w"] * p["x"])({"w": 2, "x": 5})
    {'w': 5.0, 'x': 2.0}
    """
    both = value_and_grad(f, argnums, has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, slopes = both(*args, **kwargs)
        return (slopes, value[1]) if has_aux else slopes

    return named(gradient, "grad", f, "The gradient")


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives `f`'s value and its gradient, from one call of `f`.

    With `has_aux`, `f` returns a pair (number, anything), and that pair is the value.

    >>> value_and_grad(lambda x: x[0] * x[1])([3.0, 4.0])
    (12.0, [4.0, 3.0])
    """
    require_function(f)
    if not isinstance(argnums, (SupportsIndex, Sequence)):
        raise TypeError(
            f"argnums is an argument's position. For the gradient at x: grad(f)({argnums})"
        )

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        aside = Aside(f) if has_aux else None
        linearisation = _record(aside or f, argnums, args, kwargs)
        require_one_number(linearisation.output_structure)
        adjoints = linearisation.pull_back([(linearisation.outputs[0], 1.0)])
        gradients = linearisation.input_structure.rebuild(adjoints)
        value = (linearisation.value(), aside.aux()) if aside else linearisation.value()
        return value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return named(both, "value_and_grad", f, "The value and the gradient")


def elementwise_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of the sum of `f`'s results. If `f` goes entry by entry, that is each slope.

    >>> elementwise_grad(lambda xs: [x**3 for x in xs])([1.0, 2.0])
    [3.0, 12.0]
    """
    require_function(f)

    def total(*args: Any, **kwargs: Any) -> Any:
        return many.sum(flatten(f(*args, **kwargs))[0])

    return named(grad(total, argnums), "elementwise_grad", f, "The slope at each entry")


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)` and its derivative in the direction `tangents`, by forward mode.

    >>> jvp(lambda x, y: x * y, (3.0, 4.0), (1.0, 0.0))
    (12.0, 4.0)
    """
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise TypeError(
            "primals and tangents are tuples, one entry per argument: jvp(f, (x,), (v,))"
        )
    linearisation = linearise(f, primals)
    direction = linearisation.input_structure.match(tuple(tangents), "the tuple of tangents")
    derivatives = linearisation.push_forward(zip(linearisation.inputs, direction, strict=True))
    return linearisation.value(), linearisation.output_structure.rebuild(derivatives)


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """`f(*primals)`, and a pullback from the result's adjoint to a tuple of the primals' adjoints.

    >>> value, pullback = vjp(lambda x, y: x * y, 3.0, 4.0)
    >>> value, pullback(1.0)
    (12.0, (4.0, 3.0))
    """
    linearisation = linearise(f, primals)

    def pullback(cotangent: Any) -> Any:
        seeds = linearisation.output_structure.match(cotangent, "the cotangent")
        adjoints = linearisation.pull_back(zip(linearisation.outputs, seeds, strict=True))
        return linearisation.input_structure.rebuild(adjoints)

    return linearisation.value(), pullback


def jacobian(
    f: Function,
    argnums: Argnums = 0,
    mode: Literal["auto", "forward", "reverse"] = "auto",
    has_aux: bool = False,
) -> Function:
    """The function that gives `f`'s Jacobian, an array of shape output + input.

    Forward mode takes a sweep per input, reverse mode one per output, and "auto" the fewer. A dict
    or a ragged list counts as the flat vector of its numbers. With a tuple of `argnums`, the result
    is a tuple of Jacobians. `has_aux` is as in `grad`.

    >>> jacobian(lambda x: [x[0] * x[1], x[1]])([3.0, 4.0])
    array([[4., 3.],
           [0., 1.]])
    """
    require_function(f)
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f"mode is 'auto', 'forward' or 'reverse', not {mode!r}")
    if has_aux:

        def with_aux(*args: Any, **kwargs: Any) -> Any:
            aside = Aside(f)
            return jacobian(aside, argnums, mode)(*args, **kwargs), aside.aux()

        return named(with_aux, "jacobian", f, "The Jacobian")
    if isinstance(argnums, Sequence):
        each = _each([jacobian(f, argnum, mode) for argnum in argnums])
        return named(each, "jacobian", f, "The Jacobians")

    def matrix(*args: Any, **kwargs: Any) -> Any:
        linearisation = _record(f, argnums, args, kwargs)
        inputs, outputs = linearisation.inputs, linearisation.outputs
        if mode == "forward" or (mode == "auto" and len(inputs) < len(outputs)):
            columns = [linearisation.push_forward([(node, 1.0)]) for node in inputs]
            entries = [entry for row in zip(*columns, strict=True) for entry in row]
        else:
            entries = [
                entry for node in outputs for entry in linearisation.pull_back([(node, 1.0)])
            ]
        output_shape = _shape(linearisation.output_structure, len(outputs))
        input_shape = _shape(linearisation.input_structure.children[0], len(inputs))
        return as_array(entries, output_shape + input_shape)

    return named(matrix, "jacobian", f, "The Jacobian")


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives `f`'s Hessian, an array of shape input + input.

    With a tuple of `argnums`, the result is a tuple of tuples of blocks.

    >>> hessian(lambda x: x[0] ** 2 * x[1])([3.0, 4.0])
    array([[8., 6.],
           [6., 0.]])
    """
    if isinstance(argnums, Sequence):
        blocks = _each([jacobian(grad(f, argnum), argnums) for argnum in argnums])
    else:
        blocks = jacobian(grad(f, argnums), argnums)
    return named(blocks, "hessian", f, "The Hessian")


def hvp(f: Function, x: Any, v: Any) -> Any:
    """`f`'s Hessian at `x` times `v`, for the cost of a few gradients. It is shaped like `x`.

    >>> hvp(lambda x: x[0] ** 2 * x[1], [3.0, 4.0], [1.0, 0.0])
    [8.0, 6.0]
    """
    return jvp(grad(f), (x,), (v,))[1]


def require_one_number(result: Structure) -> None:
    """Refuse a function's result unless it is a single number."""
    if result.shape != ():
        raise TypeError(
            f"a gradient needs a function that returns one number, but the result is {result}: "
            "add its numbers up with ad.sum, or use ad.jacobian"
        )


def _record(
    f: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> Linearisation:
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(-len(args) <= position < len(args) for position in positions):
        raise TypeError(f"argnums is {argnums}, but {len(args)} positional argument(s) were given")
    if len({position % len(args) for position in positions}) < len(positions):
        raise ValueError(f"argnums {argnums} names an argument twice")

    def of_chosen(*chosen: Any) -> Any:
        arguments = list(args)
        for position, argument in zip(positions, chosen, strict=True):
            arguments[position] = argument
        return f(*arguments, **kwargs)

    return linearise(of_chosen, [args[position] for position in positions])


def _each(functions: list[Function]) -> Function:
    return lambda *args, **kwargs: tuple(function(*args, **kwargs) for function in functions)


def _shape(structure: Structure, size: int) -> tuple[int, ...]:
    return (size,) if structure.shape is None else structure.shape


def require_function(f: Any) -> None:
    """Refuse anything that cannot be called."""
    if not callable(f):
        raise TypeError(
            f"expected a function, not a {type(f).__name__}. For a graph that is already "
            "recorded, call its backward() and read each leaf's .grad"
        )
