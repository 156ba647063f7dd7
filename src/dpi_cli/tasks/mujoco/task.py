"""A user's MuJoCo model under a known cost."""

import copy
import math
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from jaxtyping import Float

from dpi_cli.core.task import TaskSpec, Variant
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.tasks.gymnasium.spaces import MOST_OBSERVATIONS
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.known_cost import known_cost, term_residuals
from dpi_cli.tasks.mujoco import physics as mujoco_physics
from dpi_cli.tasks.mujoco.layout import Layout
from dpi_cli.tasks.mujoco.settings import MjcfSettings

DEFAULT_PERIOD = 0.02
MOST_SUBSTEPS = 10_000


class MjcfSimulator:
    def __init__(self, task: "MjcfTask", variant: Variant) -> None:
        self._task, self.model = task, copy.copy(task.model) if variant else task.model
        mujoco_physics.apply_variant(self.model, variant)
        self.data = mujoco.MjData(self.model)
        self._blew_up = mujoco_physics.BlowUpDetector(self.data)

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        model, data, settings = self.model, self.data, self._task.settings
        if settings.keyframe is None:
            mujoco.mj_resetData(model, data)
        else:
            mujoco.mj_resetDataKeyframe(model, data, model.key(settings.keyframe).id)
        offsets, speeds = np.random.default_rng(seed).uniform(-1, 1, (2, model.nv))
        mujoco.mj_integratePos(model, data.qpos, offsets, settings.position_noise)  # keeps quaternions unit
        limited = model.jnt_limited.astype(bool) & (model.jnt_type != mujoco.mjtJoint.mjJNT_BALL.value)
        addresses = model.jnt_qposadr[limited]
        data.qpos[addresses] = data.qpos[addresses].clip(*model.jnt_range[limited].T)
        data.qvel += settings.velocity_noise * speeds
        return self._task.layout.observe(model, data)

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        self.data.ctrl[:] = action
        try:
            mujoco.mj_step(self.model, self.data, self._task.substeps)
        except mujoco.FatalError as error:
            raise UserError(f"MuJoCo stopped: {' '.join(str(error).split())}. Mend the model.") from None
        return self._task.layout.observe(self.model, self.data), math.nan if self._blew_up() else 0.0, False, False


class MjcfTask(HostTask):
    settings: MjcfSettings
    model: Any
    layout: Layout
    substeps: int

    def __init__(self, settings: MjcfSettings) -> None:
        self.settings, self.model = settings, mujoco_physics.load_model(Path(settings.path))
        low, high = _control_limits(self.model)
        if settings.keyframe not in (None, *(keyframes := self.keyframes())):
            if not keyframes:
                raise UserError(f"{settings.path} has no named keyframes. Add one, or drop env.keyframe.")
            raise unknown_name("keyframe", str(settings.keyframe), keyframes)
        named = [
            name for name in settings.cost_terms() if name not in ("action", "observation") and not name.isdecimal()
        ]
        self.layout = layout = Layout(self.model, [*named, *settings.observe], settings.hide)
        if not 0 < len(layout.names) <= MOST_OBSERVATIONS:
            raise UserError(
                f"The observation has {len(layout.names):,} numbers, and dpi takes 1 to {MOST_OBSERVATIONS:,}. "
                "Change env.hide, or simplify the model."
            )
        if settings.hide:
            _refuse_hidden_terms(named, layout, Layout(self.model, [*named, *settings.observe], ()))
        self.substeps = _substeps(self.model.opt.timestep, settings.control_period)
        period = round(self.substeps * self.model.opt.timestep, 12)
        cost = known_cost(settings, layout.names, self.model.nu, aliases=layout.aliases)
        self.spec = TaskSpec(layout.names, low, high, settings.horizon, period, cost)

    def simulator(self, variant: Variant) -> MjcfSimulator:
        return MjcfSimulator(self, variant)

    def is_thread_safe(self) -> bool:
        return True

    def parameter_names(self) -> tuple[str, ...]:
        return mujoco_physics.PARAMETER_NAMES

    def keyframes(self) -> list[str]:
        return [name for index in range(self.model.nkey) if (name := self.model.key(index).name)]

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        """The mean distance of the cost's first term from its target, in the term's own units."""
        for name, term in self.settings.cost_terms().items():
            if name != "action":
                projection, targets, weights = term_residuals(name, term, self.layout.names, self.layout.aliases)
                errors = (observations @ projection.T - targets) * (weights > 0)
                return {"target_error": np.linalg.norm(errors, axis=-1).mean()}
        return {}


def control_names(model: Any) -> list[str]:
    """For each entry of `ctrl`, its actuator."""
    return [
        model.actuator(index).name or str(index)
        for index, size in enumerate(model.actuator_ctrlnum)
        for _ in range(size)
    ]


def _control_limits(model: Any) -> tuple[Float[np.ndarray, " action"], Float[np.ndarray, " action"]]:
    if not model.nu:
        raise UserError("The model has no actuators, so there is nothing to control. Add an <actuator> section.")
    low, high = model.actuator_ctrlrange.T.astype(np.float32)
    if missing := [name for name, span in zip(control_names(model), high - low, strict=True) if not 0 < span < np.inf]:
        raise UserError(
            f"These actuators have no control range: {', '.join(dict.fromkeys(missing))}. "
            'Give each a ctrlrange="LOW HIGH": it sets the scale of exploration and the limits of the controller.'
        )
    return low, high


def _substeps(timestep: float, period: float | None) -> int:
    count = max(round((period or DEFAULT_PERIOD) / timestep), 1)
    if count > MOST_SUBSTEPS:
        raise UserError(
            f"A control period spans {count:,} timesteps, over {MOST_SUBSTEPS:,}. Lower env.control_period."
        )
    if period is not None and not math.isclose(count * timestep, period, rel_tol=1e-4):
        raise UserError(
            f"env.control_period={period:g} is not a multiple of the model's timestep, {timestep:g} s. "
            f"The nearest is {count * timestep:g}."
        )
    return count


def _refuse_hidden_terms(terms: list[str], shown: Layout, whole: Layout) -> None:
    for name in terms:
        meant = whole.aliases.get(name, name)
        if any(f"{entry}.".startswith(f"{meant}.") for entry in set(whole.names) - set(shown.names)):
            raise UserError(f"The cost term '{name}' needs an entry that env.hide leaves out. Drop one of the two.")
