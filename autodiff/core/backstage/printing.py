"""Text that any standard output can take."""

import sys

_PLAIN_SIGNS = {"∂": "d", "×": "*", "·": "*", "…": "...", "′": "'"}


def for_stdout(text: str) -> str:
    """The text in letters that `print` can write. On Windows, a pipe has few of them."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for sign, plain in _PLAIN_SIGNS.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, plain)
    return text.encode(encoding, "backslashreplace").decode(encoding)
