"""Loading a user's MuJoCo model. Settings are checked through this, so it imports no JAX."""

import os
from pathlib import Path
from typing import Any

import mujoco

from dpi_cli.errors import UserError


def load_model(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"There is no model file at {path}. Check env.path.")
    try:
        return mujoco.MjModel.from_xml_path(str(path))
    except (ValueError, mujoco.FatalError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"MuJoCo cannot load {path}: {cause}. Mend the file.") from None


def model_files(path: Path) -> dict[str, Path]:
    """By their paths from the model's directory."""
    load_model(path)
    files = sorted({path, *map(Path, mujoco.mju_getXMLDependencies(str(path)))})
    return {os.path.relpath(file, path.parent): file for file in files if file.is_file()}
