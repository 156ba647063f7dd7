"""What changes over a run of `aggrevated_neural`. Tables are interpolated over the steps so far, in task horizons."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from dpi_cli.algorithms.neural.settings import NeuralSettings

EFFECTIVE_HORIZON = {0: 0.2, 22: 0.6, 150: 1.0}
"""1 / (1 - discount), as a share of its final value. A long one at the start favours merely avoiding termination."""
LEAST_EFFECTIVE_HORIZON = 0.5
"""Applies until an episode has terminated."""
NOISE_GAIN = {15: 1.5, 40: 0.7}
"""The factor on the model's errors. Large noise smooths out local optima, but makes the final policy too cautious."""
NOISE_DECAY_SHARE = {1: 0.0, 2: 1.0}
"""How much of that decay applies, by the terminations per horizon: caution costs little where they are rare."""
MOST_COUNTED_HORIZONS = 50
"""Later steps do not dilute that rate, or the noise would return once the policy had stopped failing."""
EARLY_SHARE = {0: 1.0, 13.5: 0.1}
"""Of imagined starts, those from early in episodes. Without termination, failed states fill the rest of the data."""


class Schedule(NamedTuple):
    discount: Float[Array, " *variant"]
    noise_gain: Float[Array, " *variant"]
    early_share: Float[Array, " *variant"]

    @classmethod
    def after(cls, steps: Array, terminations: Array, settings: NeuralSettings, horizon: int) -> Self:
        now, terminates = steps / horizon, terminations > 0
        share = jnp.maximum(_along(EFFECTIVE_HORIZON, now), jnp.where(terminates, 0, LEAST_EFFECTIVE_HORIZON))
        discount = jnp.maximum(0, 1 - (1 - settings.discount_for(horizon)) / share)
        rate, most = terminations / jnp.clip(steps, 1, MOST_COUNTED_HORIZONS * horizon), max(NOISE_GAIN.values())
        gain = most + _along(NOISE_DECAY_SHARE, rate * horizon) * (_along(NOISE_GAIN, now) - most)
        return cls(discount, gain, jnp.where(terminates, min(EARLY_SHARE.values()), _along(EARLY_SHARE, now)))


def target_entropy(steps: ArrayLike, settings: NeuralSettings, horizon: int) -> Float[Array, ""]:
    annealed = jnp.minimum(steps, float(settings.anneal_steps)) / float(settings.anneal_episodes * horizon)
    return settings.entropy + jnp.minimum(annealed, 1) * (settings.final_entropy - settings.entropy)


def _along(points: dict, position: Float[Array, " *batch"]) -> Float[Array, " *batch"]:
    return jnp.interp(position, *jnp.array(list(points.items()), float).T)
