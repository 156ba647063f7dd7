"""Trees of arrays to safetensors and back. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from dpi_cli.numerics.arrays import Tree


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    # safetensors writes an array's memory as it lies, so a transposed view must be put in C order first.
    return {_name(path): np.asarray(leaf, order="C") for path, leaf in jax.tree.leaves_with_path(tree)}


def fill_tree(template: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """`template` with each leaf replaced by the array of its name. Raises `KeyError` or `ValueError` on a misfit."""

    def fill(path: Any, leaf: Any) -> Any:
        array = arrays[_name(path)]
        if array.shape != np.shape(leaf):
            raise ValueError(f"{_name(path)} has shape {array.shape}, not {np.shape(leaf)}")
        return jax.numpy.array(array) if isinstance(leaf, jax.Array) else array

    return jax.tree.map_with_path(fill, template)


def encode_tensors(arrays: dict[str, np.ndarray], header: Mapping[str, Any]) -> bytes:
    return safetensors.numpy.save(arrays, {"dpi": json.dumps(header)})


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with safetensors.safe_open(path, "numpy") as file:
        # Format version 1 called the action transform `actuator`.
        arrays = {name.replace("actuator.", "action_transform."): file.get_tensor(name) for name in file.offset_keys()}
        return arrays, json.loads(file.metadata()["dpi"])
