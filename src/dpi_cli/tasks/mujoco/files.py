"""The files that a MuJoCo model is made of. Settings are checked through this, so it imports no JAX."""

import os
from pathlib import Path, PureWindowsPath

import mujoco

from dpi_cli.tasks.mujoco.physics import load_model, load_spec


def model_files(path: Path) -> dict[str, Path]:
    """By their paths from the model's directory."""
    load_model(path)
    spec, files = load_spec(path), {path, *map(Path, mujoco.mju_getXMLDependencies(str(path)))}
    # MuJoCo's list knows neither `strippath` nor URDF's meshes.
    for directory, assets in (
        (spec.meshdir, [*spec.meshes, *spec.hfields, *spec.skins]),
        (spec.texturedir, spec.textures),
    ):
        names = [PureWindowsPath(asset.file).name if spec.strippath else asset.file for asset in assets]
        files |= {path.parent / directory / name for name in names}
    return {os.path.relpath(file, path.parent): file for file in sorted(files) if file.is_file()}
