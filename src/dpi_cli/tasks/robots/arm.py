"""`env=reach` and `env=lift`: an arm moves its tip, or an object, to a goal."""

import itertools
from typing import Any

import numpy as np
from jaxtyping import Int

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco import actuators, geometry
from dpi_cli.tasks.mujoco.layout import object_name
from dpi_cli.tasks.robots.grasps import grasp_pose
from dpi_cli.tasks.robots.robot import Robot, rounded
from dpi_cli.tasks.robots.settings import LiftSettings, ReachSettings

PERIOD = 0.04
HINGE_STEP, SLIDE_STEP = 0.04, 0.01
"""The most that a joint's target moves in a step, in radians and metres."""
GRIPPER_STEPS = 4
"""To cross its whole range."""
REACH = 0.15
OBJECT_RANGE = 0.08
"""Metres from its place in the model at which the object may start, along each axis of the floor."""


def write_reach(settings: ReachSettings) -> dict[str, Any]:
    robot = Robot(settings)
    tip, body = _tip(robot, settings.tip)
    home, data = robot.measure(f"{tip}.position"), robot.data
    joints = geometry.chain_joints(robot.model, [body])
    # A last hinge whose axis passes through the tip cannot move it, so it holds still.
    levers = np.linalg.norm(np.cross(data.xaxis[joints], home - data.xanchor[joints]), axis=1)
    joints = joints[: len(np.trim_zeros((levers > 1e-6) | robot.is_slide(joints), "b"))]
    driven = _arm_controls(robot, tip, body, joints)
    action = robot.action(driven, _steps(robot, driven))
    return robot.basics(PERIOD) | {
        "action": action,
        "hide": robot.hidden_joints(joints),
        "reset": _joint_offsets(robot, joints, 0.15),
        "commands": {"goal": {"box": rounded([home - REACH, home + REACH]), "every": 2.0}},
        "sensors": {"joint.*.position": {}, "joint.*.velocity": {}, tip: {"minus": "command.goal"}},
        "cost": {
            tip: {"target": "command.goal", "shape": "log", "scale": 0.005},
            "joint.*.velocity": {"weight": 0.1},
            **_posture(robot, joints, 0.5),
        },
        "success": {tip: {"near": "command.goal", "within": 0.002}},
        "found": [
            f"Tip {tip} (env.tip), at {rounded(home)} in {robot.start_description()} (env.keyframe).",
            robot.action_description(action),
        ],
    }


def write_lift(settings: LiftSettings) -> dict[str, Any]:
    robot = Robot(settings)
    model, (tip, hand) = robot.model, _tip(robot, settings.tip)
    arm_joints = geometry.chain_joints(model, [hand])
    arm = _arm_controls(robot, tip, hand, arm_joints)
    item = _object(robot, settings.object)
    name, start = robot.body_name(item), robot.data.xpos[item]
    fingers = [body for body in range(model.nbody) if model.body_weldid[hand] in geometry.ancestors(model, body)]
    finger_joints = np.setdiff1d(geometry.chain_joints(model, fingers), arm_joints)
    gripper = geometry.controls_moving(model, robot.data, finger_joints)
    if not len(gripper):
        raise UserError(f"There is no actuated finger beyond {tip}. Give an env.tip on the hand, between the fingers.")
    moved = np.asarray(geometry.moved_freedoms(model, robot.data)[gripper].any(0))
    joints = np.concatenate([arm_joints, finger_joints[moved[model.jnt_dofadr[finger_joints]]]])
    driven = np.union1d(arm, gripper)
    steps = np.where(np.isin(driven, gripper), _travels(robot, driven) / GRIPPER_STEPS, _steps(robot, driven))
    action, down = robot.action(driven, steps), robot.measure(f"{tip}.gravity")
    nearest_axis = np.sign(down) * (np.abs(down) == np.abs(down).max())
    places = itertools.product((-0.75 * OBJECT_RANGE, 0, 0.75 * OBJECT_RANGE), repeat=2)
    tried = (grasp_pose(robot, tip, item, np.array(place), arm_joints, gripper) for place in places)
    grasps = [np.round(pose, 4).tolist() for pose in tried if pose is not None]
    return robot.basics(PERIOD) | {
        "action": action,
        "training_poses": grasps,
        "hide": [
            f"{name}.orientation",
            f"{name}.angular_velocity",
            *robot.hidden_joints([*joints, model.body_jntadr[item]]),
        ],
        "reset": {
            f"{name}.position.x": OBJECT_RANGE,
            f"{name}.position.y": OBJECT_RANGE,
            **_joint_offsets(robot, arm_joints, 0.05),
        },
        "commands": {
            "goal": {"box": rounded([start + np.array([-0.1, -0.1, 0.1]), start + np.array([0.1, 0.1, 0.3])])}
        },
        "sensors": {
            "joint.*.position": {},
            "joint.*.velocity": {},
            tip: {"minus": name},
            f"{tip}.gravity": {},
            name: {"minus": "command.goal"},
            f"{name}.position.z": {},
            f"{name}.gravity": {},
        },
        "cost": {
            name: {"target": "command.goal", "shape": "tanh", "scale": 0.2, "weight": 8.0},
            tip: {"target": name, "shape": "tanh", "scale": 0.2, "weight": 4.0},
            f"{tip}.gravity": {"target": rounded(nearest_axis)},
            "joint.*.velocity": {"weight": 0.02},
        },
        "success": {name: {"near": "command.goal", "within": 0.03}},
        "found": [
            f"Tip {tip} (env.tip), with the gripper {', '.join(robot.controls[control] for control in gripper)}.",
            f"Some training episodes start in one of {len(grasps)} grasps (env.training_poses)."
            if grasps
            else f"No grasp was found with {tip} at the object, so learning will be slow. Is it between the fingers?",
            f"Object {name} (env.object), at {rounded(start)} in {robot.start_description()} (env.keyframe).",
            robot.action_description(action),
        ],
    }


def _tip(robot: Robot, name: str | None) -> tuple[str, int]:
    """By default the last link before the chain ends or forks into fingers, or its farthest site."""
    if name is not None:
        return robot.part(name, "env.tip", ("site", "body"))
    model, data = robot.model, robot.data
    body = max(range(model.nbody), key=lambda body: len(geometry.chain_joints(model, [body])))
    links = np.flatnonzero(model.body_jntnum)
    forks = [
        link
        for link in geometry.ancestors(model, body)
        if np.sum(model.body_weldid[model.body_parentid[links]] == link) > 1
    ]
    link = forks[0] if forks else model.body_weldid[body]
    if len(sites := np.flatnonzero(model.body_weldid[model.site_bodyid] == link)):
        site = sites[np.argmax(np.linalg.norm(data.site_xpos[sites] - data.xpos[link], axis=1))]
        return object_name("site", model.site(site)), int(model.site_bodyid[site])
    body = int(np.flatnonzero(model.body_weldid == link)[-1])
    return robot.body_name(body), body


def _arm_controls(robot: Robot, tip: str, body: int, joints: Int[np.ndarray, " joint"]) -> Int[np.ndarray, " control"]:
    model = robot.model
    if model.body_rootid[body] in geometry.free_bodies(model):
        raise UserError(f"{tip} is on a free body, and env={robot.settings.name} is for fixed arms. Check env.tip.")
    if not len(driven := geometry.controls_moving(model, robot.data, joints)):
        raise UserError(f"No actuator moves {tip}. Give an env.tip at the end of the arm.")
    return driven


def _object(robot: Robot, name: str | None) -> int:
    free = geometry.free_bodies(robot.model)
    if name is None and len(free) != 1:
        raise UserError(f"The model has {len(free)} free bodies to lift. Give it one, and name that as env.object.")
    body = free[0] if name is None else robot.part(name, "env.object", ("body",))[1]
    if body not in free:
        raise UserError(f"env.object is {name}, which has no free joint. Add <freejoint/> to it, or name another.")
    return body


def _travels(robot: Robot, driven: Int[np.ndarray, " control"]) -> Any:
    """The range of each control's joint or, for a tendon, of the control itself."""
    joints, model = actuators.control_joints(robot.model)[driven], robot.model
    return np.ptp(np.where(joints[:, None] >= 0, model.jnt_range[joints], model.actuator_ctrlrange[driven]), axis=1)


def _steps(robot: Robot, driven: Int[np.ndarray, " control"]) -> Any:
    joints = actuators.control_joints(robot.model)[driven]
    return np.where(
        joints < 0, 0.01 * _travels(robot, driven), np.where(robot.is_slide(joints), SLIDE_STEP, HINGE_STEP)
    )


def _joint_offsets(robot: Robot, joints: Int[np.ndarray, " joint"], radians: float) -> dict[str, float]:
    sizes = rounded(radians * np.where(robot.is_slide(joints), SLIDE_STEP / HINGE_STEP, 1))
    return {f"{name}.position": size for name, size in zip(robot.joint_names(joints), sizes, strict=True)}


def _posture(robot: Robot, joints: Int[np.ndarray, " joint"], weight: float) -> dict[str, Any]:
    """Without this pull towards the start, a redundant arm drifts along the poses that leave its tip in place."""
    angles = rounded(robot.data.qpos[robot.model.jnt_qposadr[joints]])
    names = robot.joint_names(joints)
    return {f"{name}.position": {"target": angle, "weight": weight} for name, angle in zip(names, angles, strict=True)}
