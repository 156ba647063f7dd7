"""Value iteration on a finite MDP with sparse transitions. Costs are minimised."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

Table = Float[Array, "state action"]
Values = Float[Array, " state"]

TOLERANCE = 50
"""In units of the number format's precision."""


class Mdp(NamedTuple):
    successors: Int[Array, "slot state action"]
    probabilities: Float[Array, "slot state action"]
    """Whatever a pair's slots leave short of 1 is spread evenly over all states."""
    costs: Table
    discount: ArrayLike

    def action_values(self, values: Values) -> Table:
        mean = values.mean()
        return self.costs + self.discount * (mean + jnp.sum(self.probabilities * (values - mean)[self.successors], 0))


class Solution(NamedTuple):
    """The values are `level + relative`. The two stay apart because a long horizon makes the level swamp the rest."""

    level: Float[Array, ""]
    relative: Values


def iterate_values(mdp: Mdp, choose: Callable[[Table], Values]) -> Solution:
    """The fixed point of V = choose(Q), where adding a constant to Q adds it to `choose`.

    A sweep's change soon becomes the same in every state, and the remaining sweeps then sum to a geometric series.
    So the work follows how fast the MDP mixes, and hardly depends on the discount.
    """

    def sweep(carry: tuple[Solution, Array, Array]) -> tuple[Solution, Array, Array]:
        (_, values), spread, _ = carry
        updated = choose(mdp.action_values(values))
        change, mean = updated - values, updated.mean()
        level = mean + change.mean() * mdp.discount / (1 - mdp.discount)
        return Solution(level, updated - mean), jnp.ptp(change), spread

    def unfinished(carry: tuple[Solution, Array, Array]) -> Bool[Array, ""]:
        # Every sweep shrinks the spread, until rounding takes over.
        _, spread, previous = carry
        return (spread > TOLERANCE * precision.eps) & (spread < previous)

    zeros, precision = jnp.zeros_like(mdp.costs[:, 0]), jnp.finfo(mdp.costs.dtype)
    start = Solution(zeros[0], zeros), zeros[0] + precision.max, zeros[0] + jnp.inf
    return jax.lax.while_loop(unfinished, sweep, start)[0]


def evaluate_policy(mdp: Mdp, policy: Table) -> Solution:
    return iterate_values(mdp, lambda action_values: jnp.sum(policy * action_values, -1))


def optimal_values(mdp: Mdp) -> Solution:
    return iterate_values(mdp, lambda action_values: action_values.min(-1))


def disadvantages(mdp: Mdp, policy: Table) -> Table:
    action_values = mdp.action_values(evaluate_policy(mdp, policy).relative)
    return action_values - jnp.sum(policy * action_values, -1, keepdims=True)


def regularized_policy(mdp: Mdp, reference: Table, multiplier: ArrayLike) -> tuple[Table, Values]:
    """The optimum under the cost c + multiplier x KL(policy || reference), and its KL in each state.

    This is equation 20 of Dual Policy Iteration. The policy is proportional to reference x exp(-Q / multiplier).
    """

    def tilt(action_values: Table) -> tuple[Values, Table, Table]:
        least = jnp.where(reference > 0, action_values, jnp.inf).min(-1)
        exponents = jnp.minimum((least[:, None] - action_values) / multiplier, 0)
        return least, exponents, reference * jnp.exp(exponents)

    def soft_minimum(action_values: Table) -> Values:
        least, _, weights = tilt(action_values)
        return least - multiplier * jnp.log(weights.sum(-1))

    _, exponents, weights = tilt(mdp.action_values(iterate_values(mdp, soft_minimum).relative))
    policy = weights / weights.sum(-1, keepdims=True)
    return policy, jnp.sum(policy * exponents, -1) - jnp.log(weights.sum(-1))
