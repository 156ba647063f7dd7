"""Natural-gradient steps inside a trust region (Dual Policy Iteration, equations 15 and 16)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from dpi_cli.numerics.arrays import TINY, masked_mean, select
from dpi_cli.policies.stochastic import StochasticPolicy
from dpi_cli.settings.natural_gradient import NaturalGradientSettings

Scalar = Float[Array, ""]
Flat = Float[Array, " parameter"]

AIM = 0.9
"""The share of the trust region that a step aims for, so that it is seldom cut for a slight overshoot."""
BACKTRACK = 0.85
MOST_BACKTRACKS = 40


class Score(NamedTuple):
    loss: Scalar
    distance: Scalar
    """From where the update began."""


class UpdateReport(NamedTuple):
    improvement: Scalar
    distance: Scalar
    nonfinite_gradients: Int[Array, ""]


def fisher_product(
    coordinates: Callable[[Flat], Float[Array, "sample coordinate"]], point: Flat
) -> Callable[[Flat], Flat]:
    """v -> F v, where F is the mean of J'J over the samples and J is the Jacobian of `coordinates` at `point`."""
    values, forward = jax.linearize(coordinates, point)
    backward = jax.linear_transpose(forward, point)
    return lambda vector: backward(forward(vector) / len(values))[0]


def natural_gradient_update[Tree](
    parameters: Tree,
    score: Callable[[Tree], Score],
    coordinates: Callable[[Tree], Float[Array, "sample coordinate"]],
    radius: ArrayLike,
    settings: NaturalGradientSettings,
) -> tuple[Tree, UpdateReport]:
    """Lower the loss while the distance stays within `radius`. If no step does, the parameters are untouched."""
    start, unflatten = ravel_pytree(parameters)

    def flat_score(point: Flat) -> Score:
        return score(unflatten(point))

    def take_step(point: Flat, number: Int[Array, ""]) -> tuple[Flat, tuple[Score, Score, Array]]:
        (loss, distance), gradient = jax.value_and_grad(flat_score, has_aux=True)(point)
        before = Score(loss, distance)
        gradient /= jnp.abs(gradient).max() + TINY  # only its direction matters, and the cost's scale is arbitrary
        fisher = fisher_product(lambda point: coordinates(unflatten(point)), point)
        direction, _ = jax.scipy.sparse.linalg.cg(
            lambda vector: fisher(vector) + settings.damping * vector, gradient, maxiter=settings.cg_steps
        )
        step = direction * jnp.sqrt(2 * AIM * radius / settings.steps / (direction @ gradient))  # equation 16
        # k steps of size beta / k can add up to k beta, so each is held to its share of the distance from the start.
        point, after = _line_search(flat_score, point, before, step, radius * number / settings.steps)
        return point, (before, after, ~jnp.isfinite(gradient).all())

    point, (before, after, nonfinite) = jax.lax.scan(take_step, start, jnp.arange(1, settings.steps + 1))
    return unflatten(point), UpdateReport(before.loss[0] - after.loss[-1], after.distance[-1], nonfinite.sum())


def _line_search(
    score: Callable[[Flat], Score], point: Flat, before: Score, step: Flat, radius: ArrayLike
) -> tuple[Flat, Score]:
    """Shrink the step until it is allowed, and then for as long as shrinking helps. NaN is never accepted."""

    def attempt(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        trial, best_point, best, _ = carry
        candidate = point - BACKTRACK**trial * step
        result = score(candidate)
        better = (result.distance <= radius) & (result.loss < best.loss)
        done = (~better & (best.loss < before.loss)) | (trial == MOST_BACKTRACKS)
        return trial + 1, *select(better, (candidate, result), (best_point, best)), done

    _, point, after, _ = jax.lax.while_loop(lambda carry: ~carry[-1], attempt, (0, point, before, jnp.bool(False)))
    return point, after


def spread_sample(mask: Bool[Array, " sample"], size: int) -> Int[Array, " chosen"]:
    """At most `size` indices, evenly spaced over the true entries of `mask`."""
    size = min(size, len(mask))
    counts = jnp.cumsum(mask)
    return jnp.searchsorted(counts, (jnp.arange(size) + 0.5) * (counts[-1] / size))


def improve_policy[PolicyType: StochasticPolicy](
    policy: PolicyType,
    observations: Float[Array, "sample state"],
    mask: Bool[Array, " sample"],
    losses: Callable[[Any], Float[Array, " sample"]],
    radius: ArrayLike,
    settings: NaturalGradientSettings,
    anchor: Any = None,
) -> tuple[PolicyType, UpdateReport]:
    """Equation 15: lower the mean of `losses(distribution)` within a mean KL of `radius` from `anchor`, or `policy`."""
    anchor = anchor or policy.distribution(observations)
    fisher_observations = observations[spread_sample(mask, settings.fisher_samples)]

    def score(parameters: Any) -> Score:
        distribution = policy.with_parameters(parameters).distribution(observations)
        return Score(masked_mean(losses(distribution), mask), masked_mean(anchor.kl(distribution), mask))

    def coordinates(parameters: Any) -> Float[Array, "sample coordinate"]:
        return policy.with_parameters(parameters).distribution(fisher_observations).fisher_coordinates()

    parameters, report = natural_gradient_update(policy.parameters(), score, coordinates, radius, settings)
    return policy.with_parameters(parameters), report
