"""An iteration's updates of the policy and the critics, on imagined rollouts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.neural.critic import SobolevCritic
from dpi_cli.algorithms.neural.imagination import evaluate_policy, imagine
from dpi_cli.algorithms.neural.novelty import NoveltyBonus
from dpi_cli.algorithms.neural.schedule import Schedule
from dpi_cli.algorithms.neural.settings import NeuralSettings
from dpi_cli.algorithms.neural.shaping import SAMPLES, Shaping, log_cost, may_seek_novelty
from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.task import TaskSpec
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.train_state import TrainState
from dpi_cli.numerics.arrays import merge_leading
from dpi_cli.policies.stochastic import GaussianPolicy, mean_and_log_deviation

FIRST_TEMPERATURE, LEAST_TEMPERATURE, MOST_TEMPERATURE = 0.1, 1e-3, 0.5
"""Of the entropy term, relative to the spread of a step's cost, and tuned as in SAC (Haarnoja et al. 2018).

Survival earns entropy, so the target can be out of reach at any temperature, which would then grow without bound.
"""
TEMPERATURE_RATE = 0.02
"""The most that its logarithm moves in an update."""


class ActorCritic(NamedTuple):
    policy: TrainState
    critics: SobolevCritic
    """Stacked, one for each variant."""
    ends: Float[Array, "variant row state"]
    """The observations at which the last imagined rollouts stopped."""
    survival: Float[Array, "variant row"]
    log_temperature: Float[Array, ""]
    frozen_updates: Int[Array, ""]
    """Updates for which the policy still stays as it is."""


class Report(NamedTuple):
    cost_to_go: Float[Array, "*batch row"]
    entropy: Float[Array, " *batch"]


class _Variant(NamedTuple):
    """What stays fixed for one variant during the updates."""

    model: WorldModel
    schedule: Schedule
    shaping: Shaping
    bonus: NoveltyBonus | None


class Improvement(NamedTuple):
    settings: NeuralSettings
    spec: TaskSpec
    explorer: GaussianPolicy
    """Only its normaliser and action transform are used."""
    steps: Float[Array, ""]
    """Collected so far, for each variant."""
    shapings: Shaping

    def run(
        self, state: ActorCritic, models: WorldModel, schedules: Schedule, key: PRNGKeyArray
    ) -> tuple[ActorCritic, Report]:
        count, (start_key, update_key, bonus_key) = len(state.ends), jax.random.split(key, 3)
        bonuses = jax.vmap(self._novelty_bonus, (0, 0, None))(models, self.shapings, bonus_key)
        variants = _Variant(models, schedules, self.shapings, bonuses)
        starts = jax.vmap(self._draw_starts, out_axes=1)(variants, jax.random.split(start_key, count))
        keys = jax.random.split(update_key, (self.settings.updates, count + 1))
        state, reports = jax.lax.scan(lambda state, drawn: self._update(state, variants, *drawn), state, (starts, keys))
        critics = jax.vmap(SobolevCritic.adapted_to)(
            state.critics, reports.cost_to_go.swapaxes(0, 1).reshape(count, -1)
        )
        state = state._replace(policy=state.policy.with_new_preconditioner(), critics=critics)
        return state, jax.tree.map(jnp.mean, reports)

    @property
    def _decay(self) -> Float[Array, ""]:
        """Of both learning rates."""
        return 1 / (1 + self.steps / self.settings.halving_steps)

    @property
    def _is_predicted(self) -> Bool[np.ndarray, " state"]:
        entries = np.arange(self.spec.observation_size)
        return np.isin(entries, self.spec.structure.predicted if self.spec.structure else entries)

    def _update(
        self, state: ActorCritic, variants: _Variant, stored: Float[Array, "variant row state"], keys: PRNGKeyArray
    ) -> tuple[ActorCritic, Report]:
        settings, learns = self.settings, state.frozen_updates == 0
        goes_on = jax.random.uniform(keys[0], state.survival.shape) < settings.persistence * state.survival
        starts = jnp.where(goes_on[..., None], state.ends, stored)
        # Rolling passes the rollouts on to other members of the ensemble.
        shift = settings.trajectories // settings.model.members
        gradients, critics, ends, survival, report = jax.vmap(self._roll_out, (None, 0, 0, 0, 0, 0))(
            state, variants, state.critics, jnp.roll(starts, shift, 1), jnp.roll(goes_on, shift, 1), keys[1:]
        )
        gradient = jax.tree.map(lambda parts: parts.mean(0) / critics.normalizer.scale.mean(), gradients)
        policy = state.policy.descend(gradient, learns * self._decay * settings.learning_rate)
        shortfall = jnp.nan_to_num(variants.schedule.target_entropy.mean() - report.entropy.mean())
        temperature = state.log_temperature + learns * TEMPERATURE_RATE * jnp.clip(shortfall, -1, 1)
        temperature = jnp.clip(temperature, np.log(LEAST_TEMPERATURE), np.log(MOST_TEMPERATURE))
        return ActorCritic(policy, critics, ends, survival, temperature, state.frozen_updates - ~learns), report

    def _roll_out(
        self,
        state: ActorCritic,
        variant: _Variant,
        critic: SobolevCritic,
        starts: Float[Array, "row state"],
        goes_on: Bool[Array, " row"],
        key: PRNGKeyArray,
    ) -> tuple[Mlp, SobolevCritic, Array, Array, Report]:
        """For one variant: the gradient of the disadvantage, a better critic, and where the rollouts ended."""
        settings, spec, normalizer = self.settings, self.spec, self.explorer.controller.normalizer
        (model, schedule, shaping, bonus), (start_key, key) = variant, jax.random.split(key)
        temperature, wanted = jnp.exp(state.log_temperature) * shaping.cost_scale, schedule.target_entropy

        def objective(reached: Array, actions: Array, costs: Any, surprisals: Array) -> Float[Array, " row"]:
            if spec.cost is not None:
                costs = log_cost(jax.vmap(spec.cost)(normalizer.inverse(reached), actions), shaping.cost_unit)
            if bonus is not None:
                # One condition for all variants, since under `vmap` a condition of their own would run both branches.
                explores, nothing = self.shapings.novelty.any(), jnp.zeros(len(costs))
                costs -= jax.lax.cond(explores, NoveltyBonus.__call__, lambda *_: nothing, bonus, reached)
            return costs + temperature * spec.action_size * (wanted - surprisals)

        policy = self.explorer.with_parameters((state.policy.network, None))
        starts = normalizer(self._perturbed(starts, goes_on, start_key))
        imagined = imagine(policy, model, spec.structure, objective, schedule, starts, settings.lookahead, key)
        states, weights = imagined.states, imagined.weights
        values, gradients = evaluate_policy(imagined, critic(states), settings.trace_decay)

        def disadvantage(network: Mlp) -> Float[Array, ""]:
            outputs = jnp.hstack(mean_and_log_deviation(network(merge_leading(imagined.sensed, 2))))
            return jnp.vdot(outputs, weights[:-1, :, None] * gradients) / len(starts)

        rate = self._decay * settings.critic.learning_rate
        critic = critic.descend(states, values, weights, shaping.slope_weight, rate)
        survival = jnp.prod(1 - model.termination(states[1:]), 0)
        report = Report(values.value[0], jnp.average(imagined.surprisals, weights=weights[:-1]))
        return jax.grad(disadvantage)(state.policy.network), critic, normalizer.inverse(states[-1]), survival, report

    def _draw_starts(self, variant: _Variant, key: PRNGKeyArray) -> Float[Array, "update row state"]:
        """Without extra weight, the data would have few starts of episodes, and few steps that met a rare reward."""
        settings, replay = self.settings, variant.model.dynamics.replay
        goodness = jnp.maximum(0, variant.model.dynamics.target_normalizer.mean[-1] - replay.rows.costs)
        weights = (
            settings.early_starts * replay.shares(1 / (replay.rows.times + 5))
            + settings.good_starts * replay.shares(goodness)
            + (1 - settings.early_starts - settings.good_starts) * replay.shares(replay.recency())
        )
        drawn = replay.sample_by(weights, settings.updates * settings.trajectories, key)
        return drawn.observations.reshape(settings.updates, settings.trajectories, -1)

    def _perturbed(
        self, starts: Float[Array, "row state"], goes_on: Bool[Array, " row"], key: PRNGKeyArray
    ) -> Float[Array, "row state"]:
        """Add noise to the predicted entries of every other row, and relabel the rows that come from the data."""
        spread = self.settings.start_noise * (np.arange(len(starts)) % 2)[:, None] * self._is_predicted
        starts += spread * self.explorer.controller.normalizer.deviation * jax.random.normal(key, starts.shape)
        if self.spec.structure is None:
            return starts
        keys = jax.random.split(jax.random.fold_in(key, 1), len(starts))
        return jnp.where(goes_on[:, None], starts, jax.vmap(self.spec.structure.relabel)(starts, keys))

    def _novelty_bonus(self, model: WorldModel, shaping: Shaping, key: PRNGKeyArray) -> NoveltyBonus | None:
        if not may_seek_novelty(self.settings, self.spec):
            return None
        replay = model.dynamics.replay
        visited = self.explorer.controller.normalizer(
            replay.rows.observations[jax.random.randint(key, (SAMPLES,), 0, replay.size)]
        )
        return NoveltyBonus.fit(visited, self._is_predicted, shaping.novelty * shaping.cost_scale)
