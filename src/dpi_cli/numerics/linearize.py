"""The linear-quadratic approximation of a control problem about given points (Li and Todorov 2004)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from dpi_cli.numerics.riccati import Quadratic, Stage


def jacobians(pull_back: Callable[[Array], Array], shape: tuple[int, ...]) -> Float[Array, "*batch output input"]:
    """Each row's Jacobian, from the vector-Jacobian product of a function that maps rows independently to `shape`."""
    return jax.vmap(lambda basis: pull_back(jnp.broadcast_to(basis, shape)), out_axes=-2)(jnp.eye(shape[-1]))


def linearize(
    step: Callable[[Array, Array], tuple[Array, Array]],
    states: Float[Array, "*batch state"],
    controls: Float[Array, "*batch action"],
    cost: Quadratic,
    drift: Float[Array, "*batch state"],
    scale: ArrayLike = 1.0,
) -> Stage:
    """The stages in x, the offset from `states` over `scale`, and u, the offset from `controls`.

    `step(states, controls)` gives the next states and the actions. `cost` is expanded over those two, joined, and is
    composed with the Jacobian of `step` as in the Gauss-Newton method.
    """
    size = states.shape[-1]
    scale = jnp.broadcast_to(scale, size)

    def outcome(offsets: Float[Array, "*batch state+action"]) -> Float[Array, "*batch state+action"]:
        return jnp.concatenate(step(states + scale * offsets[..., :size], controls + offsets[..., size:]), -1)

    outputs, pull_back = jax.vjp(outcome, jnp.zeros_like(cost.gradient))
    jacobian = jacobians(lambda cotangents: pull_back(cotangents)[0], outputs.shape)
    gradient, hessian = jnp.vecmat(cost.gradient, jacobian), jacobian.mT @ cost.hessian @ jacobian
    return Stage(jacobian[..., :size, :] / scale[:, None], drift / scale, gradient, hessian)
