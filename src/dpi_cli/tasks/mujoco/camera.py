"""Pictures of a MuJoCo simulation, without a display."""

import contextlib
import ctypes.util
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mujoco
import numpy as np
from jaxtyping import Float, UInt8

from dpi_cli.errors import UserError, unknown_name

Picture = UInt8[np.ndarray, "height width 3"]
Points = Sequence[Float[np.ndarray, "3"]]

MARKER_SIZE, MARKER_COLOUR = 0.025, np.array([1, 0.2, 0.2, 0.6], np.float32)
TRANSLATING_JOINTS = (mujoco.mjtJoint.mjJNT_FREE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
MOST_GEOMS = 10_000
SHADOW_PIXELS = 1024
"""MuJoCo's default of 4096 takes most of a frame's time when OpenGL runs on the CPU."""


def _graphics_context(width: int, height: int) -> Any:
    """MuJoCo's own choice on Linux needs a display, and is made when it is imported."""
    try:
        if sys.platform != "linux" or os.environ.get("MUJOCO_GL"):
            context = mujoco.GLContext(width, height)
        else:
            backend = "egl" if ctypes.util.find_library("EGL") else "osmesa"
            context = importlib.import_module(f"mujoco.{backend}").GLContext(width, height)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library as whatever it happens to trip over
        raise _no_graphics() from error
    return context


def _no_graphics() -> UserError:
    if backend := os.environ.get("MUJOCO_GL"):
        return UserError(f"Cannot start OpenGL with MUJOCO_GL={backend}. Unset it, and dpi renders without a display.")
    return UserError(
        "Rendering MuJoCo needs OpenGL. On Debian or Ubuntu: apt-get install libegl1 libgl1 libgl1-mesa-dri"
    )


def _viewpoint(model: Any, name: str | None) -> Any:
    """The named camera, the model's `track`, or one that follows the robot if it can travel."""
    camera, names = mujoco.MjvCamera(), [model.camera(index).name for index in range(model.ncam)]
    mujoco.mjv_defaultFreeCamera(model, camera)
    if name is not None and name not in names:
        raise unknown_name("camera", name, names) if names else UserError("This model has no cameras. Drop --camera.")
    if name is not None or "track" in names:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, names.index(name or "track")
        return camera
    travelling = model.jnt_bodyid[np.isin(model.jnt_type, TRANSLATING_JOINTS)]
    # A finger or a loose object can slide too, and is a small share of the mass.
    if len(heavy := travelling[model.body_subtreemass[travelling] > 0.25 * model.body_subtreemass[0]]):
        camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, heavy[0]
    return camera


@contextlib.contextmanager
def filming(model: Any, data: Any, size: tuple[int, int], camera: str | None) -> Iterator[Callable[[Points], Picture]]:
    """Gives a function that takes a picture of `data` as it stands, with some points marked."""
    width, height = model.vis.global_.offwidth, model.vis.global_.offheight = size
    model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, SHADOW_PIXELS)
    viewpoint, options, scene = _viewpoint(model, camera), mujoco.MjvOption(), mujoco.MjvScene(model, MOST_GEOMS)
    viewport, shown = mujoco.MjrRect(0, 0, width, height), mujoco.MjData(model)
    context = _graphics_context(width, height)
    try:
        renderer = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
    except mujoco.FatalError as error:
        raise _no_graphics() from error
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, renderer)

    def take_picture(points: Points) -> Picture:
        mujoco.mj_copyData(shown, model, data)
        mujoco.mj_forward(model, shown)
        mujoco.mjv_updateScene(model, shown, options, None, viewpoint, mujoco.mjtCatBit.mjCAT_ALL, scene)
        for point in points:
            size, sphere = np.full(3, MARKER_SIZE * model.stat.extent), mujoco.mjtGeom.mjGEOM_SPHERE
            mujoco.mjv_initGeom(scene.geoms[scene.ngeom], sphere, size, point, np.eye(3).ravel(), MARKER_COLOUR)
            scene.ngeom += 1
        mujoco.mjr_render(viewport, scene, renderer)
        pixels = np.empty((height, width, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, viewport, renderer)
        return pixels[::-1].copy()

    try:
        yield take_picture
    finally:
        renderer.free()
        context.free()
