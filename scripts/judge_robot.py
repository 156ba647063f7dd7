"""Judge a run of a ready task by its exported C in plain MuJoCo: python scripts/judge_robot.py RUN

Nothing of dpi runs in the loop. Its quantities are computed again here, from their definitions in the manual.
"""

import ctypes
import json
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from dpi_cli.export.checked import export
from dpi_cli.policies.storage import SavedPolicy, load_policy
from dpi_cli.runs.directory import RunDirectory

EPISODES = 20
WALK_SECONDS, WALK_DELAY, SETTLING_SECONDS = 10.0, 0.01, 1.0
SENSOR_NOISE = {"angular_velocity": 0.2, "gravity": 0.05, "position": 0.03, "velocity": 1.5}
"""Half widths of uniform noise, as in MuJoCo Playground's joystick tasks."""


def quantity(model: Any, data: Any, name: str) -> Any:
    kind, item, *rest = name.split(".")
    view = getattr(data, kind)(int(item) if item.isdecimal() else item)
    if kind == "joint":
        return (view.qpos if rest == ["position"] else view.qvel)[0]
    axes, twist = view.xmat.reshape(3, 3), np.zeros(6)
    if kind != "geom":
        frame = mujoco.mjtObj.mjOBJ_XBODY if kind == "body" else mujoco.mjtObj.mjOBJ_SITE
        mujoco.mj_objectVelocity(model, data, frame, view.id, twist, 0)
    values = {
        "position": lambda: view.xpos,
        "orientation": lambda: -view.xquat,  # the other sign, which must not matter
        "gravity": lambda: axes.T @ [0, 0, -1],
        "velocity": lambda: twist[3:],
        "local_velocity": lambda: axes.T @ twist[3:],
        "angular_velocity": lambda: axes.T @ twist[:3],
    }[rest[0] if rest else "position"]()
    return values["wxyz"[-len(values) :].index(rest[1])] if rest[1:] else values.copy()


class Rig:
    """A model, and the exported C that drives it."""

    def __init__(self, env: dict[str, Any], saved: SavedPolicy, folder: Path) -> None:
        self.env = env
        for name, format in (("controller.c", "c"), ("controller.py", "numpy")):
            (folder / name).write_bytes(export(saved, format).content)
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "controller.c", "-o", "c.so", "-lm"], cwd=folder, check=True)
        self.facts, self.library = runpy.run_path(str(folder / "controller.py")), ctypes.CDLL(str(folder / "c.so"))
        self.state = np.zeros(int(re.findall(r"STATE_SIZE (\d+)", (folder / "controller.c").read_text())[0]), "f")
        self.model = mujoco.MjModel.from_xml_path(self.env["path"])
        self.data, self.period = mujoco.MjData(self.model), self.facts["CONTROL_PERIOD"]

    def reset(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        if self.env["keyframe"]:
            mujoco.mj_resetDataKeyframe(self.model, self.data, self.model.key(self.env["keyframe"]).id)
        self.library.dpi_reset(self.state.ctypes)
        self.controls = None

    def measure(self, name: str) -> Any:
        return quantity(self.model, self.data, name)

    def step(self, commands: dict[str, float], noise: Callable[[str], float] = lambda _: 0, delay: float = 0) -> None:
        model, data, names = self.model, self.data, self.facts["OBSERVATION_NAMES"]
        mujoco.mj_forward(model, data)
        inputs = np.array(
            [commands[name] if name in commands else self.measure(name) + noise(name) for name in names], "f"
        )
        controls = np.zeros(model.nu, "f")
        self.library.dpi_act(self.state.ctypes, inputs.ctypes, controls.ctypes)
        for substep in range(round(self.period / model.opt.timestep)):
            if self.controls is None or substep * model.opt.timestep >= delay - 1e-9:
                self.controls = controls
            data.ctrl = self.controls
            for name, gains in self.facts["PD_GAINS"].items():
                motor = model.actuator(name)
                joint = data.joint(motor.trnid[0])
                torque = gains["kp"] * (self.controls[motor.id] - joint.qpos[0]) - gains["kd"] * joint.qvel[0]
                data.ctrl[motor.id] = torque / motor.gear[0]
            mujoco.mj_step(model, data)


def judge_walk(rig: Rig, generator: np.random.Generator, episodes: int) -> dict[str, float]:
    """From any heading, with sensor noise, delay, and a push half way. A biped's push is 0.3 m/s, and others' 0.5."""
    env, data, errors, lifts = rig.env, rig.data, [], []
    base = next(name for name in env["sensors"] if name.endswith(".gravity")).removesuffix(".gravity")
    feet = {name: term["target"] for name, term in env["cost"].items() if term.get("lift")}
    height, steps = env["cost"][f"{base}.position.z"]["target"], round(WALK_SECONDS / rig.period)

    def noise(name: str) -> float:
        return SENSOR_NOISE[name.split(".")[2]] * generator.uniform(-1, 1)

    for _ in range(episodes):
        rig.reset()
        heading, angle = generator.uniform(-np.pi, np.pi, 2)
        data.qpos[2:7] = height, np.cos(heading / 2), 0, 0, np.sin(heading / 2)
        commands = {f"command.{name}": generator.uniform(*item["range"]) for name, item in env["commands"].items()}
        rows = []
        for step in range(steps):
            if step == steps // 2:
                data.qvel[:2] += (0.3 if len(feet) == 2 else 0.5) * np.array([np.cos(angle), np.sin(angle)])
            rig.step(commands, noise, WALK_DELAY)
            if rig.measure(f"{base}.gravity.z") > -0.5 or data.qpos[2] < 0.5 * height:
                break
            speeds = [*rig.measure(f"{base}.local_velocity")[:2], rig.measure(f"{base}.angular_velocity.z")]
            rows.append([*speeds, *(rig.measure(name) - rest for name, rest in feet.items())])
        else:
            settled = np.array(rows[round(SETTLING_SECONDS / rig.period) :])
            errors.append(np.abs(settled[:, :3].mean(0) - list(commands.values())))
            lifts.append(np.quantile(settled[:, 3:], 0.95, axis=0).min())
    means = dict(zip(("forward", "sideways", "turn"), np.mean(errors, 0), strict=True)) if errors else {}
    return {"falls": episodes - len(errors), **means, **({"lift": np.mean(lifts)} if lifts else {})}


def judge_goal(rig: Rig, generator: np.random.Generator, episodes: int) -> dict[str, float]:
    """The largest distance and speed in the last second of 10 s in flight, or else of 5 s."""
    env, (moved, condition), distances, speeds = rig.env, next(iter(rig.env["success"].items())), [], []
    steps = round((10 if env["name"] == "fly" else 5) / rig.period)
    for _ in range(episodes):
        rig.reset()
        if env["name"] == "lift":
            address = rig.model.jnt_qposadr[rig.model.body(moved.removeprefix("body.")).jntadr[0]]
            rig.data.qpos[address : address + 2] += generator.uniform(-0.075, 0.075, 2)
        goal, rows = generator.uniform(*env["commands"]["goal"]["box"]), []
        for _ in range(steps):
            rig.step({f"command.goal.{axis}": value for axis, value in zip("xyz", goal, strict=True)})
            rows.append([np.linalg.norm(rig.measure(moved) - goal), np.abs(rig.data.qvel).max()])
        distance, speed = np.max(rows[-round(1 / rig.period) :], 0)
        distances, speeds = [*distances, distance], [*speeds, speed]
    within = int(np.sum(np.array(distances) < condition["within"]))
    return {"within": within, "median": np.median(distances), "farthest": max(distances), "fastest": max(speeds)}


def judge(env: dict[str, Any], saved: SavedPolicy, episodes: int = EPISODES) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(env, saved, Path(folder))
        scores = (judge_walk if "forward" in rig.env["commands"] else judge_goal)(
            rig, np.random.default_rng(0), episodes
        )
    return {name: round(float(value), 4) for name, value in scores.items()}


def judge_run(path: Path, episodes: int = EPISODES) -> dict[str, float]:
    """Of the last policy."""
    run = RunDirectory.open(path)
    return judge(run.config()["env"], load_policy(run.policy_path()), episodes)


if __name__ == "__main__":
    print(json.dumps(judge_run(Path(sys.argv[1]))))
