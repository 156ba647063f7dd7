"""A model of all that a step brings: the next observation, the cost, their spread, and the episode's end.

It reads and predicts states, which are observations in the units that the policy uses.
"""

import dataclasses
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.structure import Structure
from dpi_cli.dynamics.replay import Replay
from dpi_cli.dynamics.settings import WorldModelSettings
from dpi_cli.dynamics.termination import Termination
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.train_state import Learner, follow_inputs, follow_outputs
from dpi_cli.numerics.arrays import Tree, masked_mean, merge_leading, select

WEIGHT_DECAY = 0.1
AVERAGING = 0.08
HUBER_WIDTH = 3.0
"""In predicted standard deviations."""
LEAST_LOG_SPREAD, MOST_LOG_SPREAD = -5.0, 0.5
RESIDUALS = 2500
MOST_RESIDUAL, MOST_MEAN_RESIDUAL = 5.0, 1.0
"""In predicted standard deviations. A normal variable's mean size is 0.8."""
TERMINATION_UPDATES, ENDINGS, OTHERS = 40, 16, 96


class Steps(NamedTuple):
    observations: Float[Array, "*batch state"]
    actions: Float[Array, "*batch action"]
    outcomes: Float[Array, "*batch state+1"]
    """The change of the observation, then the cost."""
    terminated: Bool[Array, " *batch"]
    times: Int[Array, " *batch"]
    """Steps since the episode began."""

    @classmethod
    def empty(cls, rows: int, states: int, actions: int) -> "Steps":
        values = (jnp.zeros((rows, size)) for size in (states, actions, states + 1))
        return cls._make((*values, jnp.zeros(rows, bool), jnp.zeros(rows, int)))

    @property
    def reached(self) -> Float[Array, "*batch state"]:
        return self.observations + self.outcomes[..., :-1]


class Box(NamedTuple):
    """The range of the values that have been seen."""

    low: Float[Array, " size"]
    high: Float[Array, " size"]

    @classmethod
    def empty(cls, size: int) -> "Box":
        return cls(jnp.full(size, jnp.inf, float), jnp.full(size, -jnp.inf, float))

    def including(self, values: Float[Array, "row size"], valid: Bool[Array, " row"]) -> "Box":
        low, high = (
            jnp.where(valid[:, None], values, jnp.inf).min(0),
            jnp.where(valid[:, None], values, -jnp.inf).max(0),
        )
        return Box(jnp.minimum(self.low, low), jnp.maximum(self.high, high))

    def confine(self, normalized: Float[Array, "*batch size"], units: Normalizer) -> Float[Array, "*batch size"]:
        """Stay within a standard deviation of the data, since the model knows nothing further out."""
        return jnp.clip(normalized, units(self.low - units.deviation), units(self.high + units.deviation))


class WorldModel(eqx.Module):
    members: Learner
    """Stacked. Each gives the outcome's mean, then its spread."""
    termination: Termination
    memory: Replay[Steps]
    endings: Int[Array, ""]
    """All terminations so far, including those that the memory has dropped."""
    state_units: Normalizer
    action_units: Normalizer
    outcome_units: Normalizer
    state_box: Box
    action_box: Box
    residuals: Replay[Float[Array, "row state+1"]]
    """The errors on the newest steps before they were learned from, in predicted standard deviations."""
    settings: WorldModelSettings = eqx.field(static=True)
    inputs: tuple[int, ...] | None = eqx.field(static=True)
    """The entries of the state and the action, joined, that the networks read. None is all of them."""
    outputs: tuple[int, ...] | None = eqx.field(static=True)
    """The entries of the outcome that they predict."""

    @classmethod
    def random(
        cls,
        settings: WorldModelSettings,
        states: int,
        actions: int,
        key: PRNGKeyArray,
        structure: Structure | None = None,
    ) -> Self:
        inputs = structure and (*structure.model_inputs, *range(states, states + actions))
        outputs = structure and (*structure.predicted, states)
        width = len(outputs) if outputs else states + 1

        def member(key: PRNGKeyArray) -> Learner:
            sizes = [len(inputs) if inputs else states + actions, *settings.hidden, 2 * width]
            return Learner.of(Mlp.random(sizes, "algebraic", key, output_scale=0.1), WEIGHT_DECAY)

        keys = jax.random.split(key, settings.members + 1)
        return cls(
            jax.vmap(member)(keys[1:]),
            Termination.random(states, keys[0]),
            Replay.empty(Steps.empty(settings.memory, states, actions)),
            jnp.int32(0),
            Normalizer.identity(states),
            Normalizer.identity(actions),
            Normalizer.identity(states + 1),
            Box.empty(states),
            Box.empty(actions),
            Replay.empty(jnp.zeros((RESIDUALS, width))),
            settings,
            inputs,
            outputs,
        )

    @property
    def cost_unit(self) -> Float[Array, ""]:
        """How much a step's cost varies, or its size if it never has."""
        units = self.outcome_units
        unit = jnp.where(units.scale == units.deviation, units.deviation, jnp.abs(units.mean))[-1]
        return jnp.where(unit > 0, unit, 1)

    def draw_noise(self, length: int, rows: int, key: PRNGKeyArray) -> Float[Array, "time row state+1"]:
        """Stretches of the model's real errors, each with a random sign.

        Unlike normal noise they have heavy tails, strike many entries at once and last several steps, and they do not
        shrink when the model overfits. A policy that withstands them seldom falls.
        """
        start_key, sign_key = jax.random.split(key)
        size = jnp.maximum(self.residuals.size, 1)
        slots = (jax.random.randint(start_key, (rows,), 0, size) + jnp.arange(length)[:, None]) % size
        return self.residuals.rows[slots] * jax.random.rademacher(sign_key, (rows, 1))

    def imagine(
        self,
        states: Float[Array, "row state"],
        actions: Float[Array, "row action"],
        draws: Float[Array, "row state+1"],
        structure: Structure | None = None,
    ) -> tuple[Float[Array, "row state"], Float[Array, " row"]]:
        """The next states and the costs, given one step of `draw_noise`. The members share the rows equally."""
        inputs = jnp.hstack([states, self.action_box.confine(self.action_units(actions), self.action_units)])
        inputs = _pick(inputs, self.inputs)
        shares = inputs.reshape(self.settings.members, -1, inputs.shape[-1])
        mean, log_spread = _split(jax.vmap(Mlp.__call__)(self.members.average, shares).reshape(len(states), -1))
        drawn = mean + jnp.exp(jax.lax.stop_gradient(log_spread)) * draws
        outcome_units = _pick(self.outcome_units, self.outputs)
        outcomes = outcome_units.mean + outcome_units.deviation * drawn
        start, units, box = _pick((states, self.state_units, self.state_box), structure and structure.predicted)
        reached = box.confine(start + outcomes[:, :-1] / units.scale, units)
        if structure:
            observations = self.state_units.mean + self.state_units.scale * states
            completed = jax.vmap(structure.complete)(observations, actions, units.mean + units.scale * reached)
            reached = self.state_units(completed)
        return reached, outcomes[:, -1]

    def observe(
        self, lanes: Steps, lanes_valid: Bool[Array, "env time"], state_units: Normalizer
    ) -> tuple[Self, Float[Array, ""]]:
        """Store new steps and move to `state_units`. Also gives the error on them, as a share of the variance."""
        steps, valid = merge_leading((lanes, lanes_valid), 2)
        memory = self.memory.add(steps, valid)
        rate = jnp.minimum(1, valid.sum() / jnp.maximum(memory.size, 1))
        model = dataclasses.replace(
            self._in_units(
                state_units,
                self.action_units.blend(steps.actions, valid, rate),
                self.outcome_units.blend(steps.outcomes, valid, rate),
            ),
            memory=memory,
            endings=self.endings + (steps.terminated & valid).sum(),
            state_box=self.state_box.including(steps.observations, valid).including(steps.reached, valid),
            action_box=self.action_box.including(steps.actions, valid),
        )
        errors, log_spread = jax.vmap(model._errors, (0, None))(model.members.average, steps)
        residuals = jnp.mean(errors / jnp.exp(log_spread), 0).reshape(*lanes_valid.shape, -1)
        residuals = merge_leading(jax.vmap(_tamed)(residuals, lanes_valid), 2)
        model = dataclasses.replace(model, residuals=self.residuals.add(residuals, valid & (self.memory.added > 0)))
        return model, masked_mean(jnp.mean(errors**2, (0, 2)), valid)

    def fit(self, key: PRNGKeyArray) -> Self:
        settings = self.settings

        def loss(network: Mlp, steps: Steps) -> Float[Array, ""]:
            errors, log_spread = self._errors(network, steps)
            misfit = HUBER_WIDTH * jnp.sqrt(HUBER_WIDTH**2 + (errors / jnp.exp(log_spread)) ** 2)
            # Weighting by the spread keeps the network from giving up on contacts by calling them noise.
            return jnp.mean((misfit + log_spread) * jnp.exp(jax.lax.stop_gradient(log_spread)))

        def descend(member: Learner, key: PRNGKeyArray) -> tuple[Learner, None]:
            gradient = jax.grad(loss)(member.network, self.memory.sample(settings.batch_size, key))
            return member.descend(gradient, settings.learning_rate, AVERAGING), None

        def train(member: Learner, keys: PRNGKeyArray) -> Learner:
            return jax.lax.scan(descend, member, keys)[0].refreshed()

        member_key, termination_key = jax.random.split(key)
        members = jax.vmap(train)(self.members, jax.random.split(member_key, (settings.members, settings.updates)))
        return dataclasses.replace(self, members=members, termination=self._fit_termination(termination_key))

    def _errors(self, network: Mlp, steps: Steps) -> tuple[Float[Array, "row state+1"], Float[Array, "row state+1"]]:
        inputs = jnp.hstack([self.state_units(steps.observations), self.action_units(steps.actions)])
        mean, log_spread = _split(network(_pick(inputs, self.inputs)))
        return mean - _pick(self.outcome_units(steps.outcomes), self.outputs), log_spread

    def _fit_termination(self, key: PRNGKeyArray) -> Termination:
        """Each ending is shown beside the observation before it, which pins the boundary between the two."""
        ending_key, other_key = jax.random.split(key)
        endings = self.memory.sample_by(1.0 * self.memory.rows.terminated, TERMINATION_UPDATES * ENDINGS, ending_key)
        others = self.memory.sample(TERMINATION_UPDATES * OTHERS, other_key)

        def batches(*parts: Array) -> Array:
            return jnp.concatenate([part.reshape(TERMINATION_UPDATES, -1, *part.shape[1:]) for part in parts], 1)

        going_on = jnp.zeros_like(endings.terminated)
        return self.termination.fit(
            self.state_units(batches(endings.reached, endings.observations, others.reached)),
            batches(endings.terminated, going_on, others.terminated),
        )

    def _in_units(self, states: Normalizer, actions: Normalizer, outcomes: Normalizer) -> Self:
        """The same predictions in new units. Networks that have seen no data stay as they are."""
        old = (self.state_units, self.action_units, self.outcome_units)
        old_states, old_actions, old_outcomes = select(self.memory.added > 0, old, (states, actions, outcomes))
        inputs = _pick((_join(old_states, old_actions), _join(states, actions)), self.inputs)
        outputs = _pick((old_outcomes, outcomes), self.outputs)
        spreads = Normalizer.identity(len(outputs[0].mean))

        def rewrite(network: Mlp) -> Mlp:
            return follow_outputs(follow_inputs(network, *inputs), *(_join(units, spreads) for units in outputs))

        ending_network = follow_inputs(self.termination.network, old_states, states)
        return dataclasses.replace(
            self,
            members=self.members.rewritten(jax.vmap(rewrite)),
            termination=dataclasses.replace(self.termination, network=ending_network),
            state_units=states,
            action_units=actions,
            outcome_units=outcomes,
        )


def _pick(tree: Tree, entries: tuple[int, ...] | None) -> Tree:
    return tree if entries is None else jax.tree.map(lambda values: values[..., np.array(entries)], tree)


def _split(outputs: Float[Array, "row outputs"]) -> tuple[Float[Array, "row state+1"], Float[Array, "row state+1"]]:
    mean, raw = jnp.split(outputs, 2, -1)
    return mean, LEAST_LOG_SPREAD + (MOST_LOG_SPREAD - LEAST_LOG_SPREAD) * jax.nn.sigmoid(raw + 1)


def _tamed(residuals: Float[Array, "time size"], valid: Bool[Array, " time"]) -> Float[Array, "time size"]:
    """Where the model is lost every error is huge. Imagined everywhere else, those would wreck the policy."""
    mean = jax.vmap(masked_mean, (1, None))
    residuals = jnp.clip(residuals, -MOST_RESIDUAL, MOST_RESIDUAL)
    residuals -= mean(residuals, valid)
    return residuals / jnp.maximum(1, mean(jnp.abs(residuals), valid) / MOST_MEAN_RESIDUAL)


def _join(first: Normalizer, second: Normalizer) -> Normalizer:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), first, second)
