"""Trees of arrays to safetensors and back. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

DIGEST = "sha256"
"""The header's key for a digest of all the rest. Files of format version 1 have none."""


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    # safetensors writes an array's memory as it lies, so a transposed view must be put in C order first.
    return {_name(path): np.asarray(leaf, order="C") for path, leaf in jax.tree.leaves_with_path(tree)}


def fill_tree[Tree](template: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """`template` with each leaf replaced by the array of its name. Raises `KeyError` or `ValueError` on a misfit."""

    def fill(path: Any, leaf: Any) -> Any:
        array = arrays[_name(path)]
        if array.shape != np.shape(leaf):
            raise ValueError(f"{_name(path)} has shape {array.shape}, not {np.shape(leaf)}")
        return jax.numpy.array(array) if isinstance(leaf, jax.Array) else array

    return jax.tree.map_with_path(fill, template)


def encode_tensors(arrays: dict[str, np.ndarray], header: Mapping[str, Any]) -> bytes:
    return safetensors.numpy.save(arrays, {"dpi": json.dumps({**header, DIGEST: _digest(arrays, header)})})


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Raises `ValueError` if the file is damaged."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
            header = dict(json.loads(file.metadata()["dpi"]))
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from None
    if DIGEST not in header:  # format version 1, which called the action transform `actuator`
        return {name.replace("actuator.", "action_transform."): array for name, array in arrays.items()}, header
    if header[DIGEST] != _digest(arrays, header):
        raise ValueError("its content does not match its digest")
    return arrays, header


def _digest(arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps({key: header[key] for key in header if key != DIGEST}).encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.name} {arrays[name].shape}".encode() + arrays[name].tobytes())
    return digest.hexdigest()
