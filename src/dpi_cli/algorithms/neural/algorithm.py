"""AggreVaTeD with a neural model: Dual Policy Iteration along short imagined trajectories.

Each training variant has its own world model and critic, and the one policy learns from all of them equally.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.neural.critic import SlopeCritic
from dpi_cli.algorithms.neural.imagination import EntropyTerm, consult_expert, evaluate_policy, imagine
from dpi_cli.algorithms.neural.sampler import RestartingSampler
from dpi_cli.algorithms.neural.schedule import Schedule
from dpi_cli.algorithms.neural.settings import NeuralSettings
from dpi_cli.algorithms.neural.shaping import NOVELTY_SAMPLES, NoveltyBonus, log_cost
from dpi_cli.core.algorithm import Algorithm, Metrics
from dpi_cli.core.memory import BATCH_COPIES, require_memory, training_numbers
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import Task, TaskSpec, Variant
from dpi_cli.dynamics.world import Steps, WorldModel
from dpi_cli.errors import UserError
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.train_state import Learner, follow_inputs, towards
from dpi_cli.numerics.arrays import merge_leading, select
from dpi_cli.policies.actor import Actor, mean_and_log_noise
from dpi_cli.policies.controller import ActionTransform, Controller

AVERAGING = 0.1
"""The rate, in each update, at which the exploring policy follows the learning one."""
DEPLOYED_SHARE = 0.08
"""The deployed policy is the exploring one's average over about this share of the stored steps."""
QUICK_COMPILATION: dict[str, Any] = {"compiler_options": {"xla_backend_optimization_level": 1}}
"""A fifth less time to compile, and no slower to run."""
FIRST_PRICE, LEAST_PRICE, MOST_PRICE = 0.1, 1e-3, 0.5
"""Of entropy, in units of the spread of a step's cost.

Staying up earns entropy, so no price keeps a policy from saving itself with all its force. Unbounded, it runs away.
"""
TUNING_RATE = 0.02
"""The most that the logarithm of entropy's price, or of the expert's boldness, moves in an update."""
HELD_UPDATES = 1000
"""A policy from `start=` waits this long for a model and a critic that will not spoil it."""
START_NOISE = 0.3
"""In standard deviations, on every other imagined start. A policy stuck in a dive meets no state that it can save."""


class Learning(NamedTuple):
    """What changes in every update."""

    policy: Learner
    critics: SlopeCritic
    ends: Float[Array, "variant row state"]
    """The observations at which the last imagined trajectories stopped."""
    survival: Float[Array, "variant row"]
    log_price: Float[Array, ""]
    log_boldness: Float[Array, ""]
    held: Int[Array, ""]
    """Updates for which the policy still stays as it is."""


class NeuralState(NamedTuple):
    learning: Learning
    deployed: Mlp
    models: WorldModel
    normalizer: Normalizer
    action_transform: ActionTransform
    times: Int[Array, "variant env"]
    """Steps since each lane's episode began."""


class Report(NamedTuple):
    cost_to_go: Float[Array, "*batch row"]
    entropy: Float[Array, " *batch"]
    expert_kl: Float[Array, " *batch"]


class AggrevatedNeural(Algorithm[NeuralState]):
    settings: NeuralSettings
    spec: TaskSpec

    def __check_init__(self) -> None:
        self.spec.require_continuous(self.settings.name)
        if self.spec.structure and self.spec.cost is None:
            raise UserError("A task with a `structure` needs a known `cost`: its model does not read the whole state.")

    def sampler(self, task: Task, variants: Sequence[Variant]) -> RestartingSampler:
        self._require_memory(len(variants))
        lanes = self.settings.lanes_for(self.spec.horizon)
        plan = Plan(lanes, self.settings.iteration_steps // lanes, streaming=True, true_state=True)
        return RestartingSampler(task, plan, variants)

    def _require_memory(self, variants: int) -> None:
        settings, model = self.settings, self.settings.model
        width, imagined = (
            2 * self.spec.observation_size + self.spec.action_size,
            settings.trajectories * settings.lookahead,
        )
        networks = training_numbers((width, *settings.hidden, *settings.critic.hidden, *model.hidden), imagined)
        starts = BATCH_COPIES * settings.updates * settings.trajectories * width
        matrices = bool(settings.expert_kl) * settings.trajectories * width**2
        for numbers, purpose, names in (
            (2 * model.memory * width, "The model's data", "algo.model.memory"),
            (model.members * training_numbers(model.hidden, model.batch_size), "The model", "algo.model.hidden"),
            (networks + starts + matrices, "Imagining", "algo.trajectories, algo.lookahead or algo.updates"),
        ):
            require_memory(variants * numbers, purpose, names)

    @eqx.filter_jit(**QUICK_COMPILATION)
    def init(self, variants: int, key: PRNGKeyArray) -> NeuralState:
        settings, states, actions = self.settings, self.spec.observation_size, self.spec.action_size
        policy_key, critic_key, model_key = jax.random.split(key, 3)
        network = Mlp.random([self.spec.sensed_size, *settings.hidden, 2 * actions], "silu", policy_key)
        critic = SlopeCritic.random(states, settings.critic.hidden, critic_key)
        model = WorldModel.random(settings.model, states, actions, model_key, self.spec.structure)
        ends = jnp.zeros((settings.trajectories, states))
        critics, models, ends, times = jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (variants, *leaf.shape)),
            (critic, model, ends, jnp.zeros(settings.lanes_for(self.spec.horizon), int)),
        )
        log_price = jnp.log(jnp.float32(FIRST_PRICE))
        learning = Learning(
            Learner.of(network), critics, ends, ends[..., 0], log_price, jnp.zeros(()), jnp.zeros((), int)
        )
        action_transform = ActionTransform.for_task(self.spec, "tanh")
        return NeuralState(learning, network, models, Normalizer.identity(states), action_transform, times)

    def started_from(self, state: NeuralState, controller: Controller, noise: float) -> NeuralState:
        # Copies, because `step` donates its arrays.
        actor = Actor.around(controller, noise)
        policy, deployed, normalizer = jax.tree.map(
            jnp.array, (Learner.of(actor.network), actor.network, actor.normalizer)
        )
        learning = state.learning._replace(policy=policy, held=jnp.array(HELD_UPDATES, int))
        return state._replace(learning=learning, deployed=deployed, normalizer=normalizer)

    def explorer(self, state: NeuralState) -> Actor:
        return Actor(state.normalizer, state.learning.policy.average, state.action_transform)

    def controller(self, state: NeuralState) -> Controller:
        return Actor(state.normalizer, state.deployed, state.action_transform).without_noise()

    @eqx.filter_jit(donate="all-except-first", **QUICK_COMPILATION)
    def step(self, state: NeuralState, batch: Rollouts, key: PRNGKeyArray) -> tuple[NeuralState, Metrics]:
        fit_key, improve_key = jax.random.split(key)
        state, model_error = self._observe(state, batch)
        models = jax.vmap(WorldModel.fit)(state.models, jax.random.split(fit_key, len(state.times)))
        critics = jax.vmap(self._first_guess)(state.learning.critics, models)
        state = state._replace(models=models, learning=state.learning._replace(critics=critics))

        stored = models.memory.added
        learning, report = jax.lax.cond(
            (stored.mean() >= self.settings.warmup) & (stored.min() > 0),
            lambda: self._improve(state, improve_key),
            lambda: (state.learning, Report._make(jnp.full(3, jnp.nan, float))),
        )
        metrics = {"model_error": model_error, "entropy_price": jnp.exp(learning.log_price), **report._asdict()}
        rate = jnp.minimum(1, batch.valid.size / (DEPLOYED_SHARE * models.memory.size.sum()))
        return state._replace(
            learning=learning, deployed=towards(state.deployed, learning.policy.average, rate)
        ), metrics

    def _observe(self, state: NeuralState, batch: Rollouts) -> tuple[NeuralState, Float[Array, ""]]:
        """Store the batch and move every network to the new statistics. Also gives the models' error on it."""
        times, next_times = _episode_times(state.times, batch.terminated | batch.truncated | batch.failed)
        costs = log_cost(batch.costs, self.settings.log_cost)
        outcomes = jnp.concatenate([batch.next_observations - batch.observations, costs[..., None]], -1)
        steps = Steps(batch.observations, batch.actions, outcomes, batch.terminated, times)

        stored, fresh = state.models.memory.size.sum(), batch.valid.sum()
        new = state.normalizer.blend(batch.next_observations, batch.valid, fresh / jnp.maximum(stored + fresh, 1))
        old = select(state.learning.policy.network.is_blank(), new, state.normalizer)
        learning = state.learning._replace(
            policy=state.learning.policy.rewritten(lambda network: follow_inputs(network, old, new)),
            critics=jax.vmap(lambda critic: critic.renormalized(old, new))(state.learning.critics),
        )
        models, errors = jax.vmap(WorldModel.observe, (0, 0, 0, None))(state.models, steps, batch.valid, new)
        deployed = follow_inputs(state.deployed, old, new)
        return NeuralState(learning, deployed, models, new, state.action_transform, next_times), errors.mean()

    def _schedule(self, model: WorldModel) -> Schedule:
        return Schedule.reached_by(model, self.settings, self.spec.horizon)

    def _first_guess(self, critic: SlopeCritic, model: WorldModel) -> SlopeCritic:
        """An untrained critic starts at the random policy's mean cost-to-go, however large an offset the costs have."""
        ending = model.endings / jnp.maximum(model.memory.added, 1)
        mean = model.outcome_units.mean[-1] / (1 - self._schedule(model).discount * (1 - ending))
        spread = 10 * model.cost_unit + jnp.where(ending > 0, jnp.abs(mean), 0)
        return select(critic.optimizer.steps > 0, critic, critic.starting_at(mean, spread))

    def _improve(self, state: NeuralState, key: PRNGKeyArray) -> tuple[Learning, Report]:
        settings, variants = self.settings, len(state.times)
        steps = state.models.memory.added.mean()
        slowing = 1 / (1 + steps / settings.halving_steps)
        annealed = jnp.minimum(steps, float(settings.anneal_steps))
        progress = jnp.minimum(annealed / float(settings.anneal_episodes * self.spec.horizon), 1)
        target_entropy = settings.entropy + progress * (settings.final_entropy - settings.entropy)

        structure, cost = self.spec.structure, self.spec.cost
        known_cost = cost and (lambda reached, action: log_cost(cost(reached, action), settings.log_cost))
        bonuses = None
        if settings.novelty > 0:
            bonuses = jax.vmap(self._novelty_bonus, (0, None))(state.models, jax.random.fold_in(key, 2))

        def consult(
            learning: Learning,
            model: WorldModel,
            critic: SlopeCritic,
            bonus: NoveltyBonus | None,
            starts: Array,
            goes_on: Array,
            key: PRNGKeyArray,
        ) -> tuple[Mlp, SlopeCritic, Array, Array, Report]:
            """For one variant: the gradient of the expert's disadvantage, and a better critic."""
            actor = Actor(state.normalizer, learning.policy.network, state.action_transform)
            entropy = EntropyTerm(jnp.exp(learning.log_price) * model.cost_unit, target_entropy)
            start_key, key = jax.random.split(key)
            starts = actor.normalizer(self._perturbed(starts, goes_on, actor.normalizer, start_key))
            discount, gain, _ = self._schedule(model)
            imagined = imagine(
                actor, model, known_cost, entropy, discount, starts, settings.lookahead, key, gain, structure, bonus
            )
            states, weights = imagined.states, imagined.weights
            values, gradients = evaluate_policy(imagined, critic(states), settings.trace_decay)
            expert_kl = jnp.zeros(())
            if settings.expert_kl > 0:
                boldness = jnp.exp(learning.log_boldness)
                gradients, expert_kl = consult_expert(imagined, values, gradients, settings.trace_decay, boldness)

            def disadvantage(network: Mlp) -> Float[Array, ""]:
                offsets = jnp.hstack(mean_and_log_noise(network(merge_leading(imagined.sensed, 2))))
                return jnp.vdot(offsets, weights[:-1, :, None] * gradients) / len(starts)

            critic = critic.descend(
                states, values, weights, settings.critic.slope_weight, slowing * settings.critic.learning_rate
            )
            ends = actor.normalizer.mean + actor.normalizer.scale * states[-1]
            survival = jnp.prod(1 - model.termination(states[1:]), 0)
            report = Report(values.cost[0], jnp.average(imagined.surprisals, weights=weights[:-1]), expert_kl)
            return jax.grad(disadvantage)(actor.network), critic, ends, survival, report

        def update(learning: Learning, drawn: tuple[Array, PRNGKeyArray]) -> tuple[Learning, Report]:
            stored_starts, keys = drawn
            goes_on = jax.random.uniform(keys[0], learning.survival.shape) < settings.persistence * learning.survival
            starts = jnp.where(goes_on[..., None], learning.ends, stored_starts)
            # Rolling passes the trajectories on to other members of the ensemble.
            shift = settings.trajectories // settings.model.members
            starts, goes_on = jnp.roll(starts, shift, 1), jnp.roll(goes_on, shift, 1)
            gradients, critics, ends, survival, report = jax.vmap(consult, (None, 0, 0, 0, 0, 0, 0))(
                learning, state.models, learning.critics, bonuses, starts, goes_on, keys[1:]
            )
            gradient = jax.tree.map(lambda parts: parts.mean(0) / learning.critics.critic.units.scale.mean(), gradients)
            free = learning.held == 0
            policy = learning.policy.descend(gradient, free * slowing * settings.learning_rate, AVERAGING)
            log_price = _tuned(learning.log_price, free * (target_entropy - report.entropy.mean()))
            log_boldness = learning.log_boldness
            if settings.expert_kl > 0:
                log_boldness = _tuned(log_boldness, jnp.log(settings.expert_kl / report.expert_kl.mean()))
            log_price = jnp.clip(log_price, jnp.log(LEAST_PRICE), jnp.log(MOST_PRICE))
            return Learning(policy, critics, ends, survival, log_price, log_boldness, learning.held - ~free), report

        start_key, update_key = jax.random.split(key)
        starts = jax.vmap(self._draw_starts, out_axes=1)(state.models, jax.random.split(start_key, variants))
        keys = jax.random.split(update_key, (settings.updates, variants + 1))
        learning, reports = jax.lax.scan(update, state.learning, (starts, keys))
        targets = reports.cost_to_go.swapaxes(0, 1).reshape(variants, -1)
        critics = jax.vmap(SlopeCritic.refreshed)(learning.critics, targets)
        return learning._replace(policy=learning.policy.refreshed(), critics=critics), jax.tree.map(jnp.mean, reports)

    def _draw_starts(self, model: WorldModel, key: PRNGKeyArray) -> Float[Array, "update row state"]:
        memory, shape = model.memory, (self.settings.updates, self.settings.trajectories)
        count, (usual_key, early_key, choice_key) = shape[0] * shape[1], jax.random.split(key, 3)
        usual, early = memory.sample(count, usual_key), memory.sample_by(1 / (memory.rows.times + 5), count, early_key)
        chosen = jax.random.bernoulli(choice_key, self._schedule(model).early_share, (count, 1))
        return jnp.where(chosen, early.observations, usual.observations).reshape(*shape, -1)

    def _perturbed(
        self, starts: Float[Array, "row state"], goes_on: Bool[Array, " row"], units: Normalizer, key: PRNGKeyArray
    ) -> Float[Array, "row state"]:
        """Add noise to the predicted entries of every other row, and relabel the rows that come from the data."""
        spread = START_NOISE * (jnp.arange(len(starts)) % 2)[:, None] * self._predicted_mask() * units.deviation
        starts += spread * jax.random.normal(key, starts.shape)
        if self.spec.structure is None:
            return starts
        keys = jax.random.split(jax.random.fold_in(key, 1), len(starts))
        return jnp.where(goes_on[:, None], starts, jax.vmap(self.spec.structure.relabel)(starts, keys))

    def _predicted_mask(self) -> Float[Array, " state"]:
        entries, structure = np.arange(self.spec.observation_size), self.spec.structure
        return jnp.array(np.isin(entries, structure.predicted if structure else entries), jnp.float32)

    def _novelty_bonus(self, model: WorldModel, key: PRNGKeyArray) -> NoveltyBonus:
        memory = model.memory
        visited = memory.rows.observations[jax.random.randint(key, (NOVELTY_SAMPLES,), 0, memory.size)]
        weight = self.settings.novelty * jnp.maximum(0, 1 - memory.added / self.settings.novelty_steps)
        return NoveltyBonus.fit(model.state_units(visited), self._predicted_mask(), weight * model.cost_unit)


def _tuned(logarithm: Float[Array, ""], shortfall: Float[Array, ""]) -> Float[Array, ""]:
    """A step of dual ascent, kept far from overflow when the target is out of reach."""
    return jnp.clip(logarithm + TUNING_RATE * jnp.clip(jnp.nan_to_num(shortfall), -1, 1), -10, 10)


def _episode_times(
    first: Int[Array, "variant env"], ended: Bool[Array, "variant env time"]
) -> tuple[Int[Array, "variant env time"], Int[Array, "variant env"]]:
    """The steps since its episode began, for each step of a batch and for the step after it."""
    after, times = jax.lax.scan(
        lambda time, ends: (jnp.where(ends, 0, time + 1), time), first, jnp.moveaxis(ended, 2, 0)
    )
    return jnp.moveaxis(times, 0, 2), after
