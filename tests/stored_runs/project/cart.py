"""A user's own Gymnasium environment. The stored runs hold this file's digest, so it never changes."""

import gymnasium
import numpy as np


class Cart(gymnasium.Env):
    dt = 0.1
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.uniform(-1, 1), 0])
        return self.state.copy(), {}

    def step(self, action):
        self.state += 0.1 * np.array([self.state[1], 2 * action[0] - self.state[1]])
        return self.state.copy(), -float(self.state[0] ** 2), False, False, {}


gymnasium.register("StoredCart-v0", Cart, max_episode_steps=20)
