"""An expert's labels: for each state, a quadratic Q over the controller's latent (its action before the transform)."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from dpi_cli.core.task import TaskSpec
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.policies.controller import ActionTransform, Squash

SATURATED = 0.99
"""tanh never reaches a limit, so this share of the half range stands for it."""


class LatentSpace(NamedTuple):
    """A continuous action is measured in half ranges. A discrete one is 1 for the choice and -1 for the others."""

    low: Float[np.ndarray, " latent"]
    high: Float[np.ndarray, " latent"]
    squashed: Bool[np.ndarray, " latent"]
    """The entries that pass through tanh."""
    action_transform: ActionTransform

    @classmethod
    def for_task(cls, spec: TaskSpec, squash: Squash = "clip") -> Self:
        transform: Any = jax.device_get(jax.jit(lambda: ActionTransform.for_task(spec, squash))())
        if spec.choices:
            ones = np.ones(spec.choices, np.float32)
            return cls(-ones, ones, np.zeros(spec.choices, bool), transform)
        low, high = ((limit - transform.centre) / transform.half_range for limit in (transform.low, transform.high))
        squashed = np.isfinite(high - low) & (squash == "tanh")
        return cls(_unsquash(low, squashed), _unsquash(high, squashed), squashed, transform)

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def is_discrete(self) -> bool:
        return self.action_transform.squash == "argmax"

    def encode(self, actions: Float[AnyArray, "*batch action"]) -> Float[np.ndarray, "*batch latent"]:
        transform = self.action_transform
        if self.is_discrete:
            return np.where(np.asarray(actions - transform.low) == np.arange(self.size), self.high, self.low)
        return _unsquash((actions - transform.centre) / transform.half_range, self.squashed).clip(self.low, self.high)

    def counted(self, outputs: Any, targets: Any) -> Any:
        """False where the output lies beyond the limit that the target is at: clipping makes it right."""
        above, below = (targets >= self.high) & (outputs > self.high), (targets <= self.low) & (outputs < self.low)
        return ~(above | below)


def _unsquash(shares: Any, squashed: Bool[np.ndarray, " latent"]) -> Float[np.ndarray, "*batch latent"]:
    return np.where(squashed, np.arctanh(np.clip(shares, -SATURATED, SATURATED)), shares)


def bilinear(
    first: Float[AnyArray, "label latent"],
    curvatures: Float[AnyArray, "label latent latent"],
    second: Float[AnyArray, "label latent"],
) -> Any:
    return (first[:, :, None] * curvatures * second[:, None, :]).sum((1, 2))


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

    def take(self, rows: slice | np.ndarray) -> Labels:
        return Labels(*(array[rows] for array in self))


class Reservoir(NamedTuple):
    """The aggregated data set: every label while there is room, and after that a uniform sample of them."""

    storage: Labels
    seen: Int[np.ndarray, ""]

    @classmethod
    def empty(cls, capacity: int, states: int, latents: int) -> Self:
        return cls(Labels.zeros(capacity, states, latents), np.zeros((), np.int64))

    @property
    def kept(self) -> Labels:
        return self.storage.take(slice(int(self.seen)))

    def added(self, labels: Labels, generator: np.random.Generator) -> Reservoir:
        """Reservoir sampling. It writes into the storage, so this reservoir must not be used again."""
        numbers, capacity = self.seen + np.arange(labels.size), self.storage.size
        slots = np.where(numbers < capacity, numbers, generator.integers(numbers + 1))
        for array, values in zip(self.storage, labels, strict=True):
            array[slots[slots < capacity]] = values[slots < capacity]
        return Reservoir(self.storage, np.array(self.seen + labels.size))
