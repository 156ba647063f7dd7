"""A planar drone as an engineer might write it: sensors in their own units, and thrusts that hover near one limit."""

from typing import Any

import gymnasium
import numpy as np
from jaxtyping import Float

PERIOD, MASS, INERTIA, ARM, GRAVITY = 0.04, 0.5, 0.02, 0.15, 9.81
UNITS = np.array([1000, -12, 1e-3, 3.6, 1e-3, 180 / np.pi])
"""Millimetres, pascals, kiloradians, km/h, km/s and degrees a second."""
OFFSETS = np.array([5000, 101_325, 0, 0, 0, 0])
BATTERY_VOLTS = 11.1


class AwkwardDrone(gymnasium.Env):
    """Fly to the origin and stay there. A step earns at most 1, so an episode earns less than 200."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (7,), np.float64)
    action_space = gymnasium.spaces.Box(np.float32([0, 1]), np.float32([8, 12]))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Float[np.ndarray, " 7"], dict]:
        super().reset(seed=seed)
        self._state = self.np_random.uniform(-1, 1, 6) * [1, 1, 0.2, 0.3, 0.3, 0.2]
        return self._observe(), {}

    def step(self, action: Float[np.ndarray, " 2"]) -> tuple[Float[np.ndarray, " 7"], float, bool, bool, dict]:
        position, velocity = self._state[:3], self._state[3:]
        lift, tilt = action.sum() / MASS, position[2]
        turning = ARM * (action[1] - action[0]) / INERTIA
        velocity += PERIOD * np.array([-lift * np.sin(tilt), lift * np.cos(tilt) - GRAVITY, turning])
        position += PERIOD * velocity
        crashed = bool(np.abs(position[:2]).max() > 3 or abs(position[2]) > 1.5)
        return self._observe(), 1 / (1 + position @ position), crashed, False, {}

    def _observe(self) -> Float[np.ndarray, " 7"]:
        return np.append(OFFSETS + UNITS * self._state, BATTERY_VOLTS)


gymnasium.register("AwkwardDrone-v0", AwkwardDrone, max_episode_steps=200)
