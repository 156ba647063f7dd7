"""A classifier for the chance that reaching an observation ends the episode."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.dynamics.model import Transitions
from dpi_cli.dynamics.replay import Replay
from dpi_cli.networks.mlp import MOST_GROWTH, Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.train_state import ADAM, TrainState
from dpi_cli.numerics.arrays import take

HIDDEN, LEARNING_RATE = 32, 1e-2
UPDATES, TERMINAL_ROWS, OTHER_ROWS = 40, 16, 96
INPUT_PENALTY, OUTPUT_PENALTY = 1e-2, 1e-5
"""A group lasso on the inputs (Yuan and Lin 2006) and a ridge on the output: few terminations are easily overfitted."""


def _logits(network: Mlp, states: Float[Array, "*batch state"]) -> Float[Array, " *batch"]:
    return 4 * network(states)[..., 0] - 3


class Termination(eqx.Module):
    classifier: TrainState
    count: Int[Array, ""]
    """All terminations so far, including those that the replay buffer has dropped."""

    @classmethod
    def random(cls, states: int, key: PRNGKeyArray) -> Self:
        return cls(TrainState.create(Mlp.random([states, HIDDEN, 1], "algebraic", key, 0.1), ADAM), jnp.int32(0))

    def __call__(self, states: Float[Array, "*batch state"]) -> Float[Array, " *batch"]:
        """Exactly zero until an episode has terminated."""
        return self.classifier.is_trained * jax.nn.sigmoid(_logits(self.classifier.network, states))

    def observe(self, rows: Transitions, old: Normalizer, new: Normalizer) -> Self:
        classifier = self.classifier.map(lambda network: network.renormalize_inputs(old, new, MOST_GROWTH))
        return type(self)(classifier, self.count + (rows.terminated & rows.valid).sum())

    def train(self, replay: Replay[Transitions], normalizer: Normalizer, key: PRNGKeyArray) -> Self:
        """Each terminal observation is paired with the one before it, which locates the boundary between the two."""
        terminal_key, other_key = jax.random.split(key)
        last = replay.sample_by(1.0 * replay.rows.terminated, UPDATES * TERMINAL_ROWS, terminal_key)
        others = replay.sample(UPDATES * OTHER_ROWS, other_key)

        def batches(*parts: Array) -> Array:
            return jnp.concatenate([part.reshape(UPDATES, -1, *part.shape[1:]) for part in parts], 1)

        observations = batches(last.next_observations, last.observations, others.next_observations)
        labels = batches(last.terminated, jnp.zeros_like(last.terminated), others.terminated)
        return self.fit(take(normalizer, slice(observations.shape[-1]))(observations), labels)

    def fit(self, states: Float[Array, "update row state"], labels: Bool[Array, "update row"]) -> Self:
        def loss(network: Mlp, index: Array) -> Float[Array, ""]:
            usage = jnp.sqrt(jnp.sum(network.weights[0] ** 2, 1) + 1e-8).sum()
            penalty = INPUT_PENALTY * usage + OUTPUT_PENALTY * jnp.sum(network.weights[1] ** 2)
            return (
                jnp.mean(optax.sigmoid_binary_cross_entropy(_logits(network, states[index]), labels[index])) + penalty
            )

        def descend(index: Array, classifier: TrainState) -> TrainState:
            return classifier.descend(jax.grad(loss)(classifier.network, index), LEARNING_RATE)

        # Without a positive label the penalty alone would act, and drive every weight to zero.
        updates = jnp.where(labels.any(), len(labels), 0)
        return type(self)(jax.lax.fori_loop(0, updates, descend, self.classifier), self.count)
