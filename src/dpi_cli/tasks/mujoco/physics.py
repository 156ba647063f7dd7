"""What every MuJoCo simulator needs: a model, varied parameters, and a way to notice a blow-up."""

import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco

from dpi_cli.errors import UserError

PARAMETER_NAMES = ("friction", "mass")

# A contact takes the larger friction of its two geoms, unless a pair or the global override sets it, so all change.
_FRICTIONS = ("geom_friction", "pair_friction", "flex_friction", "opt.o_friction")
_DRY_FRICTIONS = ("dof_frictionloss", "tendon_frictionloss")
SCALED = ("body_mass", "body_inertia", "body_gravcomp", *_FRICTIONS, *_DRY_FRICTIONS)
"""The model's arrays that a variant scales."""

_OUT_OF_MEMORY = (
    "MuJoCo's memory for contacts and constraints is full, so it dropped some and bodies pass through each other. "
    'Raise <size memory="..."/> in the model, or remove it.'
)
_BLEW_UP = "The simulation blew up. Shorten the model's timestep, or weaken its actuators."
_FATAL_WARNINGS = {
    mujoco.mjtWarning.mjWARN_CONTACTFULL: _OUT_OF_MEMORY,
    mujoco.mjtWarning.mjWARN_CNSTRFULL: _OUT_OF_MEMORY,
    mujoco.mjtWarning.mjWARN_BADQPOS: _BLEW_UP,
    mujoco.mjtWarning.mjWARN_BADQVEL: _BLEW_UP,
    mujoco.mjtWarning.mjWARN_BADQACC: _BLEW_UP,
}


def silence_warnings() -> None:
    """MuJoCo's own handler writes a log into the working directory. `BlowUpDetector` reports what matters instead."""
    mujoco.set_mju_user_warning(lambda message: None)


silence_warnings()


def load_spec(path: Path) -> Any:
    """The editable model. URDF has no actuators, so there each joint with an effort limit gets a motor."""
    if not path.is_file():
        raise UserError(f"There is no model file at {path}. Check env.path.")
    text, alias = path.read_bytes(), f"{path}.xml"
    try:
        if path.suffix in (".xml", ".urdf"):
            spec = mujoco.MjSpec.from_file(str(path))
        else:  # MuJoCo chooses its reader by the ending
            spec = mujoco.MjSpec.from_file(alias, include={alias: text})
    except (ValueError, mujoco.FatalError) as error:
        raise _cannot_load(path, error) from None
    if b"</robot>" in text and not spec.actuators:
        _add_motors(spec, path)
    return spec


def load_model(path: Path) -> Any:
    try:
        return load_spec(path).compile()
    except (ValueError, mujoco.FatalError) as error:
        raise _cannot_load(path, error) from None


def _cannot_load(path: Path, error: Exception) -> UserError:
    return UserError(f"MuJoCo cannot load {path}: {' '.join(str(error).split()).rstrip('.')}. Mend the file.")


def _add_motors(spec: Any, path: Path) -> None:
    driven = [joint for joint in spec.joints if joint.actfrcrange[1] > 0]
    if not driven:
        raise UserError(
            f"No joint in {path} has an effort limit, so there is nothing to control. "
            'Give each driven joint a <limit effort="..." velocity="..."/>, with its largest torque or force.'
        )
    for joint in driven:
        spec.add_actuator(
            name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=joint.actfrcrange
        )


def apply_variant(model: Any, variant: Mapping[str, float], scratch: Any = None) -> None:
    """Scale a model that has its nominal values. `scratch` is an `MjData` to overwrite, in place of a new one."""
    if "mass" in variant:
        model.body_mass[:] *= variant["mass"]
        model.body_inertia[:] *= variant["mass"]
        model.body_gravcomp[:] /= variant["mass"]  # a robot goes on compensating for its nominal mass
        mujoco.mj_setConst(model, mujoco.MjData(model) if scratch is None else scratch)
    if "friction" in variant:
        for values in operator.attrgetter(*_FRICTIONS, *_DRY_FRICTIONS)(model):
            values *= variant["friction"]


class Nominal:
    """A copy of all that `apply_variant` scales."""

    def __init__(self, model: Any) -> None:
        self._copies = [values.copy() for values in operator.attrgetter(*SCALED)(model)]

    def restore(self, model: Any) -> None:
        """The constants that follow from the masses are left to the next `apply_variant` with a mass."""
        for values, copy in zip(operator.attrgetter(*SCALED)(model), self._copies, strict=True):
            values[:] = copy


class BlowUpDetector:
    """MuJoCo resets itself on a non-finite state, and drops contacts when its memory is full. It only counts both."""

    def __init__(self, data: Any) -> None:
        self._counts = data.warning.number

    def __call__(self) -> str | None:
        """What has gone wrong since the last call, if anything."""
        if not any(counts := self._counts.tolist()):
            return None
        self._counts[:] = 0  # a reset by `set_state` alone would leave them
        return next((reason for kind, reason in _FATAL_WARNINGS.items() if counts[int(kind)]), None)


def is_mujoco(simulator: Any) -> bool:
    """Whether it exposes MuJoCo's `model` and `data`."""
    model, data = getattr(simulator, "model", None), getattr(simulator, "data", None)
    return isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData)


def copy_state(source: Any, destination: Any) -> None:
    """All of MuJoCo's data: the solver's warm start too, and the derived quantities that rewards read."""
    mujoco.mj_copyData(destination.data, destination.model, source.data)
