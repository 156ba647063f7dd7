"""Where a MuJoCo model's episodes start."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.tasks.mujoco.layout import joint_name
from dpi_cli.tasks.names import AXES, Names

ANGLES = ("roll", "pitch", "yaw")


def keyframe_names(model: Any) -> list[str]:
    """One without a name goes by its number."""
    return [model.key(index).name or str(index) for index in range(model.nkey)]


def keyframe_index(model: Any, name: str | None) -> int | None:
    if name is None or name in (names := keyframe_names(model)):
        return None if name is None else keyframe_names(model).index(name)
    raise (
        unknown_name("keyframe", name, names) if names else UserError("The model has no keyframes. Drop env.keyframe.")
    )


def move_to_start(model: Any, data: Any, keyframe: int | None) -> None:
    if keyframe is None:
        mujoco.mj_resetData(model, data)
    else:
        mujoco.mj_resetDataKeyframe(model, data, keyframe)


def clip_to_joint_ranges(model: Any, data: Any) -> None:
    limited = model.jnt_limited.astype(bool) & (model.jnt_type != mujoco.mjtJoint.mjJNT_BALL.value)
    addresses = model.jnt_qposadr[limited]
    data.qpos[addresses] = data.qpos[addresses].clip(*model.jnt_range[limited].T)


class StartOffsets:
    """`env.reset`: a range of offsets from the start for each freedom's position and velocity."""

    def __init__(self, model: Any, ranges: Mapping[str, tuple[float, float]], aliases: Mapping[str, str]) -> None:
        positions, velocities, self._rotations = [], [], []
        for joint in map(model.joint, range(model.njnt)):
            name, freedom = joint_name(model, joint), len(joint.damping)
            moves = [""] if freedom == 1 else [f".{axis}" for axis in AXES[: freedom - 3]]
            positions += [f"{name}.position{axis}" for axis in moves]
            velocities += [f"{name}.velocity{axis}" for axis in moves]
            if freedom > 1:
                self._rotations.append((joint.qposadr[0] + freedom - 3, len(positions)))
                positions += [f"{name}.{angle}" for angle in ANGLES]
                velocities += [f"{name}.angular_velocity.{axis}" for axis in AXES]
        names, self._ranges = Names([*positions, *velocities], aliases), np.zeros((2 * model.nv, 2))
        for pattern, bounds in ranges.items():
            self._ranges[names.indices([pattern], "env.reset entry")] = bounds

    def apply(self, model: Any, data: Any, generator: np.random.Generator) -> None:
        """Angles turn about the parent's axes, so that yaw is a heading."""
        offsets, speeds = generator.uniform(self._ranges[:, 0], self._ranges[:, 1]).reshape(2, -1)
        for address, freedom in self._rotations:
            turn, attitude = np.empty(4), data.qpos[address : address + 4]
            mujoco.mju_euler2Quat(turn, offsets[freedom : freedom + 3], "XYZ")
            mujoco.mju_mulQuat(attitude, turn, attitude.copy())
            offsets[freedom : freedom + 3] = 0
        mujoco.mj_integratePos(model, data.qpos, offsets, 1)
        data.qvel += speeds
