"""What both collectors do to a raw batch."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import TaskSpec
from dpi_cli.numerics.returns import discounted_sums


def mask_invalid(raw: Rollouts) -> Rollouts:
    """Mark idle steps and failed episodes invalid, and zero them so that no NaN reaches a learner."""
    failed = raw.stepped & (raw.failed | ~jnp.isfinite(raw.costs))
    continues = ~(raw.terminated | raw.truncated | raw.failed)
    fails_later = jax.vmap(jax.vmap(discounted_sums))(failed.astype(float), continues.astype(float)) > 0
    starts = jnp.concatenate([jnp.ones_like(continues[..., :1]), ~continues[..., :-1]], -1)
    # A non-finite cost does not end the episode, so the steps after it must go too.
    time = jnp.arange(failed.shape[-1])
    last_failure, last_start = (jax.lax.cummax(jnp.where(flags, time, -1), axis=2) for flags in (failed, starts))
    valid = raw.stepped & ~fails_later & (last_failure < last_start)
    first_failure = failed & (starts | (jnp.roll(last_failure, 1, -1) < last_start))

    def zeroed(values: jax.Array) -> jax.Array:
        return jnp.where(valid.reshape(valid.shape + (1,) * (values.ndim - 3)), values, jnp.zeros((), values.dtype))

    return jax.tree.map(zeroed, raw)._replace(valid=valid, stepped=raw.stepped, failed=first_failure)


def first_non_finite(raw: Rollouts, spec: TaskSpec, streaming: bool = False) -> str | None:
    """What broke in the first failed episode of a batch that is not yet masked, with the remedy."""
    batch: Any = jax.device_get(raw)
    broken = np.argwhere(batch.stepped & (batch.failed | ~np.isfinite(batch.costs)))
    if not len(broken):
        return None
    place = tuple(broken[0])
    after = "during an episode" if streaming else f"at step {place[-1] + 1}"
    for observation, when in ((batch.observations[place], "at the reset"), (batch.next_observations[place], after)):
        for entry in np.flatnonzero(~np.isfinite(observation)):
            name = spec.observation_names[entry]
            return f"Observation {name} is {_named(observation[entry])} {when}. Mend the environment there."
    if not np.isfinite(cost := batch.costs[place]):
        return f"The {'reward' if spec.has_reward else 'cost'} is {_named(cost)} {after}. Check its formula."
    return f"The observation grew beyond the range of float32 {after}. Shorten the environment's time step."


def _named(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinite"
