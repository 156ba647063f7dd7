"""What the ready tasks share: a loaded model, and ways to name its parts in the language."""

import glob
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
from jaxtyping import Float, Int

from dpi_cli.errors import UserError
from dpi_cli.tasks.mujoco import actuators, geometry, physics
from dpi_cli.tasks.mujoco.layout import Layout, joint_name, object_name
from dpi_cli.tasks.mujoco.settings import MjcfSettings, absolute_model_path
from dpi_cli.tasks.mujoco.starts import keyframe_index, keyframe_names
from dpi_cli.tasks.mujoco.timing import nearest_period

PD_DAMPING_TIME = 0.025
"""kd / kp, in seconds."""


def rounded(values: Any) -> Any:
    """To the millimetre or the third digit, so that the settings are readable and the same on every machine."""
    if np.ndim(values):
        return [rounded(value) for value in values]
    return float(f"{values:.3g}") if 1e-6 < abs(values) < 0.1 or abs(values) > 10 else round(float(values), 3) + 0.0


class Robot:
    def __init__(self, settings: MjcfSettings) -> None:
        self.settings, self.model = settings, physics.load_model(absolute_model_path(settings.path))
        actuators.require_actuators(self.model)
        self.controls = actuators.control_names(self.model)
        self.start_at(keyframe_index(self.model, settings.keyframe) or (0 if self.model.nkey else None))

    def start_at(self, keyframe: int | None) -> None:
        self.keyframe = None if keyframe is None else keyframe_names(self.model)[keyframe]
        self.data = geometry.posed(self.model, keyframe)

    def basics(self, period: float) -> dict[str, Any]:
        return {"keyframe": self.keyframe, "control_period": nearest_period(self.model.opt.timestep, period)}

    def start_description(self) -> str:
        return f"keyframe {self.keyframe}" if self.keyframe else "the model's own pose"

    def body_name(self, body: int) -> str:
        return object_name("body", self.model.body(body))

    def joint_names(self, joints: Iterable[int]) -> list[str]:
        return [joint_name(self.model, self.model.joint(joint)) for joint in joints]

    def measure(self, name: str) -> Float[np.ndarray, " entry"]:
        """A quantity in the starting pose."""
        layout = Layout(self.model, [name], ())
        values = zip(layout.names, layout.observe(self.model, self.data), strict=True)
        return np.array([value for entry, value in values if entry.rpartition(".")[0] == name])

    def part(self, name: str, setting: str, kinds: tuple[str, ...]) -> tuple[str, int]:
        """A part's full name and its body, from `kind.NAME` or the bare name."""
        kind, _, rest = name.partition(".")
        for candidate, bare in [(kind, rest)] if kind in kinds else [(kind, name) for kind in kinds]:
            items = map(getattr(self.model, candidate), range(getattr(self.model, f"n{candidate}")))
            for item in items:
                if object_name(candidate, item) == f"{candidate}.{bare}" and (item.id or candidate != "body"):
                    return f"{candidate}.{bare}", item.id if candidate == "body" else int(item.bodyid[0])
        if kind in kinds:
            self.measure(f"{name}.position")  # raises with the nearest name
        raise UserError(
            f"{setting} is '{name}', which the model lacks. Give {' or '.join(kinds)}.NAME from 'dpi check'."
        )

    def free_base(self, name: str | None) -> int:
        if name is None:
            return geometry.free_base(self.model, f"env={self.settings.name}")
        if (body := self.part(name, "env.base", ("body",))[1]) not in geometry.free_bodies(self.model):
            raise UserError(f"env.base is {name}, which has no free joint. Name the body that has it.")
        return body

    def hidden_joints(self, shown: Iterable[int]) -> list[str]:
        """The state of every joint but these."""
        return [f"{name}.*" for name in self.joint_names(sorted(set(range(self.model.njnt)) - set(shown)))]

    def action(self, driven: Int[np.ndarray, " control"], scales: Float[np.ndarray, " control"]) -> dict[str, Any]:
        """`scales` are in the units of the joints, for servos and for the motors that a PD law makes into servos."""
        servos, names = actuators.servo_positions(self.model), [glob.escape(name) for name in self.controls]
        gains = [abs(servos[control][1]) if control in servos else 1 for control in driven]
        return {
            "actuators": "*" if len(driven) == self.model.nu else [names[control] for control in driven],
            "scale": {names[control]: scale for control, scale in zip(driven, rounded(scales * gains), strict=True)},
            "pd": self._pd_law(names),
        }

    def _pd_law(self, names: list[str]) -> dict[str, dict[str, float]] | None:
        """A motor reaches its torque limit at an error of one radian, unless its joint is too light for that."""
        model, joints = self.model, actuators.control_joints(self.model)
        motors = np.flatnonzero(actuators.is_motor(model) & (joints >= 0))
        if not len(motors):
            return None
        owners, inertia = actuators.owners(model)[motors], 1 / model.dof_invweight0[model.jnt_dofadr[joints[motors]]]
        forces = np.abs(model.actuator_ctrlrange[motors] * model.actuator_gainprm[owners, :1]).max(1)
        limits = np.stack([forces, model.actuator_forcerange[owners, 1]]) * np.abs(model.actuator_gear[owners, 0])
        limits = np.vstack([limits, model.jnt_actfrcrange[joints[motors], 1]])
        stable = 0.5 * inertia / (PD_DAMPING_TIME * model.opt.timestep)
        stiffness = np.minimum(np.where(limits > 0, limits, np.inf).min(0), stable)
        keys = [names[control] for control in motors]
        gains = {"kp": stiffness, "kd": PD_DAMPING_TIME * stiffness}
        return {name: dict(zip(keys, rounded(values), strict=True)) for name, values in gains.items()}

    def action_description(self, action: dict[str, Any]) -> str:
        law = ", with a PD law on the torque motors" if action["pd"] else ""
        return f"Drives {len(action['scale'])} of {self.model.nu} actuators{law} (env.action)."

    def is_slide(self, joints: Int[np.ndarray, " joint"]) -> Any:
        return self.model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE.value
