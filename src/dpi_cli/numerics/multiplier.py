"""The search for the trust region's Lagrange multiplier (Dual Policy Iteration, appendix B.2)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from dpi_cli.numerics.arrays import select

SMALLEST, LARGEST = 1e-6, 1e12
"""The multiplier's range, for costs scaled to be near 1."""
TOLERANCE = 0.1
MOST_TRIALS = 30


class Search[Expert](NamedTuple):
    multiplier: Float[Array, ""]
    kl: Float[Array, ""]
    expert: Expert
    feasible: Bool[Array, ""]
    """Whether the expert is inside the trust region. If not, no trial was, and it must not be used."""
    trials: Int[Array, ""]


def search_multiplier[Expert](
    solve: Callable[[Float[Array, ""]], tuple[Float[Array, ""], Expert]], target_kl: float, warm_start: ArrayLike
) -> Search[Expert]:
    """Find a multiplier at which `solve(multiplier) -> (kl, expert)` comes within 10% of `target_kl`.

    If none does, the result is the least multiplier tried that stayed inside. A non-finite KL counts as outside.
    """

    def unfinished(carry: tuple[Search[Expert], Array, Array, Array]) -> Bool[Array, ""]:
        best, _, low, high = carry
        close_enough = best.feasible & (best.kl >= (1 - TOLERANCE) * target_kl)
        return ~close_enough & (best.trials < MOST_TRIALS) & (high > 1.01 * low)

    def attempt(carry: tuple[Search[Expert], Array, Array, Array]) -> tuple[Search[Expert], Array, Array, Array]:
        best, multiplier, low, high = carry
        kl, expert = solve(multiplier)
        inside = kl <= (1 + TOLERANCE) * target_kl
        trial = Search(multiplier, kl, expert, inside, best.trials)
        best = select(inside | ~best.feasible, trial, best)._replace(trials=best.trials + 1)
        low, high = jnp.where(inside, low, multiplier), jnp.where(inside, multiplier, high)
        middle = jnp.sqrt(low * high)
        return best, jnp.where(inside, jnp.maximum(middle, 0.1 * high), jnp.minimum(middle, 10 * low)), low, high

    first = jnp.clip(jnp.float32(warm_start), SMALLEST, LARGEST)
    no_kl, no_expert = jax.tree.map(jnp.zeros_like, jax.eval_shape(solve, first))
    untried = Search(first, no_kl, no_expert, jnp.bool(False), jnp.int32(0))
    return jax.lax.while_loop(unfinished, attempt, (untried, first, jnp.float32(SMALLEST), jnp.float32(LARGEST)))[0]
