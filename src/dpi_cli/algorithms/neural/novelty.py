"""A bonus for exploring, where the cost gives no hint of what to do."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dpi_cli.numerics.arrays import AnyArray

FREQUENCIES = 48
RIDGE = 1e-3


class NoveltyBonus(NamedTuple):
    """A reward for states unlike the visited ones: the log of their leverage in random Fourier features.

    This approximates a Gaussian process's variance under a squared-exponential kernel (Rahimi and Recht 2007).
    """

    frequencies: Float[Array, "state frequency"]
    whitening: Float[Array, "feature feature"]
    mean: Float[Array, ""]
    gain: Float[Array, ""]

    @classmethod
    def fit(cls, visited: Float[Array, "sample state"], entries: Bool[AnyArray, " state"], weight: Array) -> Self:
        """Over `visited` the bonus has mean 0 and deviation `weight`. It reads the states where `entries` holds."""
        # A fixed key keeps the features the same from one iteration to the next.
        frequencies = jax.random.normal(jax.random.key(1), (len(entries), FREQUENCIES))
        frequencies *= entries[:, None] / jnp.sqrt(entries.sum())
        features = _features(visited, frequencies)
        covariance = features.T @ features / len(features) + RIDGE * jnp.eye(2 * FREQUENCIES)
        whitening = jnp.linalg.inv(jnp.linalg.cholesky(covariance)).T
        scores = cls(frequencies, whitening, jnp.zeros(()), jnp.ones(()))(visited)
        return cls(frequencies, whitening, scores.mean(), weight / jnp.maximum(scores.std(), 1e-3))

    def __call__(self, states: Float[Array, "*batch state"]) -> Float[Array, " *batch"]:
        leverage = jnp.sum((_features(states, self.frequencies) @ self.whitening) ** 2, -1)
        return self.gain * (jnp.log(leverage) - self.mean)


def _features(states: Float[Array, "*batch state"], frequencies: Array) -> Float[Array, "*batch feature"]:
    phases = states @ frequencies
    return jnp.concatenate([jnp.cos(phases), jnp.sin(phases)], -1)
