"""The conservative update of a finite MDP's policy (Dual Policy Iteration, equation 6 and appendix B.1)."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from dpi_cli.numerics.bellman import Mdp, Table, evaluate_policy

HALVINGS = 10


def binary_features(states: int) -> Float[Array, "state feature"]:
    """Each state's bits as -1 and 1, and a constant."""
    bits = (jnp.arange(states)[:, None] >> jnp.arange((states - 1).bit_length())) & 1
    return jnp.hstack([2.0 * bits - 1, jnp.ones((states, 1))])


def classify(
    disadvantages: Table, weights: Float[Array, " state"], features: Literal["binary", "one_hot"], policy: Table
) -> Table:
    """Cost-sensitive one-against-all: regress each action's disadvantage on the features, and take the least.

    One-hot features fit every visited state exactly and say nothing of the others, which keep `policy`.
    """
    known, predicted = weights > 0, disadvantages
    if features == "binary":
        design = binary_features(len(weights))
        weighted = design.T * weights
        known = jnp.ones_like(known)
        predicted = design @ (jnp.linalg.pinv(weighted @ design, hermitian=True) @ (weighted @ disadvantages))
    return jnp.where(known[:, None], jax.nn.one_hot(predicted.argmin(-1), policy.shape[-1]), policy)


def mix(policy: Table, classifier: Table, step: ArrayLike) -> Table:
    """Equation 6. Dividing by the sum keeps rounding from piling up over the iterations."""
    mixture = (1 - step) * policy + step * classifier
    return jnp.divide(mixture, mixture.sum(-1, keepdims=True))


def search_step(model: Mdp, policy: Table, classifier: Table) -> Float[Array, ""]:
    """Of 1, 1/2, 1/4 and so on, the step whose mixture has the least cost under the model."""
    steps = 0.5 ** jnp.arange(HALVINGS + 1)
    return steps[jax.lax.map(lambda step: evaluate_policy(model, mix(policy, classifier, step)).level, steps).argmin()]
