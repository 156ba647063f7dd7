"""A network of the dynamics, fitted to all recent experience and linearised wherever it is needed."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.dynamics.model import DynamicsModel, Transitions
from dpi_cli.dynamics.replay import Replay
from dpi_cli.dynamics.settings import NetworkModelSettings
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import merge_leading, select

HUBER_WIDTH = 0.2
"""In standard deviations of the change. Contacts make outliers that a squared loss would chase."""
WEIGHT_DECAY = 0.02
STATISTICS_RATE = 0.1


class NetworkModel(DynamicsModel):
    network: Mlp
    input_units: Normalizer
    change_units: Normalizer
    optimizer_state: Any
    memory: Replay[Transitions]
    settings: NetworkModelSettings = eqx.field(static=True)

    @classmethod
    def random(cls, settings: NetworkModelSettings, states: int, actions: int, key: PRNGKeyArray) -> Self:
        network = Mlp.random([states + actions, *settings.hidden, states], "silu", key)
        units = Normalizer.identity(states + actions), Normalizer.identity(states)
        memory = Replay.empty(Transitions.empty((settings.memory,), states, actions))
        return cls(network, *units, _optimizer(settings).init(network), memory, settings)

    def fit(self, episodes: Transitions, key: PRNGKeyArray) -> Self:
        rows = merge_leading(episodes, 2)
        model = dataclasses.replace(self._adapted_to(rows), memory=self.memory.add(rows, rows.valid))

        def loss(network: Mlp, batch: Transitions) -> Float[Array, ""]:
            errors = network(model.input_units(batch.inputs)) - model.change_units(batch.changes)
            return jnp.mean(optax.huber_loss(errors, delta=HUBER_WIDTH))

        def descend(carry: tuple[Any, Any], key: PRNGKeyArray) -> tuple[tuple[Any, Any], None]:
            network, optimizer_state = carry
            gradient = jax.grad(loss)(network, model.memory.sample(self.settings.batch_size, key))
            change, optimizer_state = _optimizer(self.settings).update(gradient, optimizer_state, network)
            return (optax.apply_updates(network, change), optimizer_state), None

        keys = jax.random.split(key, self.settings.updates)
        (network, optimizer_state), _ = jax.lax.scan(descend, (model.network, model.optimizer_state), keys)
        return dataclasses.replace(model, network=network, optimizer_state=optimizer_state)

    def predict(self, inputs: Float[Array, "*batch state+action"]) -> Float[Array, "*batch state"]:
        return self.network(self.input_units(inputs)) * self.change_units.scale + self.change_units.mean

    def jacobians(
        self, inputs: Float[Array, "episode time state+action"]
    ) -> Float[Array, "episode time state state+action"]:
        return jax.vmap(jax.vmap(jax.jacrev(self.predict)))(inputs)

    def _adapted_to(self, rows: Transitions) -> Self:
        """Move the units towards the new data. A trained network is rewritten to predict as before."""
        untrained = self.memory.added == 0
        rate = jnp.where(untrained, 1.0, STATISTICS_RATE)
        inputs = self.input_units.blend(rows.inputs, rows.valid, rate)
        changes = self.change_units.blend(rows.changes, rows.valid, rate)
        rewritten = self.network.renormalized(self.input_units, inputs).rescaled(self.change_units, changes)
        network = select(untrained, self.network, rewritten)
        return dataclasses.replace(self, network=network, input_units=inputs, change_units=changes)


def _optimizer(settings: NetworkModelSettings) -> Any:
    return optax.adamw(settings.learning_rate, weight_decay=WEIGHT_DECAY)
