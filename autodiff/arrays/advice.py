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
_INDEXING = (
    "A compiled function cannot index with a mask or with positions that change: "
    "write np.where(mask, x, 0) for x[mask], and ad.pick(xs, i) for xs[i]"
)

# NumPy raises these errors without asking us, so its words are all that there is to go by.
_FOR_NUMPYS_WORDS = {
    "dtype('O')": _PLAIN_ARRAY,
    "loop of ufunc does not support": _PLAIN_ARRAY,
    "not supported for the input types": _PLAIN_ARRAY,
    "object arrays are not supported": _PLAIN_ARRAY,
    "arrays used as indices must be": _INDEXING,
}


def advise(error: Exception) -> None:
    """If this is NumPy's complaint about an array of objects, add the way out as a note."""
    for words, advice in _FOR_NUMPYS_WORDS.items():
        if words in str(error) and advice not in getattr(error, "__notes__", ()):
            error.add_note(advice)
