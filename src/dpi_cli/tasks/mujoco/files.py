"""The files that a MuJoCo model is made of. Settings are checked through this, so it imports no JAX."""

import os
from pathlib import Path

import mujoco

from dpi_cli.tasks.mujoco.physics import load_model


def model_files(path: Path) -> dict[str, Path]:
    """By their paths from the model's directory."""
    load_model(path)
    files = sorted({path, *map(Path, mujoco.mju_getXMLDependencies(str(path)))})
    return {os.path.relpath(file, path.parent): file for file in files if file.is_file()}
