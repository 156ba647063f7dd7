"""Noise for the actions of an exported controller, which has no generator of random numbers."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.policies.controller import ActionTransform

WAVES = 16
SLOWEST, FASTEST = 0.005, 0.45
"""In cycles a step."""
DEVIATION = 0.1
"""As a share of each action's half range."""


class Multisine(NamedTuple):
    """A sum of sines with random phases, as is usual in system identification (Pintelon and Schoukens 2012)."""

    frequencies: Float[np.ndarray, " wave"]
    offsets: Float[np.ndarray, " wave"]
    amplitudes: Float[np.ndarray, "wave action"]
    limits: Float[np.ndarray, "2 action"]

    @classmethod
    def random(cls, transform: ActionTransform, seed: int) -> Self:
        """Each action has its own frequency in each band, so that their effects can be told apart."""
        generator, actions = np.random.default_rng(seed), len(transform.low)
        bands = (np.arange(WAVES * actions) + generator.random(WAVES * actions)) / (WAVES * actions)
        amplitudes = np.tile(np.diag(transform.half_range), (WAVES, 1)) * DEVIATION * np.sqrt(2 / WAVES)
        parts = SLOWEST * (FASTEST / SLOWEST) ** bands, generator.random(len(bands)), amplitudes
        return cls(*(np.array(part, np.float32) for part in (*parts, [transform.low, transform.high])))

    @property
    def state_size(self) -> int:
        return len(self.frequencies)

    def __call__(
        self, action: Float[AnyArray, "*batch action"], turns: Float[AnyArray, "*batch wave"]
    ) -> tuple[Float[AnyArray, "*batch action"], Float[AnyArray, "*batch wave"]]:
        """The noisy action, and the next state. Whole turns are dropped, so that it keeps its precision."""
        arrays: Any = action.__array_namespace__()
        action = action + arrays.sin((turns + self.offsets) * np.float32(2 * np.pi)) @ self.amplitudes
        turns = turns + self.frequencies
        return arrays.minimum(arrays.maximum(action, self.limits[0]), self.limits[1]), turns - arrays.floor(turns)
