"""Policy iteration by value gradients along short rollouts in a neural model.

Each training variant has its own model and critic, and the one policy learns from all of them equally.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from dpi_cli.algorithms.neural.actor_critic import FIRST_TEMPERATURE, ActorCritic, Improvement, Report
from dpi_cli.algorithms.neural.critic import SobolevCritic
from dpi_cli.algorithms.neural.given_model import GivenModel
from dpi_cli.algorithms.neural.sampler import RestartingSampler
from dpi_cli.algorithms.neural.schedule import Schedule
from dpi_cli.algorithms.neural.settings import NeuralSettings
from dpi_cli.algorithms.neural.shaping import Shaping
from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.memory import BATCH_COPIES, require_memory, training_numbers
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.structure import Dynamics
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.core.traced import jit_traced
from dpi_cli.dynamics.model import Transitions
from dpi_cli.networks.mlp import MOST_GROWTH, Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.soap import scale_by_soap
from dpi_cli.networks.train_state import TrainState, gradient_metrics
from dpi_cli.numerics.arrays import select
from dpi_cli.policies.controller import ActionTransform, Controller
from dpi_cli.policies.stochastic import GaussianPolicy

OPTIMIZER = scale_by_soap()
FIRST_NOISE = 0.733327
"""An untrained policy's squashed actions are then spread almost evenly over their range."""
AVERAGING = 0.1
"""The rate, in each update, at which the exploring policy follows the learning one."""
DEPLOYED_SHARE = 0.08
"""The deployed policy is the exploring one's average over about this share of the stored steps."""
FROZEN_UPDATES = 1000
"""A policy from `start=` is not updated at first, because an untrained model and critic would degrade it."""
QUICK_COMPILATION: dict[str, Any] = {"compiler_options": {"xla_backend_optimization_level": 1}}
"""A fifth less time to compile, and no slower to run."""


class NeuralState(NamedTuple):
    actor_critic: ActorCritic
    deployed: Mlp
    models: WorldModel
    """Stacked, one for each variant."""
    normalizer: Normalizer
    action_transform: ActionTransform
    times: Int[Array, "variant env"]
    """Steps since each environment's episode began."""


class AggrevatedNeural(Algorithm[NeuralState]):
    settings: NeuralSettings
    spec: TaskSpec

    def __check_init__(self) -> None:
        self.spec.require_continuous(self.settings.name)

    def sampler(self, task: Task, variants: Sequence[Variant]) -> RestartingSampler:
        settings, model, width = (
            self.settings,
            self.settings.model,
            2 * self.spec.observation_size + self.spec.action_size,
        )
        rows, widths = settings.trajectories, (width, *settings.hidden, *settings.critic.hidden, *model.hidden)
        imagining = training_numbers(widths, rows * settings.lookahead) + BATCH_COPIES * settings.updates * rows * width
        for numbers, purpose, names in (
            (2 * model.memory * width, "The model's data", "algo.model.memory"),
            (model.members * training_numbers(model.hidden, model.batch_size), "The model", "algo.model.hidden"),
            (imagining, "Imagining", "algo.trajectories, algo.lookahead or algo.updates"),
        ):
            require_memory(len(variants) * numbers, purpose, names)
        envs = settings.envs_for(self.spec.horizon)
        plan = Plan(envs, settings.iteration_steps // envs, streaming=True, true_state=True)
        return RestartingSampler(task, plan, variants)

    @jit_traced(**QUICK_COMPILATION)
    def init(self, variants: int, key: PRNGKeyArray) -> NeuralState:
        settings, spec, (policy_key, critic_key, model_key) = self.settings, self.spec, jax.random.split(key, 3)
        one = (
            SobolevCritic.random(spec.observation_size, settings.critic.hidden, critic_key),
            (GivenModel if isinstance(spec.structure, Dynamics) else WorldModel).random(
                settings.model, spec, model_key
            ),
            jnp.zeros((settings.trajectories, spec.observation_size)),
            jnp.zeros(settings.envs_for(spec.horizon), int),
        )
        critics, models, ends, times = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (variants, *leaf.shape)), one)
        controller = Controller.random(spec, settings.hidden, "tanh", policy_key, "silu")
        policy, temperature = _trainable(controller, FIRST_NOISE), jnp.log(jnp.float32(FIRST_TEMPERATURE))
        actor_critic = ActorCritic(policy, critics, ends, ends[..., 0], temperature, jnp.int32(0))
        return NeuralState(
            actor_critic, policy.network, models, controller.normalizer, controller.action_transform, times
        )

    def started_from(self, state: NeuralState, controller: Controller, noise: float) -> NeuralState:
        policy = _trainable(controller, noise)
        # Copies, because `step` donates its arrays.
        policy, deployed, normalizer = jax.tree.map(jnp.array, (policy, policy.network, controller.normalizer))
        actor_critic = state.actor_critic._replace(policy=policy, frozen_updates=jnp.int32(FROZEN_UPDATES))
        return state._replace(actor_critic=actor_critic, deployed=deployed, normalizer=normalizer)

    def carried_over(self, state: NeuralState, blank: NeuralState) -> NeuralState:
        """The networks go on. The visited states are dropped, and with them the schedules begin again."""
        return state._replace(models=blank.models, times=blank.times)

    def explorer(self, state: NeuralState) -> GaussianPolicy:
        return GaussianPolicy(Controller(state.normalizer, state.actor_critic.policy.smoothed, state.action_transform))

    def controller(self, state: NeuralState) -> Controller:
        return GaussianPolicy(Controller(state.normalizer, state.deployed, state.action_transform)).without_noise()

    @jit_traced(donate="all-except-first", **QUICK_COMPILATION)
    def step(self, state: NeuralState, batch: Rollouts, key: PRNGKeyArray) -> tuple[NeuralState, Metrics]:
        settings, before, (fit_key, shaping_key, improve_key) = self.settings, state, jax.random.split(key, 3)
        state = _renormalized(state, batch)
        times, next_times = _episode_times(state.times, batch.terminated | batch.truncated | batch.failed)
        transitions = Transitions.of(batch, costs=batch.costs, terminated=batch.terminated, times=times)
        models, errors = jax.vmap(lambda model, rows, key: model.fit(settings.model, rows, state.normalizer, key))(
            state.models, transitions, jax.random.split(fit_key, len(times))
        )

        steps = models.dynamics.replay.added
        schedules = Schedule.after(steps, models.termination.count > 0, settings, self.spec.horizon)
        shapings = jax.vmap(lambda model: Shaping.measure(model, settings, self.spec, shaping_key))(models)
        critics = jax.vmap(_with_prior)(state.actor_critic.critics, models, schedules, shapings)
        actor_critic = state.actor_critic._replace(critics=critics)
        improvement = Improvement(settings, self.spec, self.explorer(state), steps.mean(), shapings)
        actor_critic, report = jax.lax.cond(
            (steps.mean() >= settings.warmup) & (steps.min() > 0),
            lambda: improvement.run(actor_critic, models, schedules, improve_key),
            lambda: (actor_critic, Report._make(jnp.full(2, jnp.nan, float))),
        )

        rate = jnp.minimum(1, batch.valid.size / (DEPLOYED_SHARE * models.dynamics.replay.size.sum()))
        deployed: Any = optax.incremental_update(actor_critic.policy.smoothed, state.deployed, rate)  # pyright: ignore[reportArgumentType]
        state = state._replace(actor_critic=actor_critic, deployed=deployed, models=models, times=next_times)
        metrics = {"model_error": errors.mean(), "entropy_price": jnp.exp(actor_critic.log_temperature)}
        in_use = {name: getattr(shapings, name) for name in ("cost_unit", "slope_weight", "novelty")}
        metrics |= jax.tree.map(jnp.mean, in_use | schedules._asdict())
        return state, metrics | report._asdict() | gradient_metrics(before, state)


def _trainable(controller: Controller, noise: float) -> TrainState:
    network = GaussianPolicy.state_dependent(controller, noise).controller.network
    return TrainState.create(network, OPTIMIZER, AVERAGING)


def _renormalized(state: NeuralState, batch: Rollouts) -> NeuralState:
    """Add the batch to the observations' statistics, and keep the policy and the critics as they were."""
    stored, fresh, (policy, critics, *_) = (
        state.models.dynamics.replay.size.sum(),
        batch.valid.sum(),
        state.actor_critic,
    )
    new = state.normalizer.blend(batch.next_observations, batch.valid, fresh / jnp.maximum(stored + fresh, 1))
    old = select(policy.network.is_blank(), new, state.normalizer)

    def renormalize(network: Mlp) -> Mlp:
        return network.renormalize_inputs(old, new, MOST_GROWTH)

    critics = dataclasses.replace(critics, training=critics.training.map(jax.vmap(renormalize)))
    actor_critic = state.actor_critic._replace(policy=policy.map(renormalize), critics=critics)
    return state._replace(actor_critic=actor_critic, deployed=renormalize(state.deployed), normalizer=new)


def _with_prior(critic: SobolevCritic, model: WorldModel, schedule: Schedule, shaping: Shaping) -> SobolevCritic:
    """An untrained critic starts at the random policy's mean cost-to-go, however large an offset the costs have."""
    ending = model.termination.count / jnp.maximum(model.dynamics.replay.added, 1)
    mean = shaping.cost_mean[None] / (1 - schedule.discount * (1 - ending))
    spread = 10 * shaping.cost_scale + jnp.where(ending > 0, jnp.abs(mean), 0)
    normalizer = select(critic.training.is_trained, critic.normalizer, Normalizer(mean, spread, spread))
    return dataclasses.replace(critic, normalizer=normalizer)


def _episode_times(
    first: Int[Array, "variant env"], ended: Bool[Array, "variant env time"]
) -> tuple[Int[Array, "variant env time"], Int[Array, "variant env"]]:
    """The steps since its episode began, for each step of a batch and for the step after it."""
    after, times = jax.lax.scan(
        lambda time, ends: (jnp.where(ends, 0, time + 1), time), first, jnp.moveaxis(ended, 2, 0)
    )
    return jnp.moveaxis(times, 0, 2), after
