"""Sums of future cost along one environment's steps."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def discounted_sums(terms: Float[Array, " time"], discounts: Float[Array, " time"]) -> Float[Array, " time"]:
    """sum_t = terms_t + discounts_t sum_(t+1), with nothing after the end."""

    def accumulate(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = step[0] + step[1] * later
        return total, total

    return jax.lax.scan(accumulate, jnp.zeros_like(terms[0]), (terms, discounts), reverse=True)[1]


def generalized_disadvantages(
    costs: Float[Array, " time"],
    values: Float[Array, " time"],
    next_values: Float[Array, " time"],
    terminated: Bool[Array, " time"],
    truncated: Bool[Array, " time"],
    discount: float,
    gae_lambda: float,
) -> Float[Array, " time"]:
    """GAE for costs. A truncated episode bootstraps from its next value, and a terminated one does not."""
    errors = costs + discount * jnp.where(terminated, 0, next_values) - values
    return discounted_sums(errors, jnp.where(terminated | truncated, 0, discount * gae_lambda))
