"""What standing asks of a legged robot's servos."""

import mujoco
import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco import actuators
from dpi_cli.tasks.robots.robot import Robot

OVERLOAD = 1.5
"""The feet's true shares of the weight are unknown, so a servo is refused only if it falls short by this factor."""
ADVISED_SAG = 0.15
"""In radians."""
ANKLE_DISTANCE = 0.2
"""From a foot, as a share of the base's height. An ankle can shed its load by moving the centre of pressure."""


def require_strong_servos(
    robot: Robot, base: int, feet: list[int], places: Float[np.ndarray, "foot 3"], height: float
) -> None:
    """Refuse a servo that cannot bear the robot's weight at any target, since no policy could then stand."""
    model = robot.model
    if model.neq:  # a closed linkage carries load in ways that the tree of joints does not show
        return
    loads, joints = _standing_loads(robot, base, feet, places), actuators.control_joints(model)
    targets = np.array(actuators.control_limits(model))
    for control, (_, gain) in actuators.servo_positions(model).items():
        actuator, joint = actuators.owners(model)[control], model.joint(joints[control])
        stiffness = -model.actuator_biasprm[actuator, 1] * model.actuator_gear[actuator, 0] ** 2
        load, position = loads[joint.dofadr[0]], robot.data.qpos[joint.qposadr[0]]
        reach = np.max(np.sign(load) * (targets[:, control] / gain - position))
        strongest = stiffness * reach + joint.frictionloss[0]
        # With no room left to turn, the joint leans on its stop.
        leans = joint.limited[0] and np.min(np.abs(joint.range - position)) < ADVISED_SAG
        is_ankle = np.linalg.norm(places - robot.data.xanchor[joint.id], axis=1).min() < ANKLE_DISTANCE * height
        if abs(load) > OVERLOAD * strongest and not leans and not is_ankle:
            unit = "N" if robot.is_slide(joint.id) else "N m"
            raise UserError(
                f"The servo {robot.controls[control]} cannot carry the robot: standing in {robot.start_description()} "
                f"takes {abs(load):.2g} {unit}, and its kp of {stiffness:g} gives at most {strongest:.2g}. "
                f"Set the real robot's gains in the model file, or a kp of about {abs(load) / ADVISED_SAG:.0f}."
            )


def _standing_loads(
    robot: Robot, base: int, feet: list[int], places: Float[np.ndarray, "foot 3"]
) -> Float[np.ndarray, " freedom"]:
    """The force on each freedom that holds the pose, if the feet share the weight equally."""
    model, data, jacobian = robot.model, robot.data, np.zeros((3, robot.model.nv))
    support, loads = -model.body_subtreemass[base] * model.opt.gravity / len(feet), data.qfrc_bias - data.qfrc_passive
    for body, place in zip(feet, places, strict=True):
        mujoco.mj_jac(model, data, jacobian, None, place, body)
        loads = loads - support @ jacobian
    return loads
