"""Named arrays of leaves, to and from an .npz file. The manual describes the format."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import autodiff as ad
from nn.arrays import data_of, set_data

FORMAT_VERSION = 1


def save(path: str | os.PathLike[str], state: Mapping[str, Any]) -> None:
    """Write the leaves' numbers."""
    file = io.BytesIO()
    # The prefix keeps users' names apart from ours, and from the keywords of np.savez.
    arrays: dict[str, Any] = {f"model.{name}": data_of(leaves) for name, leaves in state.items()}
    np.savez(file, format_version=FORMAT_VERSION, **arrays)
    ad.write_atomically(path, file.getvalue())


def load(path: str | os.PathLike[str], state: Mapping[str, Any]) -> None:
    """Set the leaves' numbers, once the whole file has proved to fit them."""
    arrays = _read(path)
    if arrays.keys() != state.keys():
        extra, lacking = sorted(arrays.keys() - state.keys()), sorted(state.keys() - arrays.keys())
        detail = f"the file lacks {lacking[0]}" if lacking else f"the model has no {extra[0]}"
        raise ValueError(f"{path} was saved from a model of another shape: {detail}")
    for name, leaves in state.items():
        if arrays[name].shape != leaves.shape:
            raise ValueError(
                f"{path} was saved from a model of another shape: {name} is "
                f"{arrays[name].shape} in the file, and {leaves.shape} in the model"
            )
        if arrays[name].dtype.kind not in "iuf" or np.isnan(arrays[name]).any():
            raise ValueError(f"{path} is damaged: {name} holds something that is not a number")
    for name, leaves in state.items():
        set_data(leaves.flat, arrays[name])


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    content = Path(path).expanduser().read_bytes()
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays = {
                name.removeprefix("model."): file[name]
                for name in file
                if name.startswith("model.")
            }
            version = int(file["format_version"])
    except Exception as error:  # A damaged archive fails in many ways, in zipfile, zlib and NumPy.
        raise ValueError(
            f"{path} is truncated, damaged, or not a file that save() wrote"
        ) from error
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this release reads version "
            f"{FORMAT_VERSION}: upgrade scalar-autodiff"
        )
    return arrays
