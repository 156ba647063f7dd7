"""The KL-constrained LQR expert on a learned model (Dual Policy Iteration, section 4.2).

The problem is posed along each rollout, in deviations from the closed loop: x is the normalised observation's offset
from the rollout, and u the latent's offset from the policy's mean. The policy itself is then u ~ N(0, noise^2).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float

from dpi_cli.core.cost import Cost
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.dynamics.model import DynamicsModel
from dpi_cli.numerics.arrays import TINY, masked_mean, select
from dpi_cli.numerics.linearize import linearize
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


def closed_loop_stages(
    model: DynamicsModel, policy: GaussianPolicy, cost: Cost, episodes: Rollouts, hindsight: bool
) -> Stage:
    """Each step's dynamics and cost in (x, u). `episodes` has the axes (episode, time).

    With `hindsight` the plan keeps the action noise and model error that the rollout met, so it stays on the rollout.
    Without, it replaces both by their mean, zero, which is exact on a linear system.
    """
    controller, observations = policy.controller, episodes.observations

    def step(observations: Array, offsets: Array) -> tuple[Array, Array]:
        actions = controller.action_transform(controller.latent(observations) + offsets)
        return observations + model.predict(jnp.concatenate([observations, actions], -1)), actions

    noise, size = episodes.latents - controller.latent(observations), observations.shape[-1]
    drift = jnp.zeros_like(observations) if hindsight else step(observations, noise)[0] - episodes.next_observations
    gradient, hessian = jax.vmap(jax.vmap(cost.expand))(episodes.next_observations, episodes.actions)
    expansion = Quadratic(gradient + jnp.matvec(hessian[..., :size], drift), hessian)
    stages = linearize(step, observations, noise, expansion, drift, controller.normalizer.scale)
    if not hindsight:
        stages = stages._replace(
            drift=stages.drift - jnp.matvec(stages.transition[..., size:], noise),
            gradient=stages.gradient - jnp.matvec(stages.hessian[..., size:], noise),
        )
    return jax.vmap(jax.vmap(lambda valid, stage: select(valid, stage, optax.tree.zeros_like(stage))))(
        episodes.valid, stages
    )


def solve_expert(
    stages: Stage,
    valid: Bool[Array, "episode time"],
    noise: Float[Array, " action"],
    discount: float,
    target_kl: float,
    warm_start: ArrayLike,
) -> Search[Advice]:
    """Equation 18, with the KL measured at the policy's own states. A target of 0 evaluates the policy itself."""
    # The multiplier is searched relative to a typical step's gradient, so that the cost's scale does not matter.
    states, scale = stages.drift.shape[-1], masked_mean(jnp.linalg.norm(stages.gradient, axis=-1), valid) + TINY

    def solve(multiplier: Float[Array, ""]) -> tuple[Float[Array, ""], Advice]:
        temperature = jnp.where(target_kl > 0, 1 / (multiplier * scale), 0)
        solution = jax.vmap(lambda stages: backward_pass(stages, noise, temperature, discount))(stages)
        gradient, hessian = solution.cost_to_go
        disadvantage = Quadratic(gradient[..., states:], hessian[..., states:, states:])
        variance = jnp.diagonal(solution.covariance, axis1=-2, axis2=-1)
        return masked_mean(solution.kl, valid), Advice(disadvantage, solution.feedforward, variance)

    search = search_multiplier(solve, target_kl, warm_start / scale)
    return search._replace(multiplier=jnp.where(target_kl > 0, search.multiplier * scale, jnp.inf))
