"""Gymnasium environments, wrappers and costs as a user might write them, faults included."""

from typing import ClassVar

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

steps_until_fault = [np.inf]


class Slider(gymnasium.Env):
    """x moves by a tenth of the action. It terminates beyond `wall`."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    dt = 0.1

    def __init__(self, fault="", wall=np.inf, render_mode=None):
        self.fault, self.wall, self.render_mode = fault, wall, render_mode
        self.observation_space = {
            "text": spaces.Text(3),
            "sequence": spaces.Sequence(spaces.Discrete(2)),
            "image": spaces.Box(0, 255, (64, 64, 3), np.uint8),
        }.get(fault, spaces.Box(-np.inf, np.inf, (2,)))
        self.action_space = {
            "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
            "multi": spaces.MultiDiscrete([2, 2]),
        }.get(fault, spaces.Box(-1, 1, (1,)))
        if fault == "constructor":
            self.size = len(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time = (np.random.default_rng() if self.fault == "unseeded" else self.np_random).uniform(0.5, 1), 0
        return self.observe() if self.fault == "old_reset" else (self.observe(), {})

    def step(self, action):
        steps_until_fault[0] -= 1
        if steps_until_fault[0] < 0:
            raise RuntimeError("the gearbox jammed")
        self.x += 0.1 * float(action[0]) + (np.random.default_rng().normal() if self.fault == "noisy" else 0)
        self.time += 1
        reward = np.nan if self.fault == "nan_reward" and self.time == 4 else -abs(self.x)
        return (self.observe(), reward, self.x > self.wall, False, {})[: 4 if self.fault == "old_step" else 5]

    def observe(self):
        second = np.nan if self.fault == "nan_state" and self.time == 3 else self.time / 10
        return np.array([self.x, second, *[0] * (self.fault == "long")], np.float32)

    def render(self):
        return np.full((20, 30, 3), 20 * self.time, np.uint8)


class Nested(gymnasium.ObservationWrapper):
    def __init__(self, env, scale=1.0):
        super().__init__(env)
        parts = spaces.Tuple([spaces.Discrete(2), spaces.Box(-9, 9, (1, 2))])
        self.scale, self.observation_space = scale, spaces.Dict(x=spaces.Box(-9, 9, ()), rest=parts)

    def observation(self, observation):
        return {"rest": (1, np.array([[3.0, 4.0]])), "x": self.scale * observation[0]}


def wavy_cost(observation, action):
    return jnp.cos(observation[0]) + jnp.linalg.norm(action) + 3 * observation[1] ** 2


def numpy_cost(observation, action):
    return np.cos(observation[0])


def vector_cost(observation, action):
    return observation**2


def overreaching_cost(observation, action):
    return observation[5] ** 2


gymnasium.register("Slider-v0", Slider, max_episode_steps=10)
