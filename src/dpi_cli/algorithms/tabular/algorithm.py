"""AggreVaTeD-VI and CPI (Dual Policy Iteration, section 6.1). They differ only in whose disadvantage they use."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.algorithms.tabular.settings import CpiSettings, ValueIterationSettings
from dpi_cli.algorithms.tabular.update import classify, mix, search_step
from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.finite import FiniteSpec, TablePolicy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.sampler import RolloutSampler
from dpi_cli.core.task import Task, Variant
from dpi_cli.core.traced import is_zero, jit_traced
from dpi_cli.dynamics.counts import Counts
from dpi_cli.errors import UserError
from dpi_cli.numerics.bellman import Table, disadvantages, regularized_policy
from dpi_cli.numerics.multiplier import search_multiplier


class ConservativeState(NamedTuple):
    policy: TablePolicy
    counts: Counts
    multiplier: Float[Array, ""]


class ConservativeIteration(Algorithm[ConservativeState]):
    settings: CpiSettings
    spec: FiniteSpec

    def __check_init__(self) -> None:
        if not isinstance(self.spec, FiniteSpec):
            raise UserError(f"algo={self.settings.name} needs a finite MDP. Use env=garnet, or leave algo= out.")

    def sampler(self, task: Task, variants: Sequence[Variant]) -> RolloutSampler:
        return RolloutSampler(task, Plan(self.settings.episodes, self.spec.horizon), variants)

    @jit_traced()
    def init(self, variants: int, key: PRNGKeyArray) -> ConservativeState:
        states, actions = self.spec.costs.shape
        uniform = TablePolicy(jnp.full((states, actions), 1 / actions, jnp.float32))
        return ConservativeState(uniform, Counts.empty(self.spec.branching, states, actions), jnp.float32(1))

    def explorer(self, state: ConservativeState) -> TablePolicy:
        return state.policy

    def controller(self, state: ConservativeState) -> TablePolicy:
        return state.policy

    @jit_traced()
    def step(self, state: ConservativeState, batch: Rollouts, key: PRNGKeyArray) -> tuple[ConservativeState, Metrics]:
        settings, spec, policy = self.settings, self.spec, state.policy.probabilities
        states, actions, reached = (
            values.ravel().astype(int) for values in (batch.observations, batch.actions, batch.next_observations)
        )
        counts = state.counts.added(states, actions, reached)
        model = counts.mdp(spec.costs, spec.discount)
        discounts = jnp.broadcast_to(spec.discount ** jnp.arange(spec.horizon), batch.costs.shape).ravel()
        visitation = jnp.zeros(len(policy)).at[states].add(discounts / discounts.sum())

        def solve(multiplier: Float[Array, ""]) -> tuple[Float[Array, ""], Table]:
            expert, kl = regularized_policy(model, policy, multiplier)
            return visitation @ kl, expert

        expert, multiplier = policy, state.multiplier
        metrics = {"pairs_tried": jnp.mean(counts.visits[0] > 0)}
        if isinstance(settings, ValueIterationSettings) and not is_zero(settings.expert_kl):
            search = search_multiplier(solve, settings.expert_kl, multiplier)
            expert, multiplier = jnp.where(search.feasible, search.expert, policy), search.multiplier
            metrics |= {"expert_kl": search.kl, "multiplier": multiplier, "multiplier_trials": search.trials}

        classifier = classify(disadvantages(model, expert), visitation, settings.features, policy)
        step = search_step(model, policy, classifier) if isinstance(settings.step, str) else settings.step
        updated = TablePolicy(mix(policy, classifier, step))
        return ConservativeState(updated, counts, multiplier), metrics | {"mixture_step": step}
