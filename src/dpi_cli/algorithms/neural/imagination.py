"""The expert of `aggrevated_neural`: short rollouts in the model, with a critic at their end.

The closed loop is linearised along each rollout with its noise held fixed (stochastic value gradients: Heess et al.
2015). x is the state's offset from the rollout, and u an offset to the policy's mean and log standard deviation.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from dpi_cli.algorithms.neural.critic import Values
from dpi_cli.algorithms.neural.schedule import Schedule
from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.structure import Structure
from dpi_cli.numerics.arrays import TINY, limit_norms
from dpi_cli.numerics.linearize import jacobians
from dpi_cli.numerics.riccati import Quadratic, Stage, riccati_step
from dpi_cli.policies.stochastic import GaussianPolicy, mean_and_log_deviation, surprisal

GRADIENT_LIMIT = 10.0
"""No rollout's value gradient may exceed this many times the mean. A tighter limit hides the risk of termination."""
CURVATURE = 0.3
"""The expert's cost for leaving the rollout by a standard deviation, as a share of the typical value gradient."""


class Trajectories(NamedTuple):
    states: Float[Array, "time+1 row state"]
    sensed: Float[Array, "time row state"]
    """What the policy read: the states, with the sensors' noise."""
    costs: Float[Array, "time row"]
    discounts: Values
    """The discount times the chance of going on, and its gradient at the state that was reached."""
    deviations: Float[Array, "time row action"]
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
    errors = schedule.noise_gain * model.draw_noise(length, len(starts), model_key)
    sensor_noise = structure and (
        structure.sensor_noise / controller.normalizer.scale * jax.random.normal(sensor_key, (length, *starts.shape))
    )

    def step(states: Array, noise: tuple) -> tuple[Array, tuple]:
        draw, error, sensor = noise

        def closed_loop(states: Array, offsets: Array) -> tuple[tuple, tuple]:
            outputs = mean_and_log_deviation(controller.network(states if sensor is None else states + sensor))
            mean, log_deviation = map(jnp.add, outputs, jnp.split(offsets, 2, -1), strict=True)
            latents = mean + jnp.exp(log_deviation) * draw
            actions = controller.action_transform(latents)
            reached, costs = model.step(states, actions, error, structure)
            surprisals = surprisal(controller.action_transform, latents, log_deviation, draw).mean(-1)
            return (reached, objective(reached, actions, costs, surprisals)), (jnp.exp(log_deviation), surprisals)

        offsets = jnp.zeros((len(draw), 2 * draw.shape[-1]))
        (reached, costs), pull_back, extras = jax.vjp(closed_loop, states, offsets, has_aux=True)
        return reached, (reached, costs, *extras, pull_back)

    reached, costs, deviations, surprisals, pull_back = jax.lax.scan(step, starts, (draws, errors, sensor_noise))[1]
    going_on, to_states = jax.vjp(lambda states: (1 - model.termination(states)) * schedule.discount, reached)
    discounts, states = Values(going_on, *to_states(jnp.ones_like(going_on))), jnp.concatenate([starts[None], reached])
    sensed = states[:-1] if sensor_noise is None else states[:-1] + sensor_noise
    return Trajectories(states, sensed, costs, discounts, deviations, surprisals, pull_back)


def evaluate_policy(
    trajectories: Trajectories, estimates: Values, trace_decay: float
) -> tuple[Values, Float[Array, "time row offset"]]:
    """Each state's lambda-return with its gradient over x, and its gradient over u.

    `estimates` are the critic's, at all states. This is the Riccati pass at trust region 0, which needs no Jacobians.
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


def solve_expert(
    trajectories: Trajectories,
    values: Values,
    gradients: Float[Array, "time row offset"],
    trace_decay: float,
    inverse_multiplier: ArrayLike,
) -> tuple[Float[Array, "time row offset"], Float[Array, ""]]:
    """The gradient over u of the LQR expert's disadvantage (equations 18 to 20), and the expert's mean KL.

    By the performance difference lemma, the expert may take the policy's own disadvantage, `gradients`, as its step
    cost. The KL's multiplier is relative to a typical gradient.
    """
    (rows, size), actions = trajectories.states.shape[1:], trajectories.deviations.shape[-1]
    weights, over_mean = trajectories.weights[:-1], gradients[..., :actions]

    def typical(vectors: Float[Array, "time row size"]) -> Float[Array, ""]:
        return jnp.average(jnp.linalg.norm(vectors, axis=-1), weights=weights) + TINY

    scale = typical(over_mean * trajectories.deviations)
    hessian = jnp.diag(jnp.pad(jnp.full(size, CURVATURE * typical(values.gradient[:-1]) / scale), (0, actions)))

    def step_back(later: Quadratic, step: tuple) -> tuple[Quadratic, tuple[Array, Array]]:
        gradient, deviations, discounts, pull_back = step
        transition = jacobians(lambda over: jnp.hstack(pull_back((over, jnp.zeros(rows)))), (rows, size))
        gradient = jnp.pad(gradient / scale, ((0, 0), (size, 0)))
        stage = Stage(transition[..., : size + actions], jnp.zeros(size), gradient, hessian)
        axes = (0, Stage(0, None, 0, None), 0, None, 0)  # pyright: ignore[reportArgumentType]
        value, expert = jax.vmap(riccati_step, axes)(later, stage, deviations, inverse_multiplier, discounts)
        return value, (scale * expert.cost_to_go.gradient[:, size:], expert.kl)

    nothing = Quadratic(jnp.zeros((rows, size)), jnp.zeros((rows, size, size)))
    steps = (over_mean, trajectories.deviations, trace_decay * trajectories.discounts.value, trajectories.pull_back)
    over_mean, kl = jax.lax.scan(step_back, nothing, steps, reverse=True)[1]
    return gradients.at[..., :actions].set(over_mean), jnp.average(kl, weights=weights)
