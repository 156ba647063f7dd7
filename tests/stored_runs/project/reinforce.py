"""A new algorithm: the plain policy gradient, with each step's mean cost-to-go as its baseline."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.sampler import RolloutSampler
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.numerics.arrays import TINY, masked_mean
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.stochastic import GaussianPolicy
from dpi_cli.settings.base import AlgoSettings, Positive, Repeats, about


class ReinforceSettings(AlgoSettings, frozen=True, kw_only=True):
    builder: ClassVar[str] = "reinforce:Reinforce"

    episodes: Annotated[Repeats, about("Episodes in each iteration.")] = 32
    step_size: Annotated[Positive, about("The length of each gradient step.")] = 0.1


class Reinforce(Algorithm[GaussianPolicy]):
    """Its whole state is the policy."""

    settings: ReinforceSettings
    spec: TaskSpec

    def sampler(self, task: Task, variants: Sequence[Variant]) -> RolloutSampler:
        return RolloutSampler(task, Plan(self.settings.episodes, self.spec.horizon), variants)

    @eqx.filter_jit
    def init(self, variants: int, key: PRNGKeyArray) -> GaussianPolicy:
        return GaussianPolicy.around(Controller.random(self.spec, (), "tanh", key), noise=0.5)

    def explorer(self, state: GaussianPolicy) -> GaussianPolicy:
        return state

    def controller(self, state: GaussianPolicy) -> Controller:
        return state.controller

    @eqx.filter_jit
    def step(self, state: GaussianPolicy, batch: Rollouts, key: PRNGKeyArray) -> tuple[GaussianPolicy, Metrics]:
        costs_to_go = jnp.cumsum(batch.costs[..., ::-1], -1)[..., ::-1]
        disadvantages = costs_to_go - costs_to_go.mean(1, keepdims=True)

        def objective(parameters: tuple) -> Float[Array, ""]:
            distribution = state.with_parameters(parameters).distribution(batch.observations)
            return masked_mean(distribution.log_probability(batch.latents) * disadvantages, batch.valid)

        gradient = jax.grad(objective)(state.parameters())
        length = jnp.sqrt(sum(jnp.sum(part**2) for part in jax.tree.leaves(gradient)))
        scale = self.settings.step_size / (length + TINY)
        parameters = jax.tree.map(lambda value, slope: value - scale * slope, state.parameters(), gradient)
        return state.with_parameters(parameters), {"gradient_length": length}
