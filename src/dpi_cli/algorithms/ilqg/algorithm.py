"""AggreVaTeD-iLQG: Algorithm 1 of Dual Policy Iteration, with a model and an expert for each training variant."""

import functools
import pkgutil
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.ilqg.expert import Advice, closed_loop_stages, solve_expert
from dpi_cli.algorithms.ilqg.settings import IlqgSettings
from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.cost import CostSum, QuadraticCost
from dpi_cli.core.fit_within import steps_within
from dpi_cli.core.memory import require_memory, training_numbers
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.sampler import RolloutSampler
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.core.traced import jit_traced
from dpi_cli.dynamics.model import DynamicsModel, Transitions, prediction_error
from dpi_cli.errors import UserError
from dpi_cli.networks.train_state import gradient_metrics
from dpi_cli.numerics.arrays import limiting_factors, masked_mean, merge_leading
from dpi_cli.numerics.multiplier import Search
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.natural_gradient import improve_policy
from dpi_cli.policies.stochastic import Gaussian, GaussianPolicy
from dpi_cli.settings import user_code

STATISTICS_RATE = 0.2
EXPERT_MATRICES = 8
"""About how many matrices over the state and the action are held for each step."""
GRADIENT_LIMIT = 3.0
"""No state's gradient may exceed this many times the mean: contacts make outliers."""
MOST_NONFINITE_STREAK = 5
"""A model has diverged once its predictions were not finite in this many iterations in a row."""


class IlqgState(NamedTuple):
    policy: GaussianPolicy
    models: DynamicsModel
    """Stacked, one for each variant."""
    multipliers: Float[Array, " variant"]
    iteration: Int[Array, ""]
    last_cost: Float[Array, ""]
    last_prediction: Float[Array, ""]
    """The improvement that the last update promised. The next batch shows what it gave."""
    nonfinite_streaks: Int[Array, " variant"]


class AggrevatedIlqg(Algorithm[IlqgState]):
    settings: IlqgSettings
    spec: TaskSpec

    def __check_init__(self) -> None:
        self.spec.require_continuous(self.settings.name)
        if self.spec.cost is None:
            raise UserError(
                "aggrevated_ilqg needs a known cost, and this environment has none. "
                "Give one with env.cost=, or use algo=aggrevated_neural, which learns the reward."
            )
        self.spec.require_observations("algo.fit_within", self.settings.fit_within)
        self.spec.require_observations("algo.posture", self.settings.posture)

    def sampler(self, task: Task, variants: Sequence[Variant]) -> RolloutSampler:
        settings, width = self.settings, self.spec.observation_size + self.spec.action_size
        steps = settings.episodes * self.spec.horizon
        require_memory(EXPERT_MATRICES * steps * width**2, "The LQR expert", "env.horizon or algo.episodes")
        require_memory(training_numbers(settings.hidden, len(variants) * steps), "An update", "algo.hidden")
        self._model_type.require_memory(settings.model_settings, self.spec, settings.episodes, len(variants))
        return RolloutSampler(task, Plan(settings.episodes, self.spec.horizon, true_state=True), variants)

    @property
    def _model_type(self) -> type[DynamicsModel]:
        with user_code.own_precision():
            return pkgutil.resolve_name(self.settings.model_settings.builder)

    @jit_traced()
    def init(self, variants: int, key: PRNGKeyArray) -> IlqgState:
        settings, (policy_key, model_key) = self.settings, jax.random.split(key)
        controller = Controller.random(self.spec, settings.hidden, "tanh", policy_key)
        policy = GaussianPolicy.around(controller, settings.noise, settings.least_noise)
        create = functools.partial(self._model_type.create, settings.model_settings, self.spec, settings.episodes)
        models, unknown = jax.vmap(create)(jax.random.split(model_key, variants)), jnp.float32(jnp.nan)
        return IlqgState(policy, models, jnp.zeros(variants), jnp.int32(0), unknown, unknown, jnp.zeros(variants, int))

    def started_from(self, state: IlqgState, controller: Controller, noise: float) -> IlqgState:
        return state._replace(policy=state.policy.started_from(controller, noise))

    def explorer(self, state: IlqgState) -> GaussianPolicy:
        return state.policy

    def controller(self, state: IlqgState) -> Controller:
        return state.policy.controller

    @jit_traced()
    def step(self, state: IlqgState, batch: Rollouts, key: PRNGKeyArray) -> tuple[IlqgState, Metrics]:
        settings = self.settings
        episode_cost = masked_mean(batch.costs.sum(-1), batch.valid[..., 0])
        batch = batch._replace(valid=steps_within(batch, settings.fit_within, self.spec))
        policy = state.policy.adapted_to(
            batch.observations, batch.valid, jnp.where(state.iteration, STATISTICS_RATE, 1)
        )

        keys = jax.random.split(key, len(state.multipliers))
        models, experts, model_errors = jax.lax.map(
            lambda variant: self._fit_and_plan(policy, *variant), (state.models, batch, state.multipliers, keys)
        )

        # Section 5: every variant's disadvantage counts equally.
        usable = merge_leading(batch.valid & experts.feasible[:, None, None], 3)
        observations, advice = merge_leading((batch.observations, experts.expert), 3)
        anchor = policy.distribution(observations)
        weights = limiting_factors(advice.disadvantage.gradient, GRADIENT_LIMIT, usable)
        disadvantages = _ExpectedDisadvantage(advice, anchor, weights)
        expert = Gaussian(anchor.mean + advice.shift, jnp.sqrt(advice.variance))
        progress = jnp.minimum(state.iteration / settings.anneal_iterations, 1)
        policy, report = improve_policy(
            policy,
            observations,
            usable,
            (lambda learner: learner.kl(expert)) if settings.update == "imitation" else disadvantages,
            settings.policy_kl * (settings.final_policy_kl / settings.policy_kl) ** progress,
            settings.natural_gradient,
        )

        gains = disadvantages(anchor) - disadvantages(policy.distribution(observations))
        predicted = jnp.where(usable, gains, 0).sum() / jnp.maximum(batch.valid[..., 0].sum(), 1)  # Lemma 2.1
        streaks = jnp.where(jnp.isfinite(model_errors), 0, state.nonfinite_streaks + 1)
        health = gradient_metrics(state.models, models)
        metrics = {
            "model_error": model_errors.mean(),
            "predicted_improvement": state.last_prediction,
            "real_improvement": state.last_cost - episode_cost,
            "expert_kl": experts.kl.mean(),
            "policy_kl": report.distance,
            "multiplier": experts.multiplier.mean(),
            "multiplier_trials": experts.trials.max(),
            "regularization": experts.multiplier.mean() / jnp.max(anchor.deviation) ** 2,
            "noise": policy.deviation.mean(),
            "learned_share": usable.mean(),
            "nonfinite_gradients": health["nonfinite_gradients"] + report.nonfinite_gradients,
            "diverged": health["diverged"] | (streaks.max() >= MOST_NONFINITE_STREAK),
        }
        multipliers = jnp.where(experts.feasible & (settings.expert_kl > 0), experts.multiplier, state.multipliers)
        return IlqgState(policy, models, multipliers, state.iteration + 1, episode_cost, predicted, streaks), metrics

    def _fit_and_plan(
        self,
        policy: GaussianPolicy,
        model: DynamicsModel,
        episodes: Rollouts,
        multiplier: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> tuple[DynamicsModel, Search[Advice], Float[Array, ""]]:
        """Lines 5 to 7 of Algorithm 1, for one variant."""
        assert self.spec.cost is not None
        transitions = Transitions.of(episodes)
        error_on_new_data = prediction_error(model, transitions)
        model = model.fit(self.settings.model_settings, transitions, key)
        posture = jnp.array([self.settings.posture.get(name, 0.0) for name in self.spec.observation_names])
        cost = CostSum((self.spec.cost, QuadraticCost(posture, jnp.zeros_like(posture), jnp.zeros(()))))
        stages = closed_loop_stages(
            model, policy, cost if self.settings.posture else self.spec.cost, episodes, self.settings.hindsight
        )
        discount, target_kl = self.settings.discount, self.settings.expert_kl
        expert = solve_expert(stages, episodes.valid, policy.deviation, discount, target_kl, multiplier)
        return model, expert, error_on_new_data


class _ExpectedDisadvantage(NamedTuple):
    """The objective of equation 15 at each state. For a Gaussian and a quadratic it has a closed form."""

    advice: Advice
    anchor: Gaussian
    weights: Float[Array, " sample"]

    def __call__(self, distribution: Gaussian) -> Float[Array, " sample"]:
        quadratic = self.advice.disadvantage
        noise_cost = 0.5 * jnp.diagonal(quadratic.hessian, axis1=-2, axis2=-1) @ distribution.deviation**2
        return self.weights * (quadratic(distribution.mean - self.anchor.mean) + noise_cost)
