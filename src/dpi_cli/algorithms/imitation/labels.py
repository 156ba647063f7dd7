"""What an expert says of states: a parabola in the action for each. Actions are in a controller's latent units."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float


class Labels(NamedTuple):
    """The cost-to-go of a latent z is (z - target)' curvature (z - target) / 2, plus a constant."""

    observations: Float[np.ndarray, "label state"]
    actions: Float[np.ndarray, "label latent"]
    """The expert's own."""
    targets: Float[np.ndarray, "label latent"]
    curvatures: Float[np.ndarray, "label latent latent"]

    @classmethod
    def zeros(cls, size: int, states: int, latents: int) -> Self:
        shapes = (states,), (latents,), (latents,), (latents, latents)
        return cls(*(np.zeros((size, *shape), np.float32) for shape in shapes))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> Self:
        return cls(*(np.concatenate(arrays, dtype=np.float32) for arrays in zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.observations)

    def take(self, rows: slice | np.ndarray) -> "Labels":
        return Labels(*(array[rows] for array in self))

    def put(self, rows: slice | np.ndarray, labels: "Labels") -> None:
        for array, values in zip(self, labels, strict=True):
            array[rows] = values
