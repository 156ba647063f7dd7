"""`env=walk`: follow a commanded velocity, with the feet on a gait.

Speeds, frequency and lift scale with the height of the base, as a constant Froude number asks (Alexander 1984).
"""

import math
from typing import Any

import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco import actuators, geometry
from dpi_cli.tasks.mujoco.layout import object_name
from dpi_cli.tasks.robots.robot import Robot, rounded
from dpi_cli.tasks.robots.settings import WalkSettings
from dpi_cli.tasks.robots.stance import require_strong_servos

GRAVITY = 9.81
BIPED_POSTURE = (0.6, 0.2, 1.5)
"""The weights on a joint that spreads, swings and twists a leg."""
SENSOR_NOISE = {"angular_velocity": 0.12, "gravity": 0.03, "joint position": 0.018, "joint velocity": 0.87}
"""The standard deviations of MuJoCo Playground's uniform noise on its joystick tasks."""


def write_walk(settings: WalkSettings) -> dict[str, Any]:
    robot = Robot(settings)
    model, base = robot.model, robot.free_base(settings.base)
    if settings.keyframe is None and model.nkey > 1:
        robot.start_at(max(range(model.nkey), key=lambda keyframe: _room_to_move(robot, base, keyframe)))
    data, name = robot.data, robot.body_name(base)
    if not (floor := geometry.find_floor(model, data, base)):
        raise UserError(f"{settings.path} has no floor under the robot. Give its scene file, or add a plane geom.")
    if data.xmat[base, 8] < 0.9:
        raise UserError(
            f"The z axis of {name} does not point up at the start. Give an env.keyframe in which it stands."
        )
    feet = [robot.part(foot, "An entry of env.feet", ("geom", "site", "body")) for foot in settings.feet] or [
        (object_name("geom", model.geom(geom)), int(model.geom_bodyid[geom]))
        for geom in geometry.find_feet(model, data, base, floor)
    ]
    joints = geometry.chain_joints(model, [body for _, body in feet])
    driven = geometry.controls_moving(model, data, joints)
    if len(feet) < 2 or not len(driven):
        raise UserError(
            f"Found {len(feet)} feet on actuated legs near the floor, and walking takes two. "
            "Give an env.keyframe in which the robot stands, or name them in env.feet."
        )

    drop, axes = floor.clearance, data.xmat[base].reshape(3, 3)
    places = np.array([robot.measure(f"{foot}.position") for foot, _ in feet])
    height = data.xpos[base, 2] - drop - floor.height
    require_strong_servos(robot, base, [body for _, body in feet], places, height)
    gait = list(settings.gait) or _alternating((places - data.xpos[base]) @ axes)
    if len(gait) != len(feet):
        raise UserError(f"env.gait has {len(gait)} phases, and there are {len(feet)} feet. Give one for each.")
    # Two feet give no static support: a biped must be slower, and be held to its gait and its posture more firmly.
    biped = len(feet) == 2
    speed = min(1.0, 0.38 * math.sqrt(GRAVITY * height)) if biped else min(1.2, 0.75 * math.sqrt(GRAVITY * height))
    lift = settings.foot_lift or rounded(min(0.25 * height, 0.11 * math.sqrt(height)))
    frequency, turn = settings.clock or rounded(1.4 / math.sqrt(height)), 0.7 if biped else 1.0
    # 1 for a joint that swings the leg forwards, and 0 for one that spreads or twists it.
    swing = np.where(robot.is_slide(np.arange(model.njnt)), 1, np.abs(data.xaxis @ axes[:, 1]))
    moved = actuators.control_joints(model)[driven]
    action = robot.action(driven, np.where(robot.is_slide(moved), 0.3 * height, 0.28 + 0.3 * swing[moved]))

    velocity, smooth = f"{name}.local_velocity", {"shape": "smooth_abs", "scale": 0.1}
    cost: dict[str, Any] = {
        f"{velocity}.x": {"target": "command.forward", "weight": rounded(6.5 / speed), **smooth},
        f"{velocity}.y": {"target": "command.sideways", "weight": rounded(8 / speed), **smooth},
        f"{name}.angular_velocity.z": {"target": "command.turn", "weight": 3.0, **smooth, "scale": 0.2},
        f"{velocity}.z": {"weight": 0.5},
        f"{name}.angular_velocity": {"weight": [0.04, 0.04, 0]},
        f"{name}.gravity": {"target": [0, 0, -1], "weight": 12.0},
        f"{name}.position.z": {"target": rounded(floor.height + height), "weight": rounded(30 / height)},
    }
    for (foot, _), place, phase in zip(feet, places, gait, strict=True):
        on_floor, weight = rounded(place[2] - drop), rounded((4.5 if biped else 1) / lift)
        cost[f"{foot}.position.z"] = {"target": on_floor, "lift": lift, "phase": phase, "weight": weight, **smooth}
        cost[f"{foot}.position.z"]["scale"] = rounded(0.12 * lift)
    for joint, own in zip(joints, robot.joint_names(joints), strict=True):
        weight = rounded((data.xaxis[joint] @ axes) ** 2 @ BIPED_POSTURE if biped else 0.3)
        cost[f"{own}.position"] = {"target": rounded(data.qpos[model.jnt_qposadr[joint]]), "weight": weight}
    cost["joint.*.velocity"] = {"weight": 0.0006}

    command = {"every": 2.5, "zero": 0.2}
    unrelated = [f"{name}.{part}" for part in ("position.x", "position.y", "orientation", "velocity")]
    return robot.basics(0.02) | {
        "action": action,
        "hide": [*unrelated, *robot.hidden_joints([model.body_jntadr[base], *joints])],
        "reset": {
            f"{name}.position.z": rounded([-drop, 0.02 * height - drop]),
            f"{name}.yaw": [-3.14, 3.14],
            f"{name}.velocity": rounded(0.2 * speed),
            "joint.*.position": 0.04 if biped else 0.1,
        },
        "commands": {
            "forward": {"range": rounded([-speed / 2, speed]), **command},
            "sideways": {"range": rounded([-speed / 3, speed / 3]), **command},
            "turn": {"range": [-turn, turn], **command},
        },
        "sensors": {
            f"{name}.angular_velocity": {"noise": SENSOR_NOISE["angular_velocity"]},
            f"{name}.gravity": {"noise": SENSOR_NOISE["gravity"]},
            "joint.*.position": {"noise": SENSOR_NOISE["joint position"]},
            "joint.*.velocity": {"noise": SENSOR_NOISE["joint velocity"]},
            "last_action": {},
        },
        "clock": frequency,
        "cost": cost,
        "fail": {
            f"{name}.gravity.z": {"above": -0.7 if biped else -0.3},
            f"{name}.position.z": {"below": rounded(floor.height + (0.7 if biped else 0.45) * height)},
        },
        "survival_bonus": 13.0,
        "budget_factor": 2 if biped else 1,
        "found": [
            f"Base {name} (env.base), {height:.2f} m above the floor in {robot.start_description()} (env.keyframe).",
            f"Feet {', '.join(foot for foot, _ in feet)} (env.feet), at the phases {gait} (env.gait).",
            f"They step at {frequency:g} Hz (env.clock), and lift {lift:g} m (env.foot_lift).",
            robot.action_description(action),
        ],
    }


def _room_to_move(robot: Robot, base: int, keyframe: int) -> float:
    """How far from their limits the legs are in a keyframe. Straight knees and folded ones both score low."""
    model, data = robot.model, geometry.posed(robot.model, keyframe)
    if data.xmat[base, 8] < 0.9 or not (floor := geometry.find_floor(model, data, base)):
        return -1.0
    joints = geometry.chain_joints(model, model.geom_bodyid[geometry.find_feet(model, data, base, floor)].tolist())
    joints = joints[model.jnt_limited[joints].astype(bool)]
    (low, high), angles = model.jnt_range[joints].T, data.qpos[model.jnt_qposadr[joints]]
    return float(np.min(np.minimum(angles - low, high - angles) / (high - low), initial=1))


def _alternating(places: Float[np.ndarray, "foot 3"]) -> list[float]:
    """Each foot is half a cycle from the one before it and the one across: a walk, a trot or a tripod gait."""
    is_left = places[:, 1] > 0
    ahead = (is_left[:, None] == is_left) & (places[:, None, 0] < places[:, 0])
    return ((ahead.sum(1) + is_left) % 2 / 2).tolist()
