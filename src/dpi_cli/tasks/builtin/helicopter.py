"""The Abbeel-Coates helicopter model, hovering or flying a nose-in funnel. Axes are north, east, down."""

import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from dpi_cli.core.cost import QuadraticCost
from dpi_cli.core.task import TaskSpec
from dpi_cli.numerics.quaternions import Quaternion, Vector, conjugate, from_rotation_vector, multiply, rotate
from dpi_cli.tasks.builtin.settings import HelicopterSettings
from dpi_cli.tasks.jax_task import JaxTask, Parameters
from dpi_cli.tasks.known_cost import known_cost

PERIOD = 0.05
GRAVITY = 9.81
INERTIA = 0.3
IDENTIFIED_MASS = 5.0
"""The force coefficients are accelerations of a helicopter of this mass."""
FORCE_BIAS = np.array([0.0, -0.57, 1.21])
DRAG = np.array([-0.048, -0.12, -0.0005])
COLLECTIVE_GAIN = np.array([0.0, 0.0, -27.5])
RATE_BIAS = np.array([-0.086, 0.015, -0.139])
RATE_DAMPING = np.array([-3.47, -3.06, -2.58])
RATE_GAIN = np.array([13.20, -9.21, 14.84])
DOWN = np.array([0.0, 0.0, 1.0])

TRIM_CONTROLS = np.array([0.006515, 0.001629, 0.009367, 0.400125])
TRIM_ROLL = 0.058137
FUNNEL_RADIUS = 5.0
FUNNEL_RATE = 2 * math.pi / 5
LARGEST_CHANGE = 0.5
"""The model has no limit on the action. This one is loose enough that the optimal flights never reach it."""

CONTROLS = ("aileron", "elevator", "rudder", "collective")
ERRORS = ("velocity", "position", "rate", "attitude")
NAMES = (*CONTROLS, *(f"{name}_change" for name in CONTROLS), *(f"{name}_{axis}" for name in ERRORS for axis in "xyz"))
START_DEVIATIONS = np.repeat([0.0, 0.0, 0.2, 0.5, 0.1, 0.025], [4, 4, 3, 3, 3, 3])
"""Of the first observation, whose mean is zero: the target state, at the hover's trim."""


class Motion(NamedTuple):
    velocity: Vector
    position: Vector
    rates: Vector
    attitude: Quaternion


class State(NamedTuple):
    controls: Float[Array, "4"]
    last_change: Float[Array, "4"]
    motion: Motion
    phase: Float[Array, ""]
    """The target's yaw."""


class Helicopter(JaxTask):
    settings: HelicopterSettings

    def __init__(self, settings: HelicopterSettings) -> None:
        self.settings = settings
        weights = np.repeat([0, *(getattr(settings, f"{name}_weight") for name in ERRORS)], [8, 3, 3, 3, 3])
        cost = known_cost(settings, NAMES, 4, settings.action_weight) or QuadraticCost(
            weights.astype(np.float32), np.zeros(len(NAMES), np.float32), np.asarray(settings.action_weight, np.float32)
        )
        limit = np.full(4, LARGEST_CHANGE, np.float32)
        self.spec = TaskSpec(NAMES, -limit, limit, settings.horizon, PERIOD, cost)
        self.nominal = {"mass": settings.mass}

    def target(self, phase: ArrayLike) -> Motion:
        if self.settings.manoeuvre == "hover":
            return Motion(jnp.zeros(3), jnp.zeros(3), jnp.zeros(3), from_rotation_vector(jnp.array([TRIM_ROLL, 0, 0])))
        cosine, sine = jnp.cos(phase), jnp.sin(phase)
        velocity = FUNNEL_RADIUS * FUNNEL_RATE * jnp.array([sine, -cosine, 0])
        attitude = jnp.array([jnp.cos(phase / 2), 0, 0, jnp.sin(phase / 2)])
        return Motion(
            velocity, -FUNNEL_RADIUS * jnp.array([cosine, sine, 0]), FUNNEL_RATE * jnp.asarray(DOWN), attitude
        )

    def reset(self, parameters: Parameters, key: PRNGKeyArray) -> State:
        return self.state_of(jax.random.normal(key, (len(NAMES),)) * START_DEVIATIONS)

    def advance(self, parameters: Parameters, state: State, action: Float[Array, "4"], key: PRNGKeyArray) -> State:
        force, torque = self.settings.gusts * jax.random.normal(key, (2, 3))
        return self._fly(parameters["mass"], state, action, force, torque)

    def predict(self, observation: Float[Array, " state"], action: Float[Array, "4"]) -> Float[Array, " state"]:
        calm = jnp.zeros(3)
        return self.observe(self._fly(self.nominal["mass"], self.state_of(observation), action, calm, calm))

    def observe(self, state: State) -> Float[Array, " state"]:
        """Errors in the target's frame, where the funnel's dynamics do not depend on the phase."""
        motion, target = state.motion, self.target(state.phase)
        to_target = conjugate(target.attitude)
        errors = [
            rotate(to_target, motion.velocity - target.velocity),
            rotate(to_target, motion.position - target.position),
            motion.rates - target.rates,
            multiply(to_target, motion.attitude)[1:],  # both quaternions move continuously, so the sign never jumps
        ]
        return jnp.concatenate([state.controls - TRIM_CONTROLS, state.last_change, *errors])

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        return {"position_error": "lower"}

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        first = NAMES.index("position_x")
        return {"position_error": np.linalg.norm(observations[:, first : first + 3], axis=-1).mean()}

    def state_of(self, observation: Float[Array, " state"]) -> State:
        """The state at phase 0 that gives this observation."""
        target, (velocity, position, rates, tilt) = self.target(0.0), observation[8:].reshape(4, 3)
        attitude_error = jnp.concatenate([jnp.sqrt(1 - jnp.sum(tilt**2))[None], tilt])
        motion = Motion(
            target.velocity + rotate(target.attitude, velocity),
            target.position + rotate(target.attitude, position),
            target.rates + rates,
            multiply(target.attitude, attitude_error),
        )
        return State(observation[:4] + TRIM_CONTROLS, observation[4:8], motion, jnp.float32(0))

    def _fly(self, mass: ArrayLike, state: State, change: Float[Array, "4"], force: Vector, torque: Vector) -> State:
        """One explicit Euler step, in which the controls move first."""
        controls, (velocity, position, rates, attitude) = state.controls + change, state.motion
        in_body = FORCE_BIAS + DRAG * rotate(conjugate(attitude), velocity) + COLLECTIVE_GAIN * controls[3]
        acceleration = (IDENTIFIED_MASS * rotate(attitude, jnp.asarray(in_body)) + force) / mass + GRAVITY * DOWN
        rate_change = RATE_BIAS + RATE_DAMPING * rates + RATE_GAIN * controls[:3] + torque / INERTIA
        turned = multiply(attitude, from_rotation_vector(PERIOD * rates))
        motion = Motion(
            velocity + PERIOD * acceleration,
            position + PERIOD * velocity,
            rates + PERIOD * rate_change,
            turned / jnp.linalg.norm(turned),
        )
        return State(controls, change, motion, state.phase + PERIOD * FUNNEL_RATE)
