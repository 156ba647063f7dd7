"""What changes over a run of `aggrevated_neural`. Nothing depends on the budget, so a longer run extends a shorter."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from dpi_cli.algorithms.neural.settings import NeuralSettings

LEAST_MODEL_NOISE, LEAST_ENTROPY = 0.6, -1.0


class Schedule(NamedTuple):
    discount: Float[Array, " *variant"]
    model_noise: Float[Array, " *variant"]
    target_entropy: Float[Array, " *variant"]

    @classmethod
    def after(cls, steps: Array, terminates: Bool[Array, " *variant"], settings: NeuralSettings, horizon: int) -> Self:
        whole = float(settings.anneal_episodes * horizon)
        length = min(float(settings.anneal_steps), whole)
        progress = steps / length

        def between(first: ArrayLike, last: ArrayLike, share: Array) -> Array:
            return jnp.add(first, jnp.minimum(share, 1) * jnp.subtract(last, first))

        def annealed(first: float, last: float | None, least: float) -> Array:
            """Unless `last` is set, annealing that `anneal_steps` cuts short gets only part of the way to `least`.

            A long episode has more steps in which to fail, so its policy needs more margin.
            """
            if last is None:
                return between(first, least, jnp.minimum(steps, length) / whole)
            return between(first, last, progress)

        # Looking far ahead from the start favours a policy that merely avoids termination.
        reach = jnp.where(terminates, between(settings.first_reach, 1, 2 * progress), 1)
        return cls(
            jnp.maximum(0, 1 - (1 - settings.discount_for(horizon)) / reach),
            annealed(settings.model_noise, settings.final_model_noise, LEAST_MODEL_NOISE),
            annealed(settings.entropy, settings.final_entropy, LEAST_ENTROPY),
        )
