"""What a task knows exactly about its observation, so that a model need not learn it."""

import abc

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.core.wiring import Wiring
from dpi_cli.numerics.arrays import AnyArray


class Structure(eqx.Module):
    """The observation is the whole state. The policy senses only its first `sensed` entries, and those with noise.

    The model, the critic and the cost see all of it (an asymmetric actor-critic: Pinto et al. 2018).
    """

    sensed: int = eqx.field(static=True)
    sensor_noise: Float[AnyArray, " state"]
    """The standard deviation of the Gaussian noise on each entry."""
    predicted: tuple[int, ...] = eqx.field(static=True)
    """The entries that a model must predict. `complete` computes the others."""
    model_inputs: tuple[int, ...] = eqx.field(static=True)
    """The entries that the predicted ones depend on, beside the action."""
    wiring: Wiring | None = eqx.field(default=None, kw_only=True)
    """What a deployed controller needs around its policy, if the observation is more than its inputs."""

    @abc.abstractmethod
    def complete(
        self,
        observation: Float[Array, " state"],
        action: Float[Array, " action"],
        predicted: Float[Array, " predicted"],
    ) -> Float[Array, " state"]:
        """The next observation, given the next values of its predicted entries."""

    @abc.abstractmethod
    def relabel(self, observation: Float[Array, " state"], key: PRNGKeyArray) -> Float[Array, " state"]:
        """A start for an imagined rollout, with the same predicted entries and perhaps another command."""


class Dynamics(Structure):
    """A task that brings its own model of the predicted entries, so that a learner need not fit one."""

    @abc.abstractmethod
    def sample(
        self,
        observation: Float[AnyArray, "*batch state"],
        action: Float[AnyArray, "*batch action"],
        noise: Float[AnyArray, "*batch predicted"],
    ) -> Float[AnyArray, "*batch state"]:
        """The next observation, as a differentiable function of standard normal draws."""
