"""A simple process, its logs, and a rig that records what is done to it."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from support import settings_for

TANK = """
defaults: [logs]
path: trials
time: Time
observations: [level]
actions: {pump: [0, 10]}
commands: {setpoint: {range: [3, 7]}}
cost: {level: {target: command.setpoint}}
"""
CALLS = []


def tank_rows(seed=0, steps=300, dead=0, pump=None):
    """Rows of (time, level, pump) of level' = 0.8 level + 0.2 pump, under random steps or pump(level)."""
    generator, level, pumps, rows = np.random.default_rng(seed), 0.0, [0.0] * (dead + 1), []
    for step in range(steps):
        measured = level + generator.normal(0, 0.02)
        drawn = generator.uniform(0, 10) if generator.random() < 0.3 else pumps[-1]
        pumps.append(pump(measured) if pump else drawn)
        rows.append([2.0 * step, measured, pumps[-1]])
        level = 0.8 * level + 0.2 * pumps[-1 - dead]
    return np.round(rows, 4)


def write_project(folder, *logs, settings=TANK):
    """Each log is rows or text. Gives the words that choose the environment."""
    for name in ("env", "trials"):
        Path(folder, name).mkdir(exist_ok=True)
    Path(folder, "env", "tank.yaml").write_text(settings)
    for index, log in enumerate(logs):
        Path(folder, "trials", f"{index}.csv").write_text(log if isinstance(log, str) else as_csv(log))
    return "--config-dir", str(folder), "env=tank"


def as_csv(rows, heading="Time,level,pump"):
    return "\n".join([heading, *(",".join(f"{value:.10g}".replace("nan", "") for value in row) for row in rows)])


def logs_settings(folder, *logs, words=()):
    write_project(folder, *logs)
    plain = [
        "env.time=Time",
        "env.observations=[level]",
        "env.actions.pump=[0,10]",
        "env.commands.setpoint.range=[3,7]",
    ]
    target = "env.cost.level.target=command.setpoint"
    return settings_for("env=logs", f"env.path={folder}/trials", *plain, target, *words).env


class TankRig(gymnasium.Env):
    """`fault` happens at its step `at`, counted over all episodes."""

    dt = 2.0

    def __init__(self, fault=None, at=0):
        self.observation_space, self.action_space = gymnasium.spaces.Box(-20, 20), gymnasium.spaces.Box(0, 10)
        self.fault, self.at, self.steps = fault, at, 0
        CALLS.append("open")

    def reset(self, *, seed=None, options=None):
        CALLS.append("reset")
        self.level = 0.0
        return np.float32([self.level]), {}

    def step(self, action):
        CALLS.append(float(action[0]))
        self.steps, self.level = self.steps + 1, 0.8 * self.level + 0.2 * float(action[0])
        fault = self.fault if self.steps == self.at else None
        if fault == "raises":
            raise OSError("the cable is out")
        if fault == "hangs":
            time.sleep(60)
        if fault == "stop":
            import signal

            signal.raise_signal(signal.SIGINT)
        level = np.nan if fault == "blind" else self.level
        return np.float32([level]), -((self.level - 5) ** 2), self.fault == "overflows" and level > 6, False, {}

    def close(self):
        CALLS.append("close")


gymnasium.register("TankRig-v0", TankRig, max_episode_steps=60)
