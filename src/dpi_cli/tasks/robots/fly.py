"""`env=fly`: a multirotor flies to a goal and hovers."""

from typing import Any

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco import actuators, geometry
from dpi_cli.tasks.robots.robot import Robot, rounded
from dpi_cli.tasks.robots.settings import FlySettings

RANGE = 1.0
"""Metres from the start to the farthest goal, along each axis."""
LEAST_ALTITUDE = 0.2
THRUST_SHARE = 0.6
"""Of the room between a rotor's hover control and its nearer limit."""


def write_fly(settings: FlySettings) -> dict[str, Any]:
    robot = Robot(settings)
    model, data, base = robot.model, robot.data, robot.free_base(settings.base)
    name, start, (low, high) = robot.body_name(base), data.xpos[base].copy(), actuators.control_limits(model)
    hover = actuators.trim(model, data)
    _require_hover(robot, base, hover, low, high)
    clearance = floor.clearance if (floor := geometry.find_floor(model, data, base)) else np.inf
    lowest = start[2] + max(-RANGE, LEAST_ALTITUDE - clearance)
    corners = np.array([[*(start[:2] - RANGE), lowest], start + RANGE])
    scales = THRUST_SHARE * np.minimum(hover - low, high - hover)
    by_name = [
        dict(zip(robot.controls, (float(f"{value:.4g}") for value in values), strict=True))
        for values in (hover, scales)
    ]
    far = {
        axis: {"below": rounded(at - 2.5 * RANGE), "above": rounded(at + 2.5 * RANGE)}
        for axis, at in zip("xyz", start, strict=True)
    }
    return robot.basics(0.02) | {
        "action": {"centre": by_name[0], "scale": by_name[1]},
        "hide": robot.hidden_joints([model.body_jntadr[base]]),
        "reset": {
            f"{name}.position": 0.5 * RANGE,
            f"{name}.position.z": rounded([max(-0.5 * RANGE, -clearance), 0.5 * RANGE]),
            f"{name}.roll": 0.2,
            f"{name}.pitch": 0.2,
            f"{name}.yaw": 3.14,
            f"{name}.velocity": 0.3,
        },
        "commands": {"goal": {"box": rounded(corners), "every": 3.0}},
        "sensors": {
            name: {"minus": "command.goal"},
            f"{name}.orientation": {},
            f"{name}.velocity": {},
            f"{name}.angular_velocity": {},
            "last_action": {},
        },
        "cost": {
            name: {"target": "command.goal", "shape": "log", "scale": 0.05, "weight": 1.5},
            f"{name}.orientation": {"target": rounded(data.xquat[base]), "weight": [1, 1, 0.3]},
            f"{name}.velocity": {"weight": 0.1},
            f"{name}.angular_velocity": {"weight": 0.02},
            "action": {"weight": 0.1},
        },
        "fail": {f"{name}.gravity.z": {"above": 0.0}} | {f"{name}.position.{axis}": far[axis] for axis in far},
        "success": {name: {"near": "command.goal", "within": 0.03}},
        "survival_bonus": 14.0,
        "found": [
            f"Base {name} (env.base), at {rounded(start)} in {robot.start_description()} (env.keyframe).",
            f"It hovers at the controls {list(by_name[0].values())} (env.action.centre).",
        ],
    }


def _require_hover(robot: Robot, base: int, hover: Any, low: Any, high: Any) -> None:
    model, data = robot.model, robot.data
    if data.xmat[base, 8] < 0.9:
        raise UserError(f"The z axis of {robot.body_name(base)} does not point up. Give an env.keyframe that is level.")
    forces = hover * model.actuator_gainprm[actuators.owners(model), 0] * actuators.is_motor(model)
    vertical = model.body_dofadr[base] + 2
    weight = data.qfrc_bias[vertical] - data.qfrc_passive[vertical]
    if abs(forces @ actuators.moments(model, data)[:, vertical] - weight) > 0.05 * abs(weight):
        raise UserError("No actuator pushes the base upwards, so it cannot fly. Give it rotors: motors on sites.")
    for control in np.flatnonzero((hover <= low) | (hover >= high)):
        raise UserError(
            f"Hovering needs {robot.controls[control]} at {hover[control]:.3g}, and its range is {low[control]:g} to "
            f"{high[control]:g}. Strengthen the rotors, or lighten the body."
        )
