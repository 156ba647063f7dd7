"""What every MuJoCo simulator needs: a model, varied parameters, and a way to notice a blow-up."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco

from dpi_cli.errors import UserError

PARAMETER_NAMES = ("friction", "mass")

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

# The default handler writes a log file into the working directory. Blow-ups are reported as failed episodes instead.
mujoco.set_mju_user_warning(lambda message: None)


def load_model(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"There is no model file at {path}. Check env.path.")
    try:
        return mujoco.MjModel.from_xml_path(str(path))
    except (ValueError, mujoco.FatalError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"MuJoCo cannot load {path}: {cause}. Mend the file.") from None


def apply_variant(model: Any, variant: Mapping[str, float]) -> None:
    """Scale a freshly loaded model, once."""
    if "mass" in variant:
        model.body_mass[:] *= variant["mass"]
        model.body_inertia[:] *= variant["mass"]
        mujoco.mj_setConst(model, mujoco.MjData(model))
    if "friction" in variant:
        # A contact takes the larger friction of its two geoms, so all of them must change.
        model.geom_friction[:] *= variant["friction"]
        model.pair_friction[:] *= variant["friction"]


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
    return isinstance(getattr(simulator, "data", None), mujoco.MjData)


def copy_state(source: Any, destination: Any) -> None:
    """All of MuJoCo's data: the solver's warm start too, and the derived quantities that rewards read."""
    mujoco.mj_copyData(destination.data, destination.model, source.data)
