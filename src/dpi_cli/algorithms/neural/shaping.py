"""Suiting the learner to the task's cost, from the stored steps. The reported cost is always the task's own."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from dpi_cli.algorithms.neural.settings import NeuralSettings
from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.cost import QuadraticCost
from dpi_cli.core.task import TaskSpec
from dpi_cli.core.traced import is_zero
from dpi_cli.dynamics.model import Transitions
from dpi_cli.numerics.arrays import select

SAMPLES = 2048
LOW_QUANTILE, LEAST_LOG_SCALE = 0.25, 1e-3
LEAST_DIFFERENCE, ENOUGH_DIFFERING = 0.1, 0.2
"""The cost gives a hint if, in this share of the steps, another state would change it by this many deviations."""


def log_cost(costs: Float[Array, " *batch"], unit: ArrayLike) -> Float[Array, " *batch"]:
    """log(1 + cost / unit), which values each halving of a large cost equally. A unit of 0 gives the cost itself.

    It is mirrored below zero, where a negative weight can lead.
    """
    is_on, sign = jnp.greater(unit, 0), jnp.where(costs < 0, -1, 1)
    return jnp.where(is_on, sign * jnp.log1p(sign * costs / jnp.where(is_on, unit, 1)), costs)


def may_seek_novelty(settings: NeuralSettings, spec: TaskSpec) -> bool:
    """Whether the bonus is compiled in at all."""
    return spec.cost is None and not is_zero(settings.novelty)


class Shaping(NamedTuple):
    cost_unit: Float[Array, " *variant"]
    """Of `log_cost`."""
    cost_mean: Float[Array, " *variant"]
    cost_scale: Float[Array, " *variant"]
    """Both are of a step's cost, as it is learned on."""
    slope_weight: Float[Array, " *variant"]
    novelty: Float[Array, " *variant"]
    """In units of `cost_scale`."""

    @classmethod
    def measure(cls, model: WorldModel, settings: NeuralSettings, spec: TaskSpec, key: PRNGKeyArray) -> Self:
        replay, goes_on = model.dynamics.replay, model.termination.count == 0
        rows, costs = replay.sample(SAMPLES, key), replay.rows.costs
        unit, mean, scale = jnp.zeros(()), model.dynamics.target_normalizer.mean[-1], model.cost_scale

        # Any other cost may hold a penalty, for passing a limit or for terminating, which a logarithm would shrink.
        if isinstance(spec.cost, QuadraticCost) and not is_zero(settings.log_cost):
            low = jnp.quantile(rows.costs, LOW_QUANTILE, method="lower")
            unit = jnp.where(goes_on & (costs.min() >= 0), settings.log_cost * low, 0)
            shaped = log_cost(rows.costs, unit)
            mean, scale = select(unit > 0, (shaped.mean(), jnp.maximum(shaped.std(), LEAST_LOG_SCALE)), (mean, scale))

        # A cost that is flat has all its gradient in jumps, which imagined steps seldom meet. Fitting the critic to
        # those gradients would flatten it.
        flat_share = jnp.sum((costs[1:] == costs[:-1]) & replay.is_stored[1:]) / jnp.maximum(replay.size, 1)
        slope_weight = settings.critic.slope_weight * jnp.maximum(0, 1 - 2 * flat_share)

        novelty = jnp.zeros(())
        if may_seek_novelty(settings, spec):
            fade = jnp.maximum(0, 1 - replay.added / settings.novelty_steps)
            novelty = settings.novelty * fade * goes_on * jnp.maximum(0, 1 - _differing(model, rows) / ENOUGH_DIFFERING)
        return cls(unit, mean, scale, slope_weight, novelty)


def _differing(model: WorldModel, rows: Transitions) -> Float[Array, ""]:
    """The share of steps whose predicted cost changes if their action is taken in another state."""
    size = rows.changes.shape[-1]
    inputs = jnp.stack([rows.inputs, rows.inputs.at[:, :size].set(jnp.roll(rows.observations, 1, 0))])
    own, other = model.dynamics.predict(inputs[:, : SAMPLES // 8])[..., -1]
    return jnp.mean(jnp.abs(own - other) > LEAST_DIFFERENCE * model.cost_scale)
