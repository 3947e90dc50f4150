"""`Picture`: DOT text that Graphviz lays out when it is first looked at."""

import base64
import contextlib
import functools
import html
import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from autodiff.output.files import write_atomically
from autodiff.output.notation import LONGEST_NAME, printable

_one_at_a_time = threading.Lock()  # Graphviz keeps global state.


class Picture:
    """A drawing. It shows itself in a notebook, and `save` writes it to a file.

    Attributes:
        dot: Its source, in Graphviz's DOT language.
    """

    FONT = "Liberation Sans,Arial,Helvetica,sans-serif"  # All three have the same widths.

    def __init__(self, dot: str) -> None:
        self.dot = dot

    @functools.cached_property
    def svg(self) -> str:
        """The drawing as SVG text, on a transparent background."""
        svg = _render(self.dot, "svg").decode()
        # Graphviz's titles are internal names, which a browser would show as tooltips.
        return re.sub(r"<(!--.*?--|title>.*?</title)>\n", "", svg[svg.index("<svg") :], flags=re.S)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the drawing as .svg, .png, .pdf or .dot, by the path's extension."""
        extension = Path(path).suffix.lower()
        if extension in (".svg", ".dot"):
            content = (self.svg if extension == ".svg" else self.dot).encode()
        elif extension == ".png":
            content = _render(self.dot.replace("{", "{ dpi=144", 1), "png")
        elif extension == ".pdf":
            # The time of day would make every file differ. Spaces keep the file's offsets right.
            pdf = _render(self.dot, "pdf")
            content = re.sub(rb"/CreationDate \(.*?\)", lambda date: b" " * len(date[0]), pdf)
        else:
            raise ValueError(
                f"cannot tell the format of {path}: end it in .svg, .png, .pdf or .dot"
            )
        write_atomically(path, content)

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        return self.as_image("A drawing")

    def as_image(self, alt: str) -> str:
        """The drawing as an HTML image, with this description."""
        # A notebook that is not trusted hides SVG, but shows it as an image.
        source = "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()
        return f'<img alt="{html.escape(alt)}" style="max-width: 100%" src="{source}">'

    def __repr__(self) -> str:
        return "<Picture: it shows itself in a notebook; here, use .save('picture.svg')>"

    @staticmethod
    def text(words: object, longest: int = LONGEST_NAME) -> str:
        """Anybody's text, made safe to put inside an HTML-like label of DOT."""
        # Graphviz would expand \N and its like, and it drops a "]" unless that is an entity.
        # Quotes are escaped because pygraphviz obeys charset="…" wherever that stands.
        escaped = html.escape(printable(words, longest)).replace("\\", "\\\\")
        return escaped.replace("]", "&#93;") or " "


def can_render() -> bool:
    """Whether this machine has Graphviz, inside pygraphviz or as a program."""
    try:
        import pygraphviz  # noqa: F401
    except ImportError:
        return shutil.which("dot") is not None
    return True


def _render(dot: str, format: str) -> bytes:
    try:
        import pygraphviz
    except ImportError as error:
        if shutil.which("dot") is None:
            raise OSError(
                f"drawing needs Graphviz, and pygraphviz did not load ({error}). Install what is "
                "missing, or install Graphviz so that `dot` is on the PATH. "
                "The picture's .dot text needs neither"
            ) from error
        return _render_with_system_graphviz(dot, format)
    with _one_at_a_time, _silenced_stderr():
        return bytes(pygraphviz.AGraph(string=dot).draw(format=format, prog="dot"))


def _render_with_system_graphviz(dot: str, format: str) -> bytes:
    import graphviz

    return bytes(graphviz.pipe("dot", format, dot.encode(), quiet=True))


@contextlib.contextmanager
def _silenced_stderr() -> Iterator[None]:
    """Graphviz's C code complains about font settings straight to file descriptor 2."""
    if sys.__stderr__ is None:  # Python started without that descriptor, as pythonw does.
        yield
        return
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)
