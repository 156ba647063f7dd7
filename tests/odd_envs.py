"""Gymnasium environments that are not what they seem. On the plain cart, the right action pushes towards the origin."""

import sys
from typing import ClassVar

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces

EAST = 5_000_000.0
HORIZON = 12


class Cart(gymnasium.Env):
    """Each word of `odd` adds a peculiarity."""

    dt = 0.1
    world = np.zeros(2)
    open: ClassVar = set()
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, odd="", limits=(-1, 1), most_open=np.inf, extra=None):
        if len(Cart.open) >= most_open:
            raise OSError(16, "Device or resource busy")
        Cart.open.add(id(self))
        self.odd, self.extra, self.steps, self.drift, self.seen = odd.split(), extra, 0, 0.0, []
        self.state = Cart.world if "shared" in self.odd else np.zeros(2)
        self.action_space, self.own_random = (
            spaces.Box(*np.array(limits, float).reshape(2, -1), dtype=float),
            np.random.default_rng(0),
        )

    def close(self):
        Cart.open.remove(id(self))

    def observe(self):
        self.seen.append(self.state.copy())
        offset = -np.mean(self.seen, 0) if "centres" in self.odd else [EAST * ("far" in self.odd), 0]
        return self.state + offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random = self.own_random if "unseeded" in self.odd else self.np_random
        self.state[:], self.time = (random.uniform(-1, 1), 0), 0
        return self.observe(), {}

    def step(self, action):
        self.steps, self.time = self.steps + 1, self.time + 1
        if "exits" in self.odd and self.steps == 150:
            sys.exit(0)
        if "poisoned" in self.odd and action[0] == 1:
            self.drift = np.nan
        self.state[1] += 0.1 * (2 * np.clip(action[0], -1, 1) - self.state[1]) + self.drift
        self.state[0] += 0.1 * self.state[1]
        reward = -(self.state[0] ** 2)
        info = {"is_success": self.state[0] > 0, "cost": self.time, "name": "cart"} if "info" in self.odd else {}
        stalled = "stalls" in self.odd and self.time >= 7 and action[0] != 1
        truncated = stalled or ("counts" in self.odd and self.time == 7)
        return self.observe(), [reward] if "listed" in self.odd else reward, False, truncated, info


class Skip(gymnasium.Wrapper):
    def step(self, action):
        for _ in range(3):
            result = self.env.step(action)
            if result[3]:
                break
        return result


class Whiten(gymnasium.ObservationWrapper):
    largest = 0.0

    def observation(self, observation):
        self.largest = 0.99 * self.largest + np.abs(observation).max()
        return observation / self.largest


def normalised(env):
    return gymnasium.wrappers.ClipAction(gymnasium.wrappers.NormalizeReward(env))


def frozen(env):
    env = gymnasium.wrappers.NormalizeObservation(env)
    env.update_running_mean = False
    return env


def far_cost(observation, action):
    return (observation[0] - (EAST + 0.2)) ** 2


class Block(gymnasium.Env):
    """A MuJoCo block of 1 kg on a rail, pushed by up to 1 N. `reset_by` says what its reset does to the model."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))
    XML = """<mujoco><option timestep="0.02"/><worldbody><body><joint name="x" type="slide" axis="1 0 0"/>
    <geom size="0.1" mass="1"/></body></worldbody><actuator><motor joint="x"/></actuator></mujoco>"""

    def __init__(self, reset_by="state"):
        self.reset_by = reset_by
        self.load()

    def load(self):
        self.model = mujoco.MjModel.from_xml_string(self.XML)
        self.data = mujoco.MjData(self.model)
        self.simulated = mujoco.MjModel.from_xml_string(self.XML) if self.reset_by == "copy" else self.model

    def reset(self, *, seed=None, options=None):
        if self.reset_by == "reloading":
            self.load()
        if self.reset_by == "redrawing":
            self.model.body_mass[1] = 1.0
            mujoco.mj_setConst(self.model, self.data)
        self.data.qpos[:] = self.data.qvel[:] = 0
        return self.data.qvel.copy(), {}

    def step(self, action):
        self.data.ctrl[:] = action
        mujoco.mj_step(self.simulated, self.data, 5)
        return self.data.qvel.copy(), 0.0, False, False, {}


gymnasium.register("OddCart-v0", Cart, max_episode_steps=HORIZON)
gymnasium.register("EndlessCart-v0", Cart)
gymnasium.register("Block-v0", Block, max_episode_steps=HORIZON)
