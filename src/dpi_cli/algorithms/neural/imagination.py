"""Short rollouts in the model, with a critic at their end.

The closed loop is linearised along each rollout with its noise held fixed (stochastic value gradients: Heess et al.
2015). x is the state's offset from the rollout, and u an offset to the policy's mean and log standard deviation.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.algorithms.neural.critic import Values
from dpi_cli.algorithms.neural.schedule import Schedule
from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.structure import Structure
from dpi_cli.numerics.arrays import limit_norms
from dpi_cli.policies.stochastic import GaussianPolicy, mean_and_log_deviation, surprisal

GRADIENT_LIMIT = 10.0
"""No rollout's value gradient may exceed this many times the mean. A tighter limit hides the risk of termination."""


class Trajectories(NamedTuple):
    states: Float[Array, "time+1 row state"]
    sensed: Float[Array, "time row state"]
    """What the policy read: the states, with the sensors' noise."""
    costs: Float[Array, "time row"]
    discounts: Values
    """The discount times the chance of going on, and its gradient at the state that was reached."""
    surprisals: Float[Array, "time row"]
    """The mean over the actions."""
    pull_back: Callable[[tuple[Array, Array]], tuple[Array, Array]]
    """Stacked in time: from gradients over the next state and the cost to gradients over x and u."""

    @property
    def weights(self) -> Float[Array, "time+1 row"]:
        """The discounted chance of reaching each state."""
        return jnp.cumprod(jnp.pad(self.discounts.value, ((1, 0), (0, 0)), constant_values=1), 0)


def imagine(
    policy: GaussianPolicy,
    model: WorldModel,
    structure: Structure | None,
    objective: Callable[[Array, Array, Array | None, Array], Array],
    schedule: Schedule,
    starts: Float[Array, "row state"],
    length: int,
    key: PRNGKeyArray,
) -> Trajectories:
    """`objective(next states, actions, predicted costs, surprisals)` is the cost of a step."""
    controller, (action_key, model_key, sensor_key) = policy.controller, jax.random.split(key, 3)
    draws = policy.draw_noise(action_key, (length, len(starts)))
    errors = schedule.model_noise * model.draw_noise(length, len(starts), model_key)
    sensor_noise = structure and (
        structure.sensor_noise / controller.normalizer.scale * jax.random.normal(sensor_key, (length, *starts.shape))
    )

    def step(states: Array, noise: tuple) -> tuple[Array, tuple]:
        draw, error, sensor = noise

        def closed_loop(states: Array, offsets: Array) -> tuple[tuple, Array]:
            outputs = mean_and_log_deviation(controller.network(states if sensor is None else states + sensor))
            mean, log_deviation = map(jnp.add, outputs, jnp.split(offsets, 2, -1), strict=True)
            latents = mean + jnp.exp(log_deviation) * draw
            actions = controller.action_transform(latents)
            reached, costs = model.step(states, actions, error, structure)
            surprisals = surprisal(controller.action_transform, latents, log_deviation, draw).mean(-1)
            return (reached, objective(reached, actions, costs, surprisals)), surprisals

        offsets = jnp.zeros((len(draw), 2 * draw.shape[-1]))
        (reached, costs), pull_back, surprisals = jax.vjp(closed_loop, states, offsets, has_aux=True)
        return reached, (reached, costs, surprisals, pull_back)

    reached, costs, surprisals, pull_back = jax.lax.scan(step, starts, (draws, errors, sensor_noise))[1]
    going_on, to_states = jax.vjp(lambda states: (1 - model.termination(states)) * schedule.discount, reached)
    discounts, states = Values(going_on, *to_states(jnp.ones_like(going_on))), jnp.concatenate([starts[None], reached])
    sensed = states[:-1] if sensor_noise is None else states[:-1] + sensor_noise
    return Trajectories(states, sensed, costs, discounts, surprisals, pull_back)


def evaluate_policy(
    trajectories: Trajectories, estimates: Values, trace_decay: float
) -> tuple[Values, Float[Array, "time row offset"]]:
    """Each state's lambda-return with its gradient over x, and its gradient over u.

    `estimates` are the critic's, at all states.
    """

    def step_back(later: Values, step: tuple) -> tuple[Values, tuple[Values, Array]]:
        costs, discounts, estimate, pull_back = step
        ahead = jax.tree.map(lambda guess, seen: guess + trace_decay * (seen - guess), estimate, later)
        gradient = discounts.value[:, None] * ahead.gradient + discounts.gradient * ahead.value[:, None]
        over_state, over_offset = pull_back((limit_norms(gradient, GRADIENT_LIMIT), jnp.ones_like(costs)))
        values = Values(costs + discounts.value * ahead.value, over_state)
        return values, (values, over_offset)

    reached, last = jax.tree.map(lambda values: values[1:], estimates), Values(*(values[-1] for values in estimates))
    steps = (trajectories.costs, trajectories.discounts, reached, trajectories.pull_back)
    _, (values, gradients) = jax.lax.scan(step_back, last, steps, reverse=True)
    # The last state has no target but the critic's own estimate.
    return jax.tree.map(lambda seen, guess: jnp.concatenate([seen, guess[None]]), values, last), gradients
