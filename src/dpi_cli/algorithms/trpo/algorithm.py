"""TRPO with generalised advantage estimation and a trust-region critic: the first paper's baseline (section 6.2)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.trpo.settings import TrpoSettings
from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.memory import require_memory, training_numbers
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.sampler import RolloutSampler
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.networks.critic import Critic
from dpi_cli.networks.mlp import Mlp
from dpi_cli.numerics.arrays import TINY, masked_mean, merge_leading, select
from dpi_cli.numerics.returns import generalized_disadvantages
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.natural_gradient import Score, improve_policy, natural_gradient_update, spread_sample
from dpi_cli.policies.stochastic import CategoricalPolicy, GaussianPolicy, StochasticPolicy

SLOWEST_STATISTICS_RATE = 0.05


class TrpoState(NamedTuple):
    policy: StochasticPolicy
    critic: Critic
    iteration: Int[Array, ""]


class TrpoGae(Algorithm[TrpoState]):
    settings: TrpoSettings
    spec: TaskSpec

    def sampler(self, task: Task, variants: Sequence[Variant]) -> RolloutSampler:
        plan = Plan(self.settings.lanes, self.settings.lane_steps, streaming=True)
        numbers = training_numbers(self.settings.hidden, len(variants) * plan.envs * plan.length)
        require_memory(numbers, "An update", "algo.lanes, algo.lane_steps or algo.hidden")
        return RolloutSampler(task, plan, variants)

    @eqx.filter_jit
    def init(self, variants: int, key: PRNGKeyArray) -> TrpoState:
        policy_key, critic_key = jax.random.split(key)
        critic = Critic.random(self.spec.observation_size, self.settings.hidden, critic_key)
        controller = Controller.random(self.spec, self.settings.hidden, "clip", policy_key)
        if self.settings.orthogonal:
            controller = dataclasses.replace(controller, network=controller.network.made_orthogonal(policy_key))
            critic = dataclasses.replace(critic, network=critic.network.made_orthogonal(critic_key))
        discrete = self.spec.choices is not None
        policy = CategoricalPolicy(controller) if discrete else GaussianPolicy.around(controller, self.settings.noise)
        return TrpoState(policy, critic, jnp.int32(0))

    def started_from(self, state: TrpoState, controller: Controller, noise: float) -> TrpoState:
        return state._replace(policy=state.policy.started_from(controller, noise))

    def explorer(self, state: TrpoState) -> StochasticPolicy:
        return state.policy

    def controller(self, state: TrpoState) -> Controller:
        return state.policy.controller

    @eqx.filter_jit
    def step(self, state: TrpoState, batch: Rollouts, key: PRNGKeyArray) -> tuple[TrpoState, Metrics]:
        settings, lanes, samples = self.settings, merge_leading(batch, 2), merge_leading(batch, 3)
        valid, rate = samples.valid, jnp.maximum(1 / (state.iteration + 1), SLOWEST_STATISTICS_RATE)
        # The first batch replaces the statistics outright, which would wreck a policy from `start=`.
        policy = state.policy.adapted_to(samples.observations, valid, rate, settings.compensate | (rate == 1))
        old, normalize = state.policy.controller.normalizer, policy.controller.normalizer
        critic = state.critic
        if settings.compensate:
            rewritten = critic.network.renormalized(old, normalize)
            critic = dataclasses.replace(critic, network=select(rate == 1, critic.network, rewritten))

        values = state.critic(old(lanes.observations))
        estimate = functools.partial(
            generalized_disadvantages, discount=settings.discount, gae_lambda=settings.gae_lambda
        )
        next_values = state.critic(old(lanes.next_observations))
        disadvantages = jax.vmap(estimate)(
            lanes.costs, values, next_values, lanes.terminated, lanes.truncated | ~lanes.valid
        ).ravel()
        targets = values.ravel() + disadvantages

        centred = disadvantages - masked_mean(disadvantages, valid)
        before = policy.distribution(samples.observations).log_probability(samples.latents)

        def surrogate(distribution: Any) -> Float[Array, " sample"]:
            return jnp.exp(jnp.where(valid, distribution.log_probability(samples.latents) - before, 0)) * centred

        policy, report = improve_policy(
            policy, samples.observations, valid, surrogate, settings.policy_kl, settings.natural_gradient
        )

        critic = self._fit_critic(
            critic.adapted_to(targets, valid, rate), normalize(samples.observations), targets, valid
        )
        spread = masked_mean((targets - masked_mean(targets, valid)) ** 2, valid)
        metrics = {
            "policy_kl": report.distance,
            "predicted_improvement": report.improvement,
            "critic_error": masked_mean(disadvantages**2, valid) / (spread + TINY),
        }
        if isinstance(policy, GaussianPolicy):
            metrics["noise"] = policy.deviation.mean()
        return TrpoState(policy, critic, state.iteration + 1), metrics

    def _fit_critic(
        self,
        critic: Critic,
        features: Float[Array, "sample state"],
        targets: Float[Array, " sample"],
        valid: Bool[Array, " sample"],
    ) -> Critic:
        """Least squares, with the mean squared change held to a share of the squared error before the fit."""
        wanted, anchor = critic.units(targets[:, None]), critic.network(features)
        fisher_features = features[spread_sample(valid, self.settings.critic.fisher_samples)]

        def half_squared(difference: Any) -> Float[Array, ""]:
            return masked_mean(difference[:, 0] ** 2, valid) / 2

        def score(network: Mlp) -> Score:
            outputs = network(features)
            return Score(half_squared(outputs - wanted), half_squared(outputs - anchor))

        radius = self.settings.critic_kl * 2 * half_squared(anchor - wanted)
        network, _ = natural_gradient_update(
            critic.network, score, lambda network: network(fisher_features), radius, self.settings.critic
        )
        return dataclasses.replace(critic, network=network)
