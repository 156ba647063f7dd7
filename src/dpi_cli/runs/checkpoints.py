"""The two newest checkpoints of a run.

A large array is cut into blocks that are stored under their hashes, so data that has not changed is not written again.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from dpi_cli.errors import UserError
from dpi_cli.files import write_atomically
from dpi_cli.networks.tensors import encode_tensors, fill_tree, named_arrays, read_tensors
from dpi_cli.numerics.arrays import Tree

BLOCK_BYTES = 2**19


def _digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Checkpoints:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._blocks = directory / "blocks"
        self._newest: tuple[Path, set[str]] | None = None
        """The last checkpoint that this process read or wrote whole, and its blocks."""

    def save(self, iteration: int, tree: Any, notes: dict[str, Any]) -> None:
        path = self._directory / f"{iteration:09d}.safetensors"
        if self._newest and self._newest[0] == path:
            return
        self._blocks.mkdir(parents=True, exist_ok=True)
        previous, stored = self._newest or (None, set[str]())
        arrays, large, used = named_arrays(tree), {}, set[str]()
        for name in [name for name, array in arrays.items() if array.nbytes > BLOCK_BYTES]:
            array = arrays.pop(name)
            content, blocks = array.reshape(-1).view(np.uint8).data, []
            for start in range(0, array.nbytes, BLOCK_BYTES):
                block = content[start : start + BLOCK_BYTES]
                blocks.append(digest := _digest(block))
                if digest not in stored and digest not in used:
                    write_atomically(self._blocks / digest, bytes(block))
                used.add(digest)
            large[name] = {"dtype": array.dtype.name, "shape": array.shape, "blocks": blocks}
        write_atomically(path, encode_tensors(arrays, {"notes": notes, "large": large, "digest": _digest_all(arrays)}))
        self._newest = path, used

        for old in set(self._directory.glob("*.safetensors")) - {path, previous}:
            old.unlink()
        for block in self._blocks.iterdir():
            if block.name not in stored and block.name not in used:
                block.unlink()

    def restore(self, template: Tree, announce: Callable[[str], None]) -> tuple[Tree, dict[str, Any]] | None:
        """The newest whole checkpoint in the shape of `template`, with its notes."""
        for path in sorted(self._directory.glob("*.safetensors"), reverse=True):
            try:
                arrays, header = self._read(path)
            except (safetensors.SafetensorError, FileNotFoundError, KeyError, TypeError, ValueError):
                announce(f"Checkpoint {path.name} is damaged. Falling back to the previous checkpoint or the start.")
                continue
            try:
                tree = fill_tree(template, arrays)
            except (KeyError, ValueError) as error:
                raise UserError(
                    f"Checkpoint {path} does not fit this environment and algorithm ({error}). Choose another out=."
                ) from None
            self._newest = path, {block for layout in header["large"].values() for block in layout["blocks"]}
            return tree, header["notes"]
        return None

    def _read(self, path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = read_tensors(path)
        if _digest_all(arrays) != header["digest"]:
            raise ValueError("the arrays do not match their hash")
        for name, layout in header["large"].items():
            content = bytearray()
            for digest in layout["blocks"]:
                block = (self._blocks / Path(digest).name).read_bytes()
                if _digest(block) != digest:
                    raise ValueError("a block does not match its hash")
                content += block
            arrays[name] = np.frombuffer(content, layout["dtype"]).reshape(layout["shape"])
        return arrays, header


def _digest_all(arrays: dict[str, np.ndarray]) -> str:
    return _digest(b"".join(arrays[name].tobytes() for name in sorted(arrays)))
