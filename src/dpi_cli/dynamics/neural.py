"""An ensemble of networks for the change of the observation, with optional heads for spread, cost and termination."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from dpi_cli.core.memory import BATCH_COPIES, require_memory, training_numbers
from dpi_cli.core.task import TaskSpec
from dpi_cli.dynamics.model import DynamicsModel, Transitions
from dpi_cli.dynamics.replay import Replay
from dpi_cli.dynamics.settings import NetworkModelSettings, WorldModelSettings
from dpi_cli.dynamics.termination import Termination
from dpi_cli.networks.mlp import MOST_GROWTH, InnerActivation, Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.soap import scale_by_soap
from dpi_cli.networks.train_state import ADAM, TrainState
from dpi_cli.numerics.arrays import Entries, merge_leading, select, take

STATISTICS_RATE = 0.1
LEAST_LOG_SPREAD, MOST_LOG_SPREAD = -5.0, 0.5


class Design(NamedTuple):
    """How the networks are built and trained."""

    optimizer: optax.GradientTransformation
    activation: InnerActivation
    huber_width: float
    """In standard deviations, of the data or predicted. Contacts make outliers that would dominate a squared loss."""
    spread: bool = False
    """Whether the networks also predict a standard deviation for each output."""
    output_scale: float = 0.0
    averaging: float | None = None
    most_growth: float = math.inf
    cost_weight: float = 0.0
    """Of a squared error on the last output. The robust loss alone takes a rare reward for an outlier."""
    network: type[Mlp] = Mlp


DETERMINISTIC = Design(optax.chain(ADAM, optax.add_decayed_weights(0.02)), "silu", 0.2)
PROBABILISTIC = Design(
    scale_by_soap(0.1), "algebraic", 3.0, spread=True, output_scale=0.1, averaging=0.08, most_growth=MOST_GROWTH
)


class NeuralDynamics(DynamicsModel):
    members: TrainState
    """Stacked."""
    replay: Replay[Transitions]
    input_normalizer: Normalizer
    target_normalizer: Normalizer
    termination: Termination | None
    design: Design = eqx.field(static=True)
    inputs: Entries = eqx.field(static=True)
    """The entries of `Transitions.inputs` that the networks read."""
    outputs: Entries = eqx.field(static=True)
    """The entries of `Transitions.targets` that they predict."""

    @classmethod
    def random(
        cls,
        empty: Transitions,
        hidden: tuple[int, ...],
        design: Design,
        keys: PRNGKeyArray,
        termination: Termination | None = None,
        inputs: Entries = None,
        outputs: Entries = None,
    ) -> Self:
        """One member for each key. `empty` is the replay buffer's rows, and has costs if they are to be predicted."""
        read, predicted = take(empty.inputs, inputs).shape[-1], take(empty.targets, outputs).shape[-1]

        def member(key: PRNGKeyArray) -> TrainState:
            sizes = [read, *hidden, (2 if design.spread else 1) * predicted]
            network = design.network.random(sizes, design.activation, key, design.output_scale)
            return TrainState.create(network, design.optimizer, design.averaging)

        normalizers = Normalizer.identity(empty.inputs.shape[-1]), Normalizer.identity(empty.targets.shape[-1])
        return cls(jax.vmap(member)(keys), Replay.empty(empty), *normalizers, termination, design, inputs, outputs)

    @classmethod
    def create(cls, settings: NetworkModelSettings, spec: TaskSpec, episodes: int, key: PRNGKeyArray) -> Self:
        return cls.random(Transitions.empty((settings.memory,), spec), settings.hidden, DETERMINISTIC, key[None])

    @classmethod
    def require_memory(cls, settings: NetworkModelSettings, spec: TaskSpec, episodes: int, variants: int) -> None:
        width = spec.observation_size + spec.action_size
        numbers = variants * training_numbers(settings.hidden, settings.batch_size)
        jacobians = sum(settings.hidden) * episodes * spec.horizon * width
        require_memory(numbers + jacobians, "The model", "algo.network.hidden, env.horizon or algo.episodes")
        require_memory(BATCH_COPIES * variants * settings.memory * width, "The model's data", "algo.network.memory")

    def fit(self, settings: NetworkModelSettings, episodes: Transitions, key: PRNGKeyArray) -> Self:
        rate = jnp.where(self.replay.added > 0, STATISTICS_RATE, 1.0)
        return self.observe(merge_leading(episodes, 2), rate).train(settings, key)

    def predict(self, inputs: Float[Array, "*batch state+action"]) -> Float[Array, "*batch target"]:
        means, _ = jax.vmap(self.forward, (0, None))(self.members.smoothed, self.input_normalizer(inputs))
        return take(self.target_normalizer, self.outputs).inverse(means.mean(0))

    def forward(self, network: Mlp, normalized: Float[Array, "*batch state+action"]) -> tuple[Array, Array]:
        """One member's mean and log standard deviation of the normalised targets."""
        outputs = network(take(normalized, self.inputs))
        if not self.design.spread:
            return outputs, jnp.zeros_like(outputs)
        mean, raw = jnp.split(outputs, 2, -1)
        return mean, LEAST_LOG_SPREAD + (MOST_LOG_SPREAD - LEAST_LOG_SPREAD) * jax.nn.sigmoid(raw + 1)

    def errors(self, network: Mlp, rows: Transitions) -> tuple[Float[Array, "row output"], Float[Array, "row output"]]:
        """One member's normalised errors, and its log standard deviations."""
        mean, log_spread = self.forward(network, self.input_normalizer(rows.inputs))
        return mean - take(self.target_normalizer(rows.targets), self.outputs), log_spread

    def observe(self, rows: Transitions, rate: ArrayLike, states: Normalizer | None = None) -> Self:
        """Store the rows, and move the normalisers towards them at `rate` while the predictions stay as they were.

        `states` replaces the statistics of the observations, so that a policy can share them.
        """
        inputs = self.input_normalizer.blend(rows.inputs, rows.valid, rate)
        if states is not None:
            inputs = jax.tree.map(lambda own, shared: own.at[: len(shared)].set(shared), inputs, states)
        new = inputs, self.target_normalizer.blend(rows.targets, rows.valid, rate)
        # Untrained weights were drawn for normalised data, so they are not rewritten.
        old = select(self.replay.added > 0, (self.input_normalizer, self.target_normalizer), new)
        limit = self.design.most_growth

        def renormalize(network: Mlp) -> Mlp:
            network = network.renormalize_inputs(*take((old[0], new[0]), self.inputs), limit)
            return network.renormalize_outputs(*take((old[1], new[1]), self.outputs), limit)

        return dataclasses.replace(
            self,
            members=self.members.map(jax.vmap(renormalize)),
            replay=self.replay.add(rows, rows.valid),
            input_normalizer=new[0],
            target_normalizer=new[1],
            termination=self.termination and self.termination.observe(rows, old[0], new[0]),
        )

    def train(self, settings: NetworkModelSettings | WorldModelSettings, key: PRNGKeyArray) -> Self:
        def descend(member: TrainState, key: PRNGKeyArray) -> tuple[TrainState, None]:
            gradient = jax.grad(self._loss)(member.network, self.replay.sample(settings.batch_size, key))
            return member.descend(gradient, settings.learning_rate), None

        def train_member(member: TrainState, keys: PRNGKeyArray) -> TrainState:
            return jax.lax.scan(descend, member, keys)[0].with_new_preconditioner()

        if termination := self.termination:
            key, termination_key = jax.random.split(key)
            termination = termination.train(self.replay, self.input_normalizer, termination_key)
        keys = jax.random.split(key, (len(self.members.nonfinite_total), settings.updates))
        return dataclasses.replace(self, members=jax.vmap(train_member)(self.members, keys), termination=termination)

    def _loss(self, network: Mlp, rows: Transitions) -> Any:
        (errors, log_spread), width = self.errors(network, rows), self.design.huber_width
        if not self.design.spread:
            return jnp.mean(optax.huber_loss(errors, delta=width))
        # A pseudo-Huber likelihood, weighted by the spread so that hard steps are not written off as noise (beta-NLL:
        # Seitzer et al. 2022).
        misfit = width * jnp.sqrt(width**2 + (errors / jnp.exp(log_spread)) ** 2)
        losses = (misfit + log_spread) * jnp.exp(jax.lax.stop_gradient(log_spread))
        return jnp.mean(losses) + self.design.cost_weight * jnp.sum(errors[:, -1] ** 2) / losses.size
