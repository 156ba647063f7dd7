"""A MuJoCo model's actuators: their names and limits, their controls at rest, and a PD law for torque motors."""

from typing import Any

import mujoco
import numpy as np
from jaxtyping import Bool, Float, Int

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco.layout import joint_name

SCALAR_JOINTS = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
FILTERS = (mujoco.mjtDyn.mjDYN_FILTER.value, mujoco.mjtDyn.mjDYN_FILTEREXACT.value)
WIDEST_SERVO_RANGE = 10.0
"""In joint ranges. Makers leave room to press against a stop, and degrees read as radians give 57."""


def owners(model: Any) -> Int[np.ndarray, " control"]:
    """For each entry of `ctrl`, its actuator."""
    return np.repeat(np.arange(model.nactuator), model.actuator_ctrlnum)


def control_names(model: Any) -> tuple[str, ...]:
    return tuple(
        (model.actuator(index).name or str(index)) + (f".{part}" if size > 1 else "")
        for index, size in enumerate(model.actuator_ctrlnum)
        for part in range(size)
    )


def control_joints(model: Any) -> Int[np.ndarray, " control"]:
    """The hinge or slide that each control moves directly, or -1."""
    on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
    joints = np.where(on_joint, model.actuator_trnid[:, 0], 0)
    return np.where(on_joint & np.isin(model.jnt_type[joints], SCALAR_JOINTS), joints, -1)[owners(model)]


def is_servo(model: Any) -> Bool[np.ndarray, " control"]:
    """Whether the control is a position target: the force is gain x control - stiffness x length."""
    affine = _is_simple(model) & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE.value)
    return (affine & (model.actuator_biasprm[:, 1] < 0))[owners(model)]


def is_motor(model: Any) -> Bool[np.ndarray, " control"]:
    return (_is_simple(model) & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_NONE.value))[owners(model)]


def _is_simple(model: Any) -> Bool[np.ndarray, " actuator"]:
    """The control times a fixed gain, perhaps after a lag."""
    fixed = (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED.value) & (model.actuator_gainprm[:, 0] != 0)
    return fixed & np.isin(model.actuator_dyntype, (mujoco.mjtDyn.mjDYN_NONE.value, *FILTERS))


def servo_positions(model: Any) -> dict[int, tuple[str, float]]:
    """For each servo on a joint: the joint's position by name, and the control that holds one unit of it."""
    servos, joints, actuators = {}, control_joints(model), owners(model)
    for control in np.flatnonzero(is_servo(model) & (joints >= 0)).tolist():
        actuator = actuators[control]
        offset, stiffness = model.actuator_biasprm[actuator, :2]
        if not offset:
            gain = -stiffness * model.actuator_gear[actuator, 0] / model.actuator_gainprm[actuator, 0]
            servos[control] = f"{joint_name(model, model.joint(joints[control]))}.position", float(gain)
    return servos


def require_actuators(model: Any) -> None:
    if not model.nu:
        raise UserError("The model has no actuators, so there is nothing to control. Add an <actuator> section.")


def control_limits(model: Any) -> tuple[Float[np.ndarray, " control"], Float[np.ndarray, " control"]]:
    """A servo without a control range takes its joint's."""
    names, joints, ranges = control_names(model), control_joints(model), model.actuator_ctrlrange.copy()
    for control, (_, gain) in servo_positions(model).items():
        travel = np.sort(gain * model.jnt_range[joints[control]])
        if not ranges[control].any():
            ranges[control] = travel
        elif 0 < WIDEST_SERVO_RANGE * np.ptp(travel) < np.ptp(ranges[control]):
            raise UserError(
                f"The control range of {names[control]}, {ranges[control, 0]:g} to {ranges[control, 1]:g}, is far "
                f"beyond its joint's, {travel[0]:.3g} to {travel[1]:.3g}. A ctrlrange is in radians, whatever the "
                'compiler\'s angle: convert it, or write inheritrange="1".'
            )
    low, high = ranges.T.astype(np.float32)
    if missing := [name for name, span in zip(names, high - low, strict=True) if not 0 < span < np.inf]:
        raise UserError(
            f"These actuators have no control range: {', '.join(missing)}. "
            'Give each a ctrlrange="LOW HIGH": it sets the scale of exploration and the limits of the controller.'
        )
    return low, high


def moments(model: Any, data: Any) -> Float[np.ndarray, "control freedom"]:
    """What a unit of each actuator's force does to each freedom, after a forward pass."""
    dense = np.zeros((model.nout, model.nv))
    mujoco.mju_sparse2dense(dense, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind)
    return dense[model.actuator_outadr[owners(model)]]


def trim(model: Any, data: Any) -> Float[np.ndarray, " control"]:
    """The controls that hold the pose in `data`: servos aim at it, and motors carry its weight by least squares."""
    mujoco.mj_forward(model, data)
    actuators, controls = owners(model), np.zeros(model.nu)
    outputs, gains = model.actuator_outadr[actuators], model.actuator_gainprm[actuators, 0]
    servos, motors, biases = is_servo(model), is_motor(model), model.actuator_biasprm[actuators]
    controls[servos] = -(biases[:, 0] + biases[:, 1] * data.actuator_length[outputs])[servos] / gains[servos]
    if motors.any():
        effects = (moments(model, data) * gains[:, None])[motors].T
        controls[motors] = np.linalg.lstsq(effects, data.qfrc_bias - data.qfrc_passive)[0]
    return controls


def add_pd_law(
    model: Any, stiffness: Float[np.ndarray, " control"], damping: Float[np.ndarray, " control"]
) -> tuple[tuple[str, float, float], ...]:
    """Make a servo of each torque motor on a joint whose stiffness is not NaN. Its torque keeps its limits.

    Gives (name, kp, kd) for each.
    """
    joints, actuators = control_joints(model), owners(model)
    chosen = np.flatnonzero(is_motor(model) & (joints >= 0) & ~np.isnan(stiffness))
    if not len(chosen):
        raise UserError("env.action.pd is for torque motors on joints, and it names none. Drop it.")
    for control in chosen:
        actuator, joint = actuators[control], joints[control]
        gear, forces = model.actuator_gear[actuator, 0], model.actuator_forcerange[actuator]
        if model.actuator_ctrllimited[control]:
            limits = np.sort(model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[control])
            forces[:] = limits.clip(*forces) if model.actuator_forcelimited[actuator] else limits
            model.actuator_forcelimited[actuator] = True
        model.actuator_biastype[actuator] = mujoco.mjtBias.mjBIAS_AFFINE
        model.actuator_gainprm[actuator, 0] = stiffness[control] / gear
        model.actuator_biasprm[actuator, :3] = 0, -stiffness[control] / gear**2, -damping[control] / gear**2
        model.actuator_ctrlrange[control] = model.jnt_range[joint] if model.jnt_limited[joint] else (-np.pi, np.pi)
        model.key_ctrl[:, control] = model.key_qpos[:, model.jnt_qposadr[joint]]
    return tuple((control_names(model)[index], float(stiffness[index]), float(damping[index])) for index in chosen)
