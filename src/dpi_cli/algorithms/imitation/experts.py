"""Experts that never change, and their mixture with a learner."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.imitation.expert import Expert
from dpi_cli.core.policy import Policy
from dpi_cli.core.task import TaskSpec
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.settings.user_code import describe_fault

ActionFunction = Callable[[Float[np.ndarray, "batch state"]], Any]


class PolicyExpert(Expert):
    """One of dpi's own policies, without noise. It compiles into a JAX task's rollouts."""

    policy: Policy
    low: Float[AnyArray, " action"]
    high: Float[AnyArray, " action"]

    def decide(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        asked: Bool[AnyArray, " *batch"],
    ) -> Float[AnyArray, "*batch action"]:
        return self.policy.act(observation, time, np.zeros((*time.shape, 1), np.float32))[1].clip(self.low, self.high)


class CheckedFunction:
    """A user's function from observations to actions, whose every answer is checked against the task."""

    def __init__(self, name: str, function: ActionFunction, spec: TaskSpec) -> None:
        self.name, self.spec, self._function = name, spec, function
        self.pending: UserError | None = None

    def shaped(self, observations: Float[np.ndarray, "batch state"]) -> Float[np.ndarray, "batch action"]:
        spec = self.spec
        try:
            actions = np.asarray(self._function(observations), np.float32)
        except Exception as error:
            raise UserError(
                f"The expert {self.name} failed on an observation of {spec.observation_size} numbers. "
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

    def decide(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        asked: Bool[AnyArray, " *batch"],
    ) -> Float[AnyArray, "*batch action"]:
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
    lanes_axis: int | None = eqx.field(static=True)

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape 1"]:
        """The coins of a batch's lanes are evenly spaced, so that the expert gets its exact share of each step."""
        offset_key, order_key = jax.random.split(key)
        if self.lanes_axis is None:
            return jax.random.uniform(offset_key, (*shape, 1))
        axis, lanes = self.lanes_axis, shape[self.lanes_axis]
        ranks = jnp.argsort(jax.random.uniform(order_key, shape), axis)
        offsets = jax.random.uniform(offset_key, (*shape[:axis], 1, *shape[axis + 1 :]), minval=1e-3, maxval=1 - 1e-3)
        return ((ranks + offsets) / lanes)[..., None]

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch 1"],
    ) -> tuple[Float[AnyArray, "*batch 1"], Float[AnyArray, "*batch action"]]:
        arrays: Any = observation.__array_namespace__()
        asked = noise < self.mixing
        advised = self.expert.decide(observation, time, asked[..., 0])
        own = self.learner.act(observation, time, noise[..., :0])[1]
        return asked.astype(np.float32), arrays.where(asked, advised, own)
