"""The KL-constrained LQR expert on a learned model (Dual Policy Iteration, section 4.2).

The problem is posed along each rollout, in deviations from the closed loop: x is the normalised observation's offset
from the rollout, and u the latent's offset from the policy's mean. The policy itself is then u ~ N(0, noise^2).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from dpi_cli.core.cost import Cost
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.dynamics.model import DynamicsModel
from dpi_cli.numerics.arrays import TINY, masked_mean
from dpi_cli.numerics.multiplier import Search, search_multiplier
from dpi_cli.numerics.riccati import Quadratic, Stage, backward_pass
from dpi_cli.policies.stochastic import GaussianPolicy


class Advice(NamedTuple):
    """The expert at the visited states."""

    disadvantage: Quadratic
    """Over u, up to a constant."""
    shift: Float[Array, "episode time action"]
    """The mean of the expert's u."""
    variance: Float[Array, "episode time action"]


def linearize(model: DynamicsModel, policy: GaussianPolicy, cost: Cost, episodes: Rollouts, hindsight: bool) -> Stage:
    """Each step's dynamics and cost in (x, u). `episodes` has the axes (episode, time).

    With `hindsight` the plan keeps the action noise and model error that the rollout met, so it stays on the rollout.
    Without, it replaces both by their mean, zero, which is exact on a linear system.
    """
    controller, states = policy.controller, episodes.observations.shape[-1]
    scale = controller.normalizer.scale
    inputs = jnp.concatenate([episodes.observations, episodes.actions], -1)

    def stage(step: Rollouts, jacobian: Float[Array, "state state+action"], change: Float[Array, " state"]) -> Stage:
        actions = len(step.actions)
        to_observation = jnp.eye(states, states + actions) * scale[:, None]
        to_latent = jnp.hstack([jax.jacrev(controller.latent)(step.observations) * scale, jnp.eye(actions)])
        slope = jax.jvp(controller.action_transform, (step.latents,), (jnp.ones(actions),))[1]
        to_action = slope[:, None] * to_latent
        to_reached = to_observation + jacobian @ jnp.vstack([to_observation, to_action])
        to_arguments = jnp.vstack([to_reached, to_action])

        offset = jnp.zeros(states + actions)
        if not hindsight:
            drawn = step.latents - controller.latent(step.observations)
            model_error = step.next_observations - step.observations - change
            offset = -to_arguments[:, states:] @ drawn - jnp.pad(model_error, (0, actions))
        gradient, hessian = cost.expand(step.next_observations, step.actions)
        result = Stage(
            to_reached / scale[:, None],
            offset[:states] / scale,
            (gradient + hessian @ offset) @ to_arguments,
            to_arguments.T @ hessian @ to_arguments,
        )
        return jax.tree.map(lambda values: jnp.where(step.valid, values, 0), result)

    return jax.vmap(jax.vmap(stage))(episodes, model.jacobians(inputs), model.predict(inputs))


def cost_scale(stages: Stage, valid: Bool[Array, "episode time"]) -> Float[Array, ""]:
    """A typical step's sensitivity to the state and the action: the unit in which the multiplier is searched."""
    return masked_mean(jnp.linalg.norm(stages.gradient, axis=-1), valid) + TINY


def solve_expert(
    stages: Stage,
    valid: Bool[Array, "episode time"],
    noise: Float[Array, " action"],
    discount: float,
    target_kl: float,
    warm_start: ArrayLike,
) -> Search[Advice]:
    """Equation 18, with the KL measured at the policy's own states. A target of 0 evaluates the policy itself."""
    states, unit = stages.drift.shape[-1], cost_scale(stages, valid)

    def solve(multiplier: Float[Array, ""]) -> tuple[Float[Array, ""], Advice]:
        temperature = jnp.where(target_kl > 0, 1 / (multiplier * unit), 0)
        solution = jax.vmap(lambda stages: backward_pass(stages, noise, temperature, discount))(stages)
        gradient, hessian = solution.cost_to_go
        disadvantage = Quadratic(gradient[..., states:], hessian[..., states:, states:])
        variance = jnp.diagonal(solution.covariance, axis1=-2, axis2=-1)
        return masked_mean(solution.kl, valid), Advice(disadvantage, solution.feedforward, variance)

    search = search_multiplier(solve, target_kl, warm_start / unit)
    return search._replace(multiplier=jnp.where(target_kl > 0, search.multiplier * unit, jnp.inf))
