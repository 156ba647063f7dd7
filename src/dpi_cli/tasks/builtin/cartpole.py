"""The frictionless cart and pole, with a continuous force."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.core.task import TaskSpec
from dpi_cli.tasks.builtin.settings import CartpoleSettings
from dpi_cli.tasks.jax_task import JaxTask, Parameters
from dpi_cli.tasks.known_cost import known_cost

NAMES = ("position", "velocity", "angle", "angle_rate")
GRAVITY = 9.8
PERIOD = 0.04
LARGEST_FORCE = 10.0
START_RANGE = 0.1


class Cartpole(JaxTask):
    def __init__(self, settings: CartpoleSettings) -> None:
        cost = known_cost(settings, NAMES, 1, settings.action_weight)
        limit = np.array([LARGEST_FORCE], np.float32)
        self.spec = TaskSpec(NAMES, -limit, limit, settings.horizon, PERIOD, cost)
        self.nominal = {name: getattr(settings, name) for name in ("cart_mass", "pole_mass", "pole_length")}

    def reset(self, parameters: Parameters, key: PRNGKeyArray) -> Float[Array, "4"]:
        return jax.random.uniform(key, (4,), minval=-START_RANGE, maxval=START_RANGE)

    def advance(
        self, parameters: Parameters, state: Float[Array, "4"], action: Float[Array, "1"], key: PRNGKeyArray
    ) -> Float[Array, "4"]:
        position, velocity, angle, rate = state
        pole_mass, half_length = parameters["pole_mass"], parameters["pole_length"] / 2
        pole_share = pole_mass / (parameters["cart_mass"] + pole_mass)
        sine, cosine = jnp.sin(angle), jnp.cos(angle)
        push = pole_share * (action[0] / pole_mass + half_length * rate**2 * sine)
        rate_change = (GRAVITY * sine - cosine * push) / (half_length * (4 / 3 - pole_share * cosine**2))
        # Semi-implicit Euler: with the explicit form a fallen pole gains energy until it overflows.
        velocity += PERIOD * (push - pole_share * half_length * rate_change * cosine)
        rate += PERIOD * rate_change
        return jnp.stack([position + PERIOD * velocity, velocity, angle + PERIOD * rate, rate])

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        return {"largest_angle": "lower"}

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        return {"largest_angle": np.abs(observations[:, NAMES.index("angle")]).max()}
