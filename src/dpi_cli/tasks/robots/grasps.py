"""Poses in which the gripper has closed on the object where it lies.

Random actions seldom find a grasp, so some training episodes start in one (a reverse curriculum: Florensa et al. 2017).
"""

import copy
from typing import Any

import mujoco
import numpy as np
from jaxtyping import Float, Int

from dpi_cli.tasks.mujoco import actuators
from dpi_cli.tasks.mujoco.starts import clip_to_joint_ranges
from dpi_cli.tasks.robots.robot import Robot

IK_STEPS, IK_DAMPING, IK_TOLERANCE = 100, 0.05, 0.005
TILT_WEIGHTS = (0.3, 0.02)
"""Metres for each radian, at first and at last. At the edge of its reach a hand has to tilt."""
CLOSING_SECONDS = 0.6
DEEPEST_CONTACT = 0.005


def grasp_pose(
    robot: Robot,
    tip: str,
    item: int,
    offset: Float[np.ndarray, "2"],
    arm_joints: Int[np.ndarray, " joint"],
    gripper: Int[np.ndarray, " control"],
) -> Float[np.ndarray, " position"] | None:
    """`qpos` with the object moved by `offset` along the floor. None if no two fingers get hold of it."""
    model, data = robot.model, copy.copy(robot.data)
    address = model.jnt_qposadr[model.body_jntadr[item]]
    data.qpos[address : address + 2] += offset
    if not _reach(model, data, tip, data.qpos[address : address + 3], arm_joints):
        return None
    for closed in model.actuator_ctrlrange[gripper].T:  # either end of the range may be the closed one
        trial = copy.copy(data)
        trial.ctrl = actuators.trim(model, trial)
        trial.ctrl[gripper] = closed
        servos = actuators.control_joints(model)[actuators.is_servo(model)]
        freedoms = model.jnt_dofadr[np.intersect1d(arm_joints, servos)]
        trial.qfrc_applied[freedoms] = (trial.qfrc_bias - trial.qfrc_passive)[freedoms]  # or the arm would sag
        mujoco.mj_step(model, trial, round(CLOSING_SECONDS / model.opt.timestep))
        bodies = model.body_weldid[model.geom_bodyid[trial.contact.geom]]
        touching = (bodies == item).any(1) & bodies.all(1)
        if len(set(bodies[touching].ravel())) > 2 and trial.contact.dist.min() > -DEEPEST_CONTACT:
            return trial.qpos.copy()
    return None


def _reach(model: Any, data: Any, tip: str, goal: Float[np.ndarray, "3"], joints: Int[np.ndarray, " joint"]) -> bool:
    """Damped least squares on the tip's position, with the axis that is nearest to vertical made vertical."""
    kind, _, name = tip.partition(".")
    frame = getattr(data, kind)(int(name) if name.isdecimal() else name)
    body = frame.id if kind == "body" else model.site_bodyid[frame.id]
    axis, jacobian = np.argmax(np.abs(frame.xmat[6:])), np.zeros((6, model.nv))
    vertical = np.array([0, 0, np.sign(frame.xmat[6 + axis])])
    for tilt_weight in np.geomspace(*TILT_WEIGHTS, IK_STEPS):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], frame.xpos, body)
        error = np.concatenate([goal - frame.xpos, tilt_weight * np.cross(frame.xmat[axis::3], vertical)])
        moves = (jacobian * np.repeat([1, tilt_weight], 3)[:, None])[:, model.jnt_dofadr[joints]]
        step = moves.T @ np.linalg.solve(moves @ moves.T + IK_DAMPING**2 * np.eye(6), error)
        data.qpos[model.jnt_qposadr[joints]] += step.clip(-0.1, 0.1)
        clip_to_joint_ranges(model, data)
    return bool(np.linalg.norm(goal - frame.xpos) < IK_TOLERANCE)
