"""What every MuJoCo simulator needs: a model, varied parameters, and a way to notice a blow-up."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco

from dpi_cli.errors import UserError

PARAMETER_NAMES = ("friction", "mass")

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
    """MuJoCo answers a non-finite or huge state by resetting itself, and only counts a warning."""

    def __init__(self, data: Any) -> None:
        kinds = mujoco.mjtWarning
        self._counts = data.warning.number[int(kinds.mjWARN_BADQPOS) : int(kinds.mjWARN_BADQACC) + 1]

    def __call__(self) -> bool:
        return any(self._counts.tolist())


def is_mujoco(simulator: Any) -> bool:
    """Whether it exposes MuJoCo's `model` and `data`."""
    return isinstance(getattr(simulator, "data", None), mujoco.MjData)


def copy_state(source: Any, destination: Any) -> None:
    """All of MuJoCo's data: the solver's warm start too, and the derived quantities that rewards read."""
    mujoco.mj_copyData(destination.data, destination.model, source.data)
