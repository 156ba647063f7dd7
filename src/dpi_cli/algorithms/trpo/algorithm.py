"""TRPO with generalised advantage estimation and a trust-region critic: the first paper's baseline (section 6.2)."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.trpo.settings import TrpoSettings
from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.fit_within import steps_within
from dpi_cli.core.memory import require_memory, training_numbers
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.sampler import RolloutSampler
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.core.traced import jit_traced
from dpi_cli.networks.critic import Critic
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import TINY, masked_mean, merge_leading, select
from dpi_cli.numerics.returns import generalized_disadvantages
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.natural_gradient import (
    Score,
    UpdateReport,
    improve_policy,
    natural_gradient_update,
    spread_sample,
)
from dpi_cli.policies.stochastic import CategoricalPolicy, GaussianPolicy, StochasticPolicy

SLOWEST_STATISTICS_RATE = 0.05
MOST_DRIFT = 0.5
"""The share of the trust region that moving the statistics may use. Beyond it the networks compensate."""


class TrpoState(NamedTuple):
    policy: StochasticPolicy
    critic: Critic
    iteration: Int[Array, ""]


class TrpoGae(Algorithm[TrpoState]):
    settings: TrpoSettings
    spec: TaskSpec

    def __check_init__(self) -> None:
        self.spec.require_observations("algo.fit_within", self.settings.fit_within)

    def sampler(self, task: Task, variants: Sequence[Variant]) -> RolloutSampler:
        plan = Plan(self.settings.lanes, self.settings.lane_steps, streaming=True)
        numbers = training_numbers(self.settings.hidden, len(variants) * plan.envs * plan.length)
        require_memory(numbers, "An update", "algo.lanes, algo.lane_steps or algo.hidden")
        return RolloutSampler(task, plan, variants)

    @jit_traced()
    def init(self, variants: int, key: PRNGKeyArray) -> TrpoState:
        (policy_key, critic_key), hidden, orthogonal = (
            jax.random.split(key),
            self.settings.hidden,
            self.settings.orthogonal,
        )
        network = Mlp.random([self.spec.observation_size, *hidden, 1], "tanh", critic_key, orthogonal=orthogonal)
        critic = Critic(network, Normalizer.identity(1))
        controller = Controller.random(self.spec, hidden, "clip", policy_key, orthogonal=orthogonal)
        discrete, noises = self.spec.choices is not None, (self.settings.noise, self.settings.least_noise)
        policy = CategoricalPolicy(controller) if discrete else GaussianPolicy.around(controller, *noises)
        return TrpoState(policy, critic, jnp.int32(0))

    def started_from(self, state: TrpoState, controller: Controller, noise: float) -> TrpoState:
        return state._replace(policy=state.policy.started_from(controller, noise))

    def explorer(self, state: TrpoState) -> StochasticPolicy:
        return state.policy

    def controller(self, state: TrpoState) -> Controller:
        return state.policy.controller

    @jit_traced()
    def step(self, state: TrpoState, batch: Rollouts, key: PRNGKeyArray) -> tuple[TrpoState, Metrics]:
        batch = _cut_short(batch, steps_within(batch, self.settings.fit_within, self.spec))
        settings, envs, samples = self.settings, merge_leading(batch, 2), merge_leading(batch, 3)
        observations, valid, normalize = samples.observations, samples.valid, state.policy.controller.normalizer
        values, next_values = (
            state.critic(normalize(envs.observations)),
            state.critic(normalize(envs.next_observations)),
        )
        estimate = functools.partial(
            generalized_disadvantages, discount=settings.discount, gae_lambda=settings.gae_lambda
        )
        disadvantages = jax.vmap(estimate)(
            envs.costs, values, next_values, envs.terminated, envs.truncated | ~envs.valid
        )
        disadvantages, targets = disadvantages.ravel(), (values + disadvantages).ravel()

        # The trust region and the importance weights are about the policy that collected the batch.
        behaviour = state.policy.distribution(observations)
        centred, before = disadvantages - masked_mean(disadvantages, valid), behaviour.log_probability(samples.latents)

        def surrogate(distribution: Any) -> Float[Array, " sample"]:
            return jnp.exp(jnp.where(valid, distribution.log_probability(samples.latents) - before, 0)) * centred

        rate = jnp.maximum(1 / (state.iteration + 1), SLOWEST_STATISTICS_RATE)
        policy, critic = self._renormalized(state, samples, rate)
        policy, report = improve_policy(
            policy, observations, valid, surrogate, settings.policy_kl, settings.natural_gradient, behaviour
        )
        features = policy.controller.normalizer(observations)
        critic, critic_report = self._fit_critic(critic.adapted_to(targets, valid, rate), features, targets, valid)

        spread = masked_mean((targets - masked_mean(targets, valid)) ** 2, valid)
        metrics = {
            "policy_kl": report.distance,
            "predicted_improvement": report.improvement,
            "critic_error": masked_mean(disadvantages**2, valid) / (spread + TINY),
            "nonfinite_gradients": report.nonfinite_gradients + critic_report.nonfinite_gradients,
            "diverged": 1 - jnp.isfinite(critic(jnp.zeros_like(features[0]))),
        }
        if isinstance(policy, GaussianPolicy):
            metrics["noise"] = policy.deviation.mean()
        return TrpoState(policy, critic, state.iteration + 1), metrics

    def _renormalized(self, state: TrpoState, samples: Rollouts, rate: Array) -> tuple[StochasticPolicy, Critic]:
        """Move the observations' statistics. The networks drift with them, unless their first layers compensate."""
        policy, critic, observations = state.policy, state.critic, samples.observations
        kept = policy.adapted_to(observations, samples.valid, rate)
        network = critic.network.renormalize_inputs(policy.controller.normalizer, kept.controller.normalizer)
        drifted = eqx.tree_at(lambda policy: policy.controller.network, kept, policy.controller.network)
        drift = masked_mean(policy.distribution(observations).kl(drifted.distribution(observations)), samples.valid)
        # The first batch replaces the statistics outright, which would change a policy from `start=`.
        compensates = self.settings.compensate | (rate == 1) | ~(drift <= MOST_DRIFT * self.settings.policy_kl)
        return select(compensates, (kept, Critic(network, critic.normalizer)), (drifted, critic))

    def _fit_critic(
        self,
        critic: Critic,
        features: Float[Array, "sample state"],
        targets: Float[Array, " sample"],
        valid: Bool[Array, " sample"],
    ) -> tuple[Critic, UpdateReport]:
        """Least squares, with the mean squared change held to a share of the squared error before the fit."""
        wanted, anchor = critic.normalizer(targets[:, None]), critic.network(features)
        fisher_features = features[spread_sample(valid, self.settings.critic.fisher_samples)]

        def half_squared(difference: Any) -> Float[Array, ""]:
            return masked_mean(difference[:, 0] ** 2, valid) / 2

        def score(network: Mlp) -> Score:
            outputs = network(features)
            return Score(half_squared(outputs - wanted), half_squared(outputs - anchor))

        radius = self.settings.critic_kl * 2 * half_squared(anchor - wanted)
        network, report = natural_gradient_update(
            critic.network, score, lambda network: network(fisher_features), radius, self.settings.critic
        )
        return Critic(network, critic.normalizer), report


def _cut_short(batch: Rollouts, kept: Bool[Array, "variant env time"]) -> Rollouts:
    """An episode is truncated at its last kept step, so that the critic stands in for the rest."""
    dropped = batch.valid & ~kept
    truncated = batch.truncated | jnp.pad(dropped[..., 1:], ((0, 0), (0, 0), (0, 1)))
    return batch._replace(valid=kept, truncated=truncated)
