"""What learning by imitation needs of a fixed expert."""

import abc
from typing import Any

from jaxtyping import Bool, Float, Int

from dpi_cli.core.policy import Policy
from dpi_cli.numerics.arrays import AnyArray


class Expert(Policy):
    """A function of the observation and the time, for NumPy and JAX arrays alike."""

    @abc.abstractmethod
    def decide(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        asked: Bool[AnyArray, " *batch"],
    ) -> Float[AnyArray, "*batch action"]:
        """Actions within the limits. Queries may be dear, so an entry that is not asked for may hold anything."""

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch noise"],
    ) -> tuple[Float[AnyArray, "*batch action"], Float[AnyArray, "*batch action"]]:
        arrays: Any = observation.__array_namespace__()
        action = self.decide(observation, time, arrays.ones(time.shape, bool))
        return action, action

    def raise_pending(self) -> None:
        """Raise an error that the expert met inside compiled code, from where it could not be raised."""
