"""The two newest checkpoints of a run: the state to go on from, and a copy of the run's files.

Large arrays and the copies are cut into blocks that are stored under their hashes, so data that has not changed is
not written again.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpi_cli.files import make_own_directory, write_atomically
from dpi_cli.networks.tensors import DIGEST, encode_tensors, read_tensors

BLOCK_BYTES = 2**19


class Checkpoint(NamedTuple):
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any]
    copies: dict[str, bytes]
    """The run's files by name. Format version 1 kept none."""


class Checkpoints:
    def __init__(self, directory: Path) -> None:
        self._directory, self._blocks = directory, directory / "blocks"
        self._kept: dict[Path, set[str]] = {}
        """The checkpoints that this process read or wrote whole, oldest first, with their blocks."""

    def save(self, iteration: int, checkpoint: Checkpoint) -> None:
        self._make_directories()
        small = {name: array for name, array in checkpoint.arrays.items() if array.nbytes <= BLOCK_BYTES}
        large = {
            name: {
                "dtype": array.dtype.name,
                "shape": array.shape,
                "blocks": self._store(array.ravel().view("u1").data),
            }
            for name, array in checkpoint.arrays.items()
            if name not in small
        }
        header = {"notes": checkpoint.notes, "large": large}
        self._write(self._directory / f"{iteration:09d}.safetensors", small, header, checkpoint.copies)

    def replace_copies(self, copies: Mapping[str, bytes]) -> None:
        """Put newer files into the checkpoint that was saved last."""
        path = list(self._kept)[-1]
        self._write(path, *read_tensors(path), copies)

    def newest(self, announce: Callable[[str], None] = lambda message: None) -> Checkpoint | None:
        """The newest that is whole."""
        for path in sorted(self._paths(), reverse=True):
            try:
                arrays, header = read_tensors(path)
                if DIGEST not in header and header["digest"] != _format_1_digest(arrays):
                    raise ValueError("the arrays do not match their hash")
                for name, layout in header["large"].items():
                    arrays[name] = np.frombuffer(self._load(layout["blocks"]), layout["dtype"]).reshape(layout["shape"])
                copies = {name: bytes(self._load(blocks)) for name, blocks in header.get("copies", {}).items()}
                self._kept = {path: _blocks_of(header)}
                return Checkpoint(arrays, header["notes"], copies)
            except FileNotFoundError, KeyError, TypeError, ValueError:
                announce(f"Checkpoint {path.name} is damaged.")
        return None

    def _paths(self) -> Iterator[Path]:
        return self._directory.glob("[0-9]" * 9 + "*.safetensors")

    def _make_directories(self) -> None:
        """A link is read but not written through, so what it held is stored again."""
        make_own_directory(self._directory)
        if make_own_directory(self._blocks):
            self._kept = {}

    def _write(
        self, path: Path, arrays: dict[str, np.ndarray], header: dict[str, Any], copies: Mapping[str, bytes]
    ) -> None:
        header = header | {"copies": {name: self._store(memoryview(content)) for name, content in copies.items()}}
        write_atomically(path, encode_tensors(arrays, header))
        self._kept = dict(list((self._kept | {path: _blocks_of(header)}).items())[-2:])
        used = set[str]().union(*self._kept.values())
        for old in [*self._paths(), *self._blocks.iterdir()]:
            is_ours = old.parent == self._directory or re.fullmatch(r"\.?[0-9a-f]{32}(\.partial)?", old.name)
            if is_ours and old not in self._kept and old.name not in used:
                old.unlink()

    def _store(self, content: memoryview) -> list[str]:
        stored, digests = set[str]().union(*self._kept.values()), []
        for start in range(0, len(content), BLOCK_BYTES):
            block = content[start : start + BLOCK_BYTES]
            digests.append(digest := _digest(block))
            if digest not in stored:
                write_atomically(self._blocks / digest, bytes(block))
                stored.add(digest)
        return digests

    def _load(self, digests: list[str]) -> bytearray:
        content = bytearray()
        for digest in digests:
            block = (self._blocks / Path(digest).name).read_bytes()
            if _digest(block) != digest:
                raise ValueError("a block does not match its hash")
            content += block
        return content


def _blocks_of(header: Mapping[str, Any]) -> set[str]:
    lists = [*(layout["blocks"] for layout in header["large"].values()), *header.get("copies", {}).values()]
    return set[str]().union(*lists)


def _digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _format_1_digest(arrays: Mapping[str, np.ndarray]) -> str:
    names = sorted(arrays, key=lambda name: name.replace("action_transform.", "actuator."))
    return _digest(b"".join(arrays[name].tobytes() for name in names))
