"""Actions in a controller's latent units, in which an expert's labels are kept."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float

from dpi_cli.core.task import TaskSpec
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.policies.controller import ActionTransform


class LatentSpace(NamedTuple):
    """A continuous action is measured in half ranges. A discrete one is 1 for the choice and -1 for the others."""

    low: Float[np.ndarray, " latent"]
    high: Float[np.ndarray, " latent"]
    action_transform: ActionTransform

    @classmethod
    def for_task(cls, spec: TaskSpec) -> Self:
        action_transform: Any = jax.device_get(jax.jit(lambda: ActionTransform.for_task(spec, "clip"))())
        if spec.choices:
            return cls(-np.ones(spec.choices, np.float32), np.ones(spec.choices, np.float32), action_transform)
        low, high = (
            (limit - action_transform.centre) / action_transform.half_range
            for limit in (action_transform.low, action_transform.high)
        )
        return cls(low, high, action_transform)

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def is_discrete(self) -> bool:
        return self.action_transform.squash == "argmax"

    def encode(self, actions: Float[AnyArray, "*batch action"]) -> Float[np.ndarray, "*batch latent"]:
        if self.is_discrete:
            return np.where(
                np.asarray(actions - self.action_transform.low) == np.arange(self.size), self.high, self.low
            )
        return np.clip((actions - self.action_transform.centre) / self.action_transform.half_range, self.low, self.high)

    def counted(self, outputs: Any, targets: Any) -> Any:
        """False where the output lies beyond the limit that the target is at: clipping makes it right."""
        above, below = (targets >= self.high) & (outputs > self.high), (targets <= self.low) & (outputs < self.low)
        return ~(above | below)

    def errors(self, outputs: Any, targets: Any) -> Any:
        return (outputs - targets) * self.counted(outputs, targets)


def weighted_products(
    first: Float[AnyArray, "label latent"],
    curvatures: Float[AnyArray, "label latent latent"],
    second: Float[AnyArray, "label latent"],
) -> Any:
    return (first[:, :, None] * curvatures * second[:, None, :]).sum((1, 2))
