"""The KL-regularised linear-quadratic regulator (Dual Policy Iteration, equations 18 to 20).

With z = (x, u), a reference policy u ~ N(0, diag(noise^2)) and a multiplier mu = 1 / temperature, minimise

    sum_t discount^t E[ gradient_t' z + z' hessian_t z / 2 + mu KL(expert_t(. | x) || reference) ]
    subject to  x_(t+1) = transition_t z + drift_t.

Temperature 0 evaluates the reference policy. A large one approaches plain LQR.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from dpi_cli.numerics.arrays import AnyArray

MOST_FUSED_SIZE = 8
"""Up to this many states and actions, calling a matrix product costs more than its arithmetic."""


class Stage(NamedTuple):
    """One step of the problem. `backward_pass` takes them stacked in time."""

    transition: Float[Array, "*time state state+action"]
    drift: Float[Array, "*time state"]
    gradient: Float[Array, "*time state+action"]
    hessian: Float[Array, "*time state+action state+action"]


class Quadratic(NamedTuple):
    """gradient' v + v' hessian v / 2."""

    gradient: Float[Array, "*batch size"]
    hessian: Float[Array, "*batch size size"]

    def __call__(self, point: Float[Array, "*batch size"]) -> Float[Array, " *batch"]:
        return jnp.sum(point * (self.gradient + 0.5 * jnp.sum(self.hessian * point[..., None, :], -1)), -1)


class Solution(NamedTuple):
    """The expert u ~ N(feedback x + feedforward, covariance), and its cost-to-go over z."""

    feedback: Float[Array, "*time action state"]
    feedforward: Float[Array, "*time action"]
    covariance: Float[Array, "*time action action"]
    cost_to_go: Quadratic
    kl: Float[Array, " *time"]
    """KL(expert || reference) at x = 0. NaN if the problem was not convex in u."""


def riccati_step(
    next_value: Quadratic, stage: Stage, noise: Float[Array, " action"], temperature: ArrayLike, discount: ArrayLike
) -> tuple[Quadratic, Solution]:
    """One step back in time: from the next state's value to this state's, and the expert between them."""
    states, actions = len(stage.drift), len(noise)
    dot = _fusible_dot if states + actions <= MOST_FUSED_SIZE else jnp.matmul
    weighted = dot(discount * stage.transition.T, next_value.hessian)
    gradient = stage.gradient + dot(discount * next_value.gradient, stage.transition) + dot(weighted, stage.drift)
    hessian = stage.hessian + dot(weighted, stage.transition)

    # In units of the reference's noise the expert's precision is I + temperature Quu, which is never singular.
    precision = jnp.eye(actions) + temperature * noise[:, None] * hessian[states:, states:] * noise
    inverse, log_determinant = _invert_positive_definite(precision)
    covariance = noise[:, None] * inverse * noise
    feedback = dot(-covariance, hessian[states:, :states]) * temperature
    feedforward = dot(-covariance, gradient[states:]) * temperature
    kl = 0.5 * (jnp.sum((feedforward / noise) ** 2) + jnp.trace(inverse) - actions + log_determinant)

    coupling = hessian[:states, states:]
    value_hessian = hessian[:states, :states] + dot(coupling, feedback)
    value = Quadratic(gradient[:states] + dot(coupling, feedforward), 0.5 * (value_hessian + value_hessian.T))
    return value, Solution(feedback, feedforward, covariance, Quadratic(gradient, hessian), kl)


def backward_pass(
    stages: Stage, noise: Float[Array, " action"], temperature: ArrayLike, discount: ArrayLike = 1.0
) -> Solution:
    """Solve one trajectory's problem, with no cost after its last stage."""
    states = stages.drift.shape[-1]
    nothing = Quadratic(jnp.zeros(states), jnp.zeros((states, states)))
    return jax.lax.scan(
        lambda value, stage: riccati_step(value, stage, noise, temperature, discount), nothing, stages, reverse=True
    )[1]


def _fusible_dot(left: Float[AnyArray, "..."], right: Float[Array, "..."]) -> Float[Array, "..."]:
    """`left @ right` for vectors and matrices, in a form that XLA merges with the operations around it."""
    return jnp.sum(left * right, -1) if right.ndim == 1 else jnp.sum(left[..., None] * right, -2)


def _invert_positive_definite(matrix: Float[Array, "size size"]) -> tuple[Float[Array, "size size"], Float[Array, ""]]:
    """The inverse and the log determinant, both NaN if the matrix is not positive definite."""
    factor = jnp.linalg.cholesky(matrix)
    inverse = jax.scipy.linalg.cho_solve((factor, True), jnp.eye(len(matrix)))
    return inverse, 2 * jnp.log(jnp.diagonal(factor)).sum()
