"""A finite MDP as a learner sees it, and a policy for one."""

from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.task import TaskSpec
from dpi_cli.numerics.arrays import AnyArray


class FiniteSpec(TaskSpec):
    """Everything but where the actions lead."""

    costs: Float[Array, "state choice"] = eqx.field(kw_only=True)
    discount: Float[AnyArray, ""] = eqx.field(kw_only=True)
    branching: int = eqx.field(static=True, kw_only=True)


class TablePolicy(Policy):
    """The observation is the state's number. A mixture of any number of classifiers is one such table."""

    probabilities: Float[Array, "state choice"]

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        return jax.random.gumbel(key, (*shape, self.probabilities.shape[-1]))

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch noise"],
    ) -> tuple[Float[AnyArray, "*batch choice"], Float[AnyArray, "*batch action"]]:
        """Without noise it takes the likeliest action."""
        arrays: Any = observation.__array_namespace__()
        latent = arrays.asarray(self.probabilities)[observation[..., 0].astype(int)] * arrays.exp(noise)
        return latent, arrays.argmax(latent, axis=-1, keepdims=True).astype(observation.dtype)
