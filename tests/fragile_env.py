"""A cart that goes wrong in ways that a run must report."""

import sys

import gymnasium
import numpy as np

FRAGILE = ("env=gym", "env.id=fragile_env:Fragile-v0", "algo=trpo_gae", "algo.lanes=2", "algo.lane_steps=30")
FRAGILE += ("algo.hidden=[8]",)


class Fragile(gymnasium.Env):
    dt = 0.1
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    opened = 0

    def __init__(self, mode="plain"):
        self.mode, self.steps, self.is_open = mode, 0, True
        Fragile.opened += 1

    def close(self):
        Fragile.opened -= self.is_open
        self.is_open = False

    def observe(self):
        return self.state + np.array([500_000 * (self.mode == "offset"), 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = np.array([self.np_random.uniform(-1, 1), 0]), 0
        return self.observe(), {}

    def step(self, action):
        self.steps, self.time = self.steps + 1, self.time + 1
        if self.mode == "exit" and self.steps == 400:
            sys.exit(0)
        self.state += 0.1 * np.array([self.state[1], 2 * action[0] - self.state[1]])
        if self.mode == "unseeded":
            self.state += np.random.default_rng().normal(0, 0.01, 2)
        reward = {"flat": -1.0, "doubled": -2 * self.state[0] ** 2}.get(self.mode, -(self.state[0] ** 2))
        is_lost = self.mode == "nan_far" and self.time == 20 and abs(self.state[0]) > 0.5
        return self.observe(), np.nan if is_lost else float(reward), False, False, {}


gymnasium.register("Fragile-v0", Fragile, max_episode_steps=20)
