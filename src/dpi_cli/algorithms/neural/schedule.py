"""What changes over a run of `aggrevated_neural`. Nothing depends on the budget, so a longer run extends a shorter."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from dpi_cli.algorithms.neural.settings import NeuralSettings


class Schedule(NamedTuple):
    discount: Float[Array, " *variant"]
    model_noise: Float[Array, " *variant"]
    target_entropy: Float[Array, " *variant"]

    @classmethod
    def after(cls, steps: Array, terminates: Bool[Array, " *variant"], settings: NeuralSettings, horizon: int) -> Self:
        progress = steps / min(settings.anneal_steps, settings.anneal_episodes * horizon)

        def between(first: ArrayLike, last: ArrayLike, share: Array) -> Array:
            return jnp.add(first, jnp.minimum(share, 1) * jnp.subtract(last, first))

        # Looking far ahead from the start favours a policy that merely avoids termination.
        reach = jnp.where(terminates, between(settings.first_reach, 1, 2 * progress), 1)
        return cls(
            jnp.maximum(0, 1 - (1 - settings.discount_for(horizon)) / reach),
            between(settings.model_noise, settings.final_model_noise, progress),
            between(settings.entropy, settings.final_entropy, progress),
        )
