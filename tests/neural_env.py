"""A user's environment with a known best policy, in awkward units."""

import gymnasium
import numpy as np

GROWTH, GAIN, EFFORT = 1.1, 0.5, 0.5
HORIZON, LIMIT = 20, 3
REWARD_UNIT = 1e-4
SMALL = ("algo.hidden=[16]", "algo.model.hidden=[32]", "algo.critic.hidden=[32]", "algo.model.memory=2000")
UNSTABLE = ("env=gym", "env.id=neural_env:Unstable-v0", *SMALL, "eval.every=1000")


def observe(position):
    return np.array([3000 + 1000 * position, 7, 1e-5 * position], np.float32)


class Unstable(gymnasium.Env):
    """x' = GROWTH x + GAIN u costs x'^2 + EFFORT u^2, less a bonus for staying within LIMIT."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = gymnasium.spaces.Box(80, 140, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1)
        return observe(self.position), {}

    def step(self, action):
        assert self.action_space.contains(action)
        push = (float(action[0]) - 100) / 10  # u
        self.position = GROWTH * self.position + GAIN * push
        reward = REWARD_UNIT * (5 - self.position**2 - EFFORT * push**2)
        return observe(self.position), reward, abs(self.position) > LIMIT, False, {}


gymnasium.register("Unstable-v0", Unstable, max_episode_steps=HORIZON)
