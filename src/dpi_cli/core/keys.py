"""Random keys from (seed, iteration, purpose), so evaluating and resuming never disturb training."""

import enum

import jax
import numpy as np
from jaxtyping import PRNGKeyArray


class Purpose(enum.IntEnum):
    INITIALIZE = 0
    START = 1
    COLLECT = 2
    UPDATE = 3
    EVALUATE = 4
    VARIANTS = 5
    WARM_START = 6
    HAND_OVER = 7


def derive_key(seed: int, iteration: int, purpose: Purpose) -> PRNGKeyArray:
    bits = np.random.SeedSequence([seed, iteration, purpose]).generate_state(2)
    return jax.random.wrap_key_data(jax.device_put(bits))


def host_generator(key: PRNGKeyArray) -> np.random.Generator:
    """A NumPy generator for work outside JAX."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))
