"""What to write in place of NumPy code that cannot work on our numbers."""

FILLING = (
    "An array of floats cannot hold a derivative: start from np.zeros_like(x), not np.zeros(n); "
    "write np.stack([a, b]) for a list, and np.asanyarray(x) for np.asarray(x, float)"
)
_PLAIN_ARRAY = (
    "np.array([a, b]) and np.asarray(x) give arrays on which few of NumPy's functions work: write "
    "np.stack([a, b]), np.array(rows, like=x) or np.asanyarray(x). If the function has no "
    "derivative here, build it from those that have, such as ad.logsumexp, or use ad.primitive"
)
MASKING = "write np.where(mask, x, 0) for x[mask] or where=mask, and ad.pick(xs, i) for xs[i]"

# NumPy raises these errors without asking us, so its words are all that there is to go by.
_ABOUT_OBJECTS = [
    "dtype('O')",
    "loop of ufunc does not support",
    "not supported for the input types",
    "object arrays are not supported",
    "not 0j",  # SciPy's logsumexp takes them for complex numbers.
]
_ABOUT_MASKS = ["arrays used as indices must be", "from dtype('O') to dtype('bool')"]


def advise(error: Exception) -> None:
    """If this is NumPy's complaint about an array of objects, add the way out as a note."""
    is_new = _PLAIN_ARRAY not in getattr(error, "__notes__", ())
    if is_new and any(words in str(error) for words in _ABOUT_OBJECTS):
        error.add_note(_PLAIN_ARRAY)


def is_about_a_mask(error: Exception) -> bool:
    """Whether this is NumPy's complaint that it needed real bools or positions to select by."""
    return any(words in str(error) for words in _ABOUT_MASKS)
