"""One MuJoCo simulation of a user's model, with what is drawn afresh for each episode."""

import collections
import copy
from typing import Any, NamedTuple

import mujoco
import numpy as np
from jaxtyping import Float

from dpi_cli.core.task import Variant
from dpi_cli.errors import UserError
from dpi_cli.tasks.host_task import Failure
from dpi_cli.tasks.mujoco import physics
from dpi_cli.tasks.mujoco.layout import Layout
from dpi_cli.tasks.mujoco.settings import MjcfSettings
from dpi_cli.tasks.mujoco.starts import StartOffsets, clip_to_joint_ranges, move_to_start

SECONDS_BETWEEN_PUSHES = 2.5
"""On average."""
POSED_SHARE = 1 / 3


class Scene(NamedTuple):
    """What all simulators of a task share."""

    settings: MjcfSettings
    model: Any
    layout: Layout
    substeps: int
    keyframe: int | None
    offsets: StartOffsets
    rest_activations: Float[np.ndarray, " activation"] | None
    """For lagging actuators, if the keyframe has none."""
    base_freedom: int | None
    """The first freedom of the free body that is pushed."""
    pd_gains: tuple[tuple[str, float, float], ...]
    poses: tuple[tuple[float, ...], ...]
    """Other starts, for training only."""


class MjcfSimulator:
    def __init__(self, scene: Scene, variant: Variant) -> None:
        self._scene, self._variant, self._drawn = scene, variant, scene.settings.randomize.factor_ranges()
        self.model = copy.copy(scene.model) if variant or self._drawn else scene.model
        self._nominal = physics.Nominal(self.model)
        physics.apply_variant(self.model, variant)
        self.data = mujoco.MjData(self.model)
        self._blew_up = physics.BlowUpDetector(self.data)

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        scene, model, data, settings = self._scene, self.model, self.data, self._scene.settings
        self._generator = generator = np.random.default_rng(seed)
        offsets, speeds = generator.uniform(-1, 1, (2, model.nv))
        if self._drawn:
            self._draw_parameters()
        move_to_start(model, data, scene.keyframe)
        if scene.rest_activations is not None:
            data.act = scene.rest_activations
        mujoco.mj_integratePos(model, data.qpos, offsets, settings.position_noise)  # keeps quaternions unit
        data.qvel += settings.velocity_noise * speeds
        if settings.reset:
            scene.offsets.apply(model, data, generator)
        if scene.poses and generator.random() < POSED_SHARE:
            data.qpos = scene.poses[generator.integers(len(scene.poses))]
        clip_to_joint_ranges(model, data)
        delay = round(generator.uniform(*settings.randomize.delay or (0, 0)) / model.opt.timestep)
        periods, self._late_substeps = divmod(delay, scene.substeps)
        self._controls = collections.deque[np.ndarray](maxlen=periods + 2)
        return scene.layout.observe(model, data)

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        scene, controls = self._scene, self._controls
        controls.extend([action] * (1 if controls else controls.maxlen or 1))  # the first is held until it is due
        if scene.settings.randomize.push:
            self._push_at_random(scene.settings.randomize.push)
        try:
            for control, substeps in (
                (controls[0], self._late_substeps),
                (controls[1], scene.substeps - self._late_substeps),
            ):
                if substeps:
                    self.data.ctrl = control
                    mujoco.mj_step(self.model, self.data, substeps)
        except mujoco.FatalError as error:
            raise UserError(f"MuJoCo stopped: {' '.join(str(error).split())}. Mend the model.") from None
        reason = self._blew_up()
        return scene.layout.observe(self.model, self.data), Failure(reason) if reason else 0.0, False, False

    def _draw_parameters(self) -> None:
        model, nominal = self.model, self._scene.model
        factors = {name: self._generator.uniform(*bounds) for name, bounds in self._drawn.items()}
        gain = factors.pop("gain", 1.0)
        model.actuator_gainprm[:, 0] = gain * nominal.actuator_gainprm[:, 0]
        model.actuator_biasprm[:, :3] = gain * nominal.actuator_biasprm[:, :3]
        self._nominal.restore(model)
        names = factors.keys() | self._variant.keys()
        physics.apply_variant(
            model, {name: factors.get(name, 1) * self._variant.get(name, 1) for name in names}, self.data
        )

    def _push_at_random(self, speed: float) -> None:
        scene, generator = self._scene, self._generator
        if generator.random() < scene.substeps * self.model.opt.timestep / SECONDS_BETWEEN_PUSHES:
            angle, share = generator.uniform((0, 0.5), (2 * np.pi, 1))
            self.data.qvel[scene.base_freedom :][:2] += share * speed * np.array([np.cos(angle), np.sin(angle)])
