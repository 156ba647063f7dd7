"""A task written in JAX: push a mass on a line to the origin."""

from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.core.task import TaskSpec
from dpi_cli.settings.base import Positive, about
from dpi_cli.settings.known_cost import CostedSettings
from dpi_cli.tasks.jax_task import JaxTask, Parameters
from dpi_cli.tasks.known_cost import known_cost

NAMES = ("position", "velocity")
PERIOD = 0.1


class PointMassSettings(CostedSettings, frozen=True, kw_only=True):
    builder: ClassVar[str] = "point_mass:PointMass"

    mass: Annotated[Positive, about("Kilograms.")] = 1.0


class PointMass(JaxTask):
    def __init__(self, settings: PointMassSettings) -> None:
        limit, cost = np.ones(1, np.float32), known_cost(settings, NAMES, actions=1)
        self.spec = TaskSpec(NAMES, -limit, limit, horizon=50, control_period=PERIOD, cost=cost)
        self.nominal = {"mass": settings.mass}  # what variants= and dpi robustness may scale

    def reset(self, parameters: Parameters, key: PRNGKeyArray) -> Float[Array, "2"]:
        return jax.random.uniform(key, (2,), minval=-1, maxval=1)

    def advance(
        self, parameters: Parameters, state: Float[Array, "2"], action: Float[Array, "1"], key: PRNGKeyArray
    ) -> Float[Array, "2"]:
        velocity = state[1] + PERIOD * action[0] / parameters["mass"]
        return jnp.stack([state[0] + PERIOD * velocity, velocity])
