"""The labels of all rounds, in arrays of a fixed size."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from dpi_cli.algorithms.imitation.labels import Labels


class Aggregate(NamedTuple):
    """Every label while there is room, and after that a uniform sample of them."""

    storage: Labels
    seen: Int[np.ndarray, ""]

    @classmethod
    def empty(cls, capacity: int, states: int, latents: int) -> Self:
        return cls(Labels.zeros(capacity, states, latents), np.zeros((), np.int64))

    @property
    def kept(self) -> Labels:
        return self.storage.take(slice(int(self.seen)))

    def added(self, labels: Labels, generator: np.random.Generator) -> "Aggregate":
        """Reservoir sampling. It writes into the storage, so this aggregate must not be used again."""
        numbers, capacity = self.seen + np.arange(labels.size), self.storage.size
        slots = np.where(numbers < capacity, numbers, generator.integers(numbers + 1))
        self.storage.put(slots[slots < capacity], labels.take(slots < capacity))
        return Aggregate(self.storage, np.array(self.seen + labels.size))
