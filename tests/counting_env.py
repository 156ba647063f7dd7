"""Environments whose observation is (steps since the reset, a number drawn at the reset)."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from dpi_cli.core.task import TaskSpec
from dpi_cli.tasks.jax_task import JaxTask

HORIZON = 7


class Counting(gymnasium.Env):
    """It terminates after 3 steps if its number is below 0.3, and gives NaN at step 4 if it is above `breaks_above`."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, breaks_above=1.0, broken="observation"):
        self.breaks_above, self.broken = breaks_above, broken

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.float32([0, self.np_random.random()])
        return self.state, {}

    def step(self, action):
        self.state[0] += 1  # the same array every time, as some environments return
        breaks = self.state[0] == 4 and self.state[1] > self.breaks_above
        observation = self.state * np.nan if breaks and self.broken == "observation" else self.state
        reward = np.nan if breaks and self.broken == "reward" else -(float(action[0] - 0.5) ** 2)
        return observation, reward, bool(self.state[0] == 3 and self.state[1] < 0.3), False, {}


gymnasium.register("Counting-v0", Counting, max_episode_steps=HORIZON)


class JaxCounting(JaxTask):
    def __init__(self):
        self.spec = TaskSpec(("count", "number"), -np.ones(1, np.float32), np.ones(1, np.float32), HORIZON)
        self.nominal = {"breaks_above": 0.8}

    def reset(self, parameters, key):
        return jnp.array([0, jax.random.uniform(key)])

    def advance(self, parameters, state, action, key):
        return jnp.where((state[0] == 3) & (state[1] > parameters["breaks_above"]), jnp.nan, state.at[0].add(1))

    def step_cost(self, state, action, reached):
        return action[0] ** 2

    def has_terminated(self, state):
        return (state[0] == 3) & (state[1] < 0.3)
