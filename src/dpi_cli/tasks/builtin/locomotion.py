"""Gymnasium's swimmer, hopper and cheetah under a known quadratic cost, with a fixed horizon and no termination."""

from typing import Any, Literal

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from dpi_cli.core.task import TaskSpec, Variant
from dpi_cli.tasks.builtin.settings import LocomotionSettings
from dpi_cli.tasks.gymnasium.making import make_environment
from dpi_cli.tasks.host_task import Failure, HostTask
from dpi_cli.tasks.known_cost import known_cost
from dpi_cli.tasks.mujoco import physics as mujoco_physics

CHEETAH_HEIGHT = 0.7
"""The cheetah observes its torso's height from this starting point, not from the floor."""


def _planar_names(*joints: str) -> tuple[str, ...]:
    return ("height", "pitch", *joints, "speed", "vertical_speed", "pitch_rate", *(f"{name}_rate" for name in joints))


OBSERVATION_NAMES = {
    "Hopper-v5": _planar_names("thigh", "leg", "foot"),
    "HalfCheetah-v5": _planar_names("back_thigh", "back_shin", "back_foot", "front_thigh", "front_shin", "front_foot"),
    "Swimmer-v5": ("heading", "mid", "back", "tip_speed", "tip_drift", "heading_rate", "mid_rate", "back_rate"),
}


def _with_swimmer_speed(observation: Float[Array, " state"]) -> Float[Array, " state+1"]:
    """Append the forward speed of the centre of mass. The observed speed is one point's, which swings every stroke."""
    headings, rates = jnp.cumsum(observation[:3]), jnp.cumsum(observation[5:])
    # The three equal links' centres lie at (1, 0, 0), (0.5, -0.5, 0) and (0.5, -1, -0.5) along the links' directions.
    levers = jnp.array([2.0, -1.5, -0.5]) / 3
    return jnp.append(observation, observation[3] - jnp.sum(levers * jnp.sin(headings) * rates))


class LocomotionSimulator:
    """Resets through Gymnasium and steps MuJoCo directly. Velocities are not clipped."""

    def __init__(self, settings: LocomotionSettings, variant: Variant) -> None:
        self.environment: Any = make_environment(settings.body, frame_skip=settings.frame_skip).unwrapped
        self.model, self.data, self._frame_skip = self.environment.model, self.environment.data, settings.frame_skip
        mujoco_physics.apply_variant(self.model, variant)
        self._blew_up = mujoco_physics.BlowUpDetector(self.data)
        unobserved = self.model.nq + self.model.nv - len(OBSERVATION_NAMES[settings.body])
        self._observed = self.data.qpos[unobserved:], self.data.qvel

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        self.environment.reset(seed=seed)
        return np.concatenate(self._observed)

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self._frame_skip)
        reason = self._blew_up()
        return np.concatenate(self._observed), Failure(reason) if reason else 0.0, False, False


class Locomotion(HostTask):
    settings: LocomotionSettings

    def __init__(self, settings: LocomotionSettings) -> None:
        self.settings = settings
        names, environment = OBSERVATION_NAMES[settings.body], self.simulator({}).environment
        limits = environment.action_space
        features = (_with_swimmer_speed, ["speed"]) if settings.body == "Swimmer-v5" else None
        cost = known_cost(settings, names, len(limits.low), settings.action_weight, features=features)
        self.spec = TaskSpec(names, limits.low, limits.high, settings.horizon, environment.dt, cost)

    def simulator(self, variant: Variant) -> LocomotionSimulator:
        return LocomotionSimulator(self.settings, variant)

    def is_thread_safe(self) -> bool:
        return True

    def parameter_names(self) -> tuple[str, ...]:
        return mujoco_physics.PARAMETER_NAMES

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        return {"speed": "higher", "lowest_height": "higher", "largest_pitch": "lower"}

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        if self.settings.body == "Swimmer-v5":
            return {"speed": observations[:, self.spec.observation_names.index("tip_speed")].mean()}
        column = dict(zip(self.spec.observation_names, observations.T, strict=True))
        floor = CHEETAH_HEIGHT if self.settings.body == "HalfCheetah-v5" else 0.0
        return {
            "speed": column["speed"].mean(),
            "lowest_height": floor + column["height"].min(),
            "largest_pitch": np.abs(column["pitch"]).max(),
        }
