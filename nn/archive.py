"""The .npz file that holds a model: reading its arrays, and saying what is wrong with it."""

import io
from typing import Any

import numpy as np

FORMAT_VERSION = 2

Arrays = dict[str, Any]


class Unfit(Exception):
    """What is wrong with a file, as the rest of a sentence that begins with the file's name."""


def read(content: bytes) -> tuple[int, Arrays]:
    """A file's format version, and its arrays."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            version = file["format_version"].item()
            if version < 1 or version != int(version):
                raise ValueError(f"there is no format version {version}")
            since_2 = (
                ("buffer.", "optimizer", "resume.", "activations", "columns") if version > 1 else ()
            )
            ours = ("model.", *since_2)
            names = [name for name in file if name.startswith(ours) and version <= FORMAT_VERSION]
            arrays = {name: np.asarray(file[name]) for name in names}
    except Exception as error:  # A damaged archive fails in many ways, in zipfile, zlib and NumPy.
        raise Unfit("is truncated, damaged, or not a file that save() wrote") from error
    if version > FORMAT_VERSION:
        raise Unfit(
            f"has format version {version}, but this release reads up to version "
            f"{FORMAT_VERSION}: upgrade scalar-autodiff"
        )
    return version, arrays


def section(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays whose names begin so, by the rest of their names."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def text_in(arrays: Arrays, name: str, ndim: int) -> Any:
    """An array of text that has so many axes, as nested lists."""
    if name not in arrays or arrays[name].dtype.kind != "U" or arrays[name].ndim != ndim:
        raise Unfit(f"is damaged: the entry {name} is missing, or is not text")
    return arrays[name].tolist()
