"""The expert of `aggrevated_neural`: a short look ahead in the world model, with a critic at its end.

The closed loop is linearised along each imagined trajectory, with its noise held fixed. x is the state's offset from
the trajectory, and u an offset to the policy's mean and log noise. Cost includes the entropy term throughout.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from dpi_cli.algorithms.neural.critic import Values
from dpi_cli.algorithms.neural.shaping import NoveltyBonus
from dpi_cli.core.structure import Structure
from dpi_cli.dynamics.world import WorldModel
from dpi_cli.numerics.arrays import TINY, limit_norms
from dpi_cli.numerics.riccati import Quadratic, Stage, riccati_step
from dpi_cli.policies.actor import Actor, mean_and_log_noise, surprisal

SLOPE_LIMIT = 10.0
"""No trajectory's gradient may exceed this many times the mean. A tighter limit hides the risk of falling."""
CURVATURE = 0.3
"""The expert's price for leaving the trajectory by a standard deviation, as a share of the typical slope."""


class Trajectories(NamedTuple):
    states: Float[Array, "time+1 row state"]
    sensed: Float[Array, "time row state"]
    """What the policy read: the states, with the sensors' noise."""
    costs: Float[Array, "time row"]
    discounts: Values
    """The discount times the chance of going on, and its gradient at the state that was reached."""
    noise: Float[Array, "time row action"]
    surprisals: Float[Array, "time row"]
    """The mean over the actions."""
    pull_back: Callable[[tuple[Array, Array]], tuple[Array, Array]]
    """Stacked in time: from gradients over the next state and the cost to gradients over x and u."""

    @property
    def weights(self) -> Float[Array, "time+1 row"]:
        """The discounted chance of reaching each state."""
        return jnp.cumprod(jnp.pad(self.discounts.cost, ((1, 0), (0, 0)), constant_values=1), 0)


class EntropyTerm(NamedTuple):
    """A step costs `price` for each nat by which each action's entropy falls short of `target`."""

    price: ArrayLike
    target: ArrayLike


def imagine(
    actor: Actor,
    model: WorldModel,
    known_cost: Callable[[Array, Array], Array] | None,
    entropy: EntropyTerm,
    discount: ArrayLike,
    starts: Float[Array, "row state"],
    length: int,
    key: PRNGKeyArray,
    noise_gain: ArrayLike = 1.0,
    structure: Structure | None = None,
    bonus: NoveltyBonus | None = None,
) -> Trajectories:
    rows, actions = len(starts), len(actor.action_transform.low)

    def closed_loop(states: Array, offsets: Array, draws: Array, sensor: Array | None) -> tuple[tuple, tuple]:
        mean, log_noise = mean_and_log_noise(actor.network(states if sensor is None else states + sensor))
        mean, log_noise = mean + offsets[:, :actions], log_noise + offsets[:, actions:]
        latents = mean + jnp.exp(log_noise) * draws[:, :actions]
        taken = actor.action_transform(latents)
        reached, costs = model.imagine(states, taken, draws[:, actions:], structure)
        if known_cost is not None:
            costs = jax.vmap(known_cost)(model.state_units.mean + model.state_units.scale * reached, taken)
        if bonus is not None:
            costs -= bonus(reached)
        surprisals = surprisal(actor.action_transform, latents, log_noise, draws[:, :actions]).mean(-1)
        costs += entropy.price * actions * (entropy.target - surprisals)
        return (reached, costs), (jnp.exp(log_noise), surprisals)

    def step(states: Array, drawn: tuple) -> tuple[Array, tuple]:
        (reached, costs), pull_back, extras = jax.vjp(
            lambda *point: closed_loop(*point, *drawn), states, jnp.zeros((rows, 2 * actions)), has_aux=True
        )
        return reached, (reached, costs, *extras, pull_back)

    action_key, model_key = jax.random.split(key)
    errors = noise_gain * model.draw_noise(length, rows, model_key)
    draws = jnp.dstack([actor.draw_noise(action_key, (length, rows)), errors])
    sensor = None
    if structure:
        spread = structure.sensor_noise / actor.normalizer.scale
        sensor = spread * jax.random.normal(jax.random.fold_in(key, 2), (length, *starts.shape))
    reached, costs, noise, surprisals, pull_back = jax.lax.scan(step, starts, (draws, sensor))[1]
    going_on, to_states = jax.vjp(lambda states: (1 - model.termination(states)) * discount, reached)
    discounts = Values(going_on, to_states(jnp.ones_like(going_on))[0])
    states = jnp.concatenate([starts[None], reached])
    sensed = states[:-1] if sensor is None else states[:-1] + sensor
    return Trajectories(states, sensed, costs, discounts, noise, surprisals, pull_back)


def evaluate_policy(
    trajectories: Trajectories, estimates: Values, trace_decay: float
) -> tuple[Values, Float[Array, "time row offset"]]:
    """Each state's lambda-return with its gradient over x, and its gradient over u.

    `estimates` are the critic's, at all states. This is the Riccati pass at trust region 0, which needs no Jacobians.
    """

    def step_back(later: Values, step: tuple) -> tuple[Values, tuple[Values, Array]]:
        costs, discounts, estimate, pull_back = step
        ahead = jax.tree.map(lambda guess, seen: guess + trace_decay * (seen - guess), estimate, later)
        slope = discounts.cost[:, None] * ahead.slope + discounts.slope * ahead.cost[:, None]
        slope, gradient = pull_back((limit_norms(slope, SLOPE_LIMIT), jnp.ones_like(costs)))
        values = Values(costs + discounts.cost * ahead.cost, slope)
        return values, (values, gradient)

    reached = jax.tree.map(lambda values: values[1:], estimates)
    steps = (trajectories.costs, trajectories.discounts, reached, trajectories.pull_back)
    values, gradients = jax.lax.scan(step_back, jax.tree.map(lambda values: values[-1], reached), steps, reverse=True)[
        1
    ]
    # The last state has no target but the critic's own estimate.
    return jax.tree.map(lambda seen, guess: jnp.concatenate([seen, guess[-1:]]), values, estimates), gradients


def consult_expert(
    trajectories: Trajectories,
    values: Values,
    gradients: Float[Array, "time row offset"],
    trace_decay: float,
    boldness: ArrayLike,
) -> tuple[Float[Array, "time row offset"], Float[Array, ""]]:
    """The gradient over u of the LQR expert's disadvantage (equations 18 to 20), and the expert's mean KL.

    By the performance difference lemma, the expert may take the policy's own disadvantage, `gradients`, as its step
    cost. `boldness` is the inverse of the KL's multiplier, in units of a typical gradient.
    """
    (rows, size), actions = trajectories.states.shape[1:], trajectories.noise.shape[-1]
    weights = trajectories.weights[:-1]

    def typical(vectors: Float[Array, "time row size"]) -> Float[Array, ""]:
        return jnp.sum(weights * jnp.linalg.norm(vectors, axis=-1)) / weights.sum() + TINY

    unit = typical(gradients[..., :actions] * trajectories.noise)
    curvature = CURVATURE * typical(values.slope[:-1]) / unit
    hessian = jnp.diag(jnp.pad(jnp.full(size, curvature), (0, actions)))

    def step_back(later: Quadratic, step: tuple) -> tuple[Quadratic, tuple[Array, Array]]:
        gradient, noise, discounts, pull_back = step
        to_state, to_offset = jax.vmap(lambda row: pull_back((jnp.tile(row, (rows, 1)), jnp.zeros(rows))), 0, 1)(
            jnp.eye(size)
        )
        transition = jnp.concatenate([to_state, to_offset[..., :actions]], -1)
        stage = Stage(transition, jnp.zeros(size), jnp.pad(gradient / unit, ((0, 0), (size, 0))), hessian)
        axes = (0, Stage(0, None, 0, None), 0, None, 0)  # pyright: ignore[reportArgumentType]
        value, solution = jax.vmap(riccati_step, axes)(later, stage, noise, boldness, trace_decay * discounts)
        return value, (unit * solution.cost_to_go.gradient[:, size:], solution.kl)

    nothing = Quadratic(jnp.zeros((rows, size)), jnp.zeros((rows, size, size)))
    steps = (gradients[..., :actions], trajectories.noise, trajectories.discounts.cost, trajectories.pull_back)
    over_mean, kl = jax.lax.scan(step_back, nothing, steps, reverse=True)[1]
    return gradients.at[..., :actions].set(over_mean), jnp.sum(weights * kl) / weights.sum()
