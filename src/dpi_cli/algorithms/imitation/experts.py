"""Fixed experts, and their mixture with a learner."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.task import TaskSpec
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.settings.user_code import describe_fault

Observation = Float[AnyArray, "*batch state"]
Time = Int[AnyArray, " *batch"]
Noise = Float[AnyArray, "*batch noise"]
Action = Float[AnyArray, "*batch action"]
ActionFunction = Callable[[Float[np.ndarray, "batch state"]], Any]


class Expert(Policy):
    """A function of the observation and the time, for NumPy and JAX arrays alike."""

    @abc.abstractmethod
    def decide(self, observation: Observation, time: Time, asked: Bool[AnyArray, " *batch"]) -> Action:
        """Actions within the limits. Queries may be costly, so an entry that is not asked for may hold anything."""

    def act(self, observation: Observation, time: Time, noise: Noise) -> tuple[Action, Action]:
        arrays: Any = observation.__array_namespace__()
        action = self.decide(observation, time, arrays.ones(time.shape, bool))
        return action, action

    def raise_pending(self) -> None:
        """Raise an error that the expert met inside compiled code, from where it could not be raised."""


class PolicyExpert(Expert):
    """One of dpi's own policies, without noise. It compiles into a JAX task's rollouts."""

    policy: Policy
    low: Float[AnyArray, " action"]
    high: Float[AnyArray, " action"]

    def decide(self, observation: Observation, time: Time, asked: Bool[AnyArray, " *batch"]) -> Action:
        return self.policy.act(observation, time, np.zeros((*time.shape, 1), np.float32))[1].clip(self.low, self.high)


def raw_observations(observations: Observation, spec: TaskSpec) -> Float[np.ndarray, "batch sensed"]:
    """What an expert from outside reads: the sensed entries, in the environment's own coordinates."""
    return (np.asarray(observations) + np.array(spec.observation_origin or 0.0, np.float64))[:, : spec.sensed_size]


class CheckedFunction:
    """A user's function from observations to actions, whose every answer is checked against the task."""

    def __init__(self, name: str, function: ActionFunction, spec: TaskSpec) -> None:
        self.name, self.spec, self._function = name, spec, function
        self.pending: UserError | None = None

    def shaped(self, observations: Float[np.ndarray, "batch state"]) -> Float[np.ndarray, "batch action"]:
        spec = self.spec
        try:
            actions = np.asarray(self._function(raw_observations(observations, spec)), np.float32)
        except Exception as error:
            raise UserError(
                f"The expert {self.name} failed on an observation of {spec.sensed_size} numbers. "
                f"Mend it, or give an expert made for this environment. {describe_fault(error)}"
            ) from None
        if actions.size != len(observations) * spec.action_size:
            raise UserError(
                f"The expert {self.name} gives actions of shape {actions.shape[1:]}, and this environment takes "
                f"({spec.action_size},). Give an expert made for this environment."
            )
        return actions.reshape(len(observations), spec.action_size)

    def __call__(self, observation: Any, asked: Any) -> Float[np.ndarray, "*batch action"]:
        spec, observation = self.spec, np.asarray(observation)
        actions = np.zeros((*observation.shape[:-1], spec.action_size), np.float32)
        rows = np.asarray(asked) & np.isfinite(observation).all(-1)
        if rows.any():
            answers = self.shaped(observation[rows])
            actions[rows] = allowed = answers.clip(spec.action_low, spec.action_high)
            wrong = (allowed != answers.round()) | (allowed != answers) if spec.choices else ~np.isfinite(allowed)
            if wrong.any():
                raise UserError(
                    f"The expert {self.name} gave {answers[wrong][0]}, which is not an action of this environment. "
                    "Mend it, or give an expert made for this environment."
                )
        return actions

    def deferring(self, observation: Any, asked: Any) -> Float[np.ndarray, "*batch action"]:
        try:
            return self(observation, asked)
        except UserError as error:
            self.pending = self.pending or error
            return np.full((*np.shape(asked), self.spec.action_size), np.nan, np.float32)


class FunctionExpert(Expert):
    """Code outside JAX. A JAX task's compiled rollouts call back to it."""

    function: CheckedFunction = eqx.field(static=True)

    def decide(self, observation: Observation, time: Time, asked: Bool[AnyArray, " *batch"]) -> Action:
        if isinstance(observation, np.ndarray):
            return self.function(observation, asked)
        result = jax.ShapeDtypeStruct((*asked.shape, self.function.spec.action_size), jnp.float32)
        return jax.pure_callback(self.function.deferring, result, observation, asked, vmap_method="broadcast_all")

    def raise_pending(self) -> None:
        if self.function.pending:
            raise self.function.pending


class MixedPolicy(Policy):
    """The expert takes each step with chance `mixing` (Convergence of Value Aggregation, section 6.1).

    The latent is 1 where it did, and 0 where the learner did.
    """

    learner: Policy
    expert: Expert
    mixing: Float[AnyArray, ""]
    envs_axis: int | None = eqx.field(static=True)

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        """A coin, and then the learner's noise. Coins are stratified over the parallel environments."""
        offset_key, order_key, learner_key = jax.random.split(key, 3)
        if (axis := self.envs_axis) is None:
            coins = jax.random.uniform(offset_key, shape)
        else:
            ranks = jnp.argsort(jax.random.uniform(order_key, shape), axis)
            shared = (*shape[:axis], 1, *shape[axis + 1 :])
            coins = (ranks + jax.random.uniform(offset_key, shared, minval=1e-3, maxval=1 - 1e-3)) / shape[axis]
        return jnp.concatenate([coins[..., None], self.learner.draw_noise(learner_key, shape)], -1)

    def act(self, observation: Observation, time: Time, noise: Noise) -> tuple[Float[AnyArray, "*batch 1"], Action]:
        arrays: Any = observation.__array_namespace__()
        asked = noise[..., :1] < self.mixing
        advised = self.expert.decide(observation, time, asked[..., 0])
        own = self.learner.act(observation, time, noise[..., 1:])[1]
        return asked.astype(np.float32), arrays.where(asked, advised, own)
