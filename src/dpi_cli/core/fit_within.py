"""`algo.fit_within`: the steps after a failure are not learned from, since they would drown the rest."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import TaskSpec

Ranges = Mapping[str, tuple[float | None, float | None]]


def steps_within(batch: Rollouts, ranges: Ranges, spec: TaskSpec) -> Bool[Array, "variant env time"]:
    """The valid steps until an episode's observation first leaves a range. Earlier batches are not remembered."""
    outside, ended = jnp.zeros_like(batch.valid), jnp.asarray(batch.terminated | batch.truncated | batch.failed)
    for name, (low, high) in ranges.items():
        values = batch.observations[..., spec.observation_names.index(name)]
        outside |= (values < (-jnp.inf if low is None else low)) | (values > (jnp.inf if high is None else high))
    episodes = jnp.cumsum(ended, -1) - ended
    latest_to_leave = jax.lax.cummax(jnp.where(outside & batch.valid, episodes, -1), axis=2)
    return batch.valid & (latest_to_leave < episodes)
