"""A user's MuJoCo model under a known cost."""

import dataclasses
import math
from pathlib import Path
from typing import Any, Literal, Self

import mujoco
import numpy as np
from jaxtyping import Float

from dpi_cli.core.task import TaskSpec, Variant
from dpi_cli.errors import UserError
from dpi_cli.tasks.gymnasium.spaces import MOST_OBSERVATIONS
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.known_cost import known_cost, term_residuals
from dpi_cli.tasks.language.actions import by_control, rest_controls
from dpi_cli.tasks.language.observation import PlantFacts
from dpi_cli.tasks.language.task import LanguageTask
from dpi_cli.tasks.mujoco import actuators, physics
from dpi_cli.tasks.mujoco.geometry import free_base
from dpi_cli.tasks.mujoco.layout import Layout, stated_noise
from dpi_cli.tasks.mujoco.settings import MjcfSettings
from dpi_cli.tasks.mujoco.simulator import MjcfSimulator, Scene
from dpi_cli.tasks.mujoco.starts import StartOffsets, keyframe_index, keyframe_names, move_to_start
from dpi_cli.tasks.mujoco.timing import substeps_in
from dpi_cli.tasks.names import Names


def build_task(settings: MjcfSettings) -> HostTask:
    plant = MjcfTask.load(settings)
    spec, scene = plant.spec, plant.scene
    noise = {name: value for name, value in stated_noise(scene.model).items() if name in spec.observation_names}
    delay_steps = math.ceil(max(settings.randomize.delay or [0]) / (spec.control_period or 1) - 1e-9)
    if settings.uses_language() or noise or delay_steps or settings.action.pd:
        servos = actuators.servo_positions(scene.model)
        return LanguageTask.around(
            plant, settings, PlantFacts(scene.layout.aliases, servos, noise, delay_steps, scene.pd_gains)
        )
    cost = known_cost(settings, spec.observation_names, spec.action_size, aliases=scene.layout.aliases)
    centre = rest_controls(settings.action, spec).astype(np.float32)
    return MjcfTask(dataclasses.replace(spec, cost=cost, action_centre=centre), scene)


class MjcfTask(HostTask):
    """The action is `data.ctrl`."""

    scene: Scene

    @classmethod
    def load(cls, settings: MjcfSettings) -> Self:
        """Without its cost."""
        model = physics.load_model(Path(settings.path))
        actuators.require_actuators(model)
        names, keyframe = actuators.control_names(model), keyframe_index(model, settings.keyframe)
        pd = settings.action.pd
        gains = actuators.add_pd_law(model, by_control(pd.kp, names, np.nan), by_control(pd.kd, names, 0)) if pd else ()
        low, high = actuators.control_limits(model)
        wanted = [*settings.plant_quantities(), *settings.observe]
        layout = Layout(model, wanted, settings.hide, whole=settings.sensors is None)
        if not 0 < len(layout.names) <= MOST_OBSERVATIONS:
            raise UserError(
                f"The observation has {len(layout.names):,} numbers, and dpi takes 1 to {MOST_OBSERVATIONS:,}. "
                "Change env.hide, or simplify the model."
            )
        if any(len(pose) != model.nq for pose in settings.training_poses):
            raise UserError(f"Each of env.training_poses must be a whole qpos. Give {model.nq} numbers in each.")
        substeps, data = substeps_in(model.opt.timestep, settings.control_period), mujoco.MjData(model)
        move_to_start(model, data, keyframe)
        centre = (data.ctrl.copy() if data.ctrl.any() else actuators.trim(model, data)).clip(low, high)
        scene = Scene(
            settings,
            model,
            layout,
            substeps,
            keyframe,
            StartOffsets(model, settings.reset_ranges(), layout.aliases),
            _activations(model, centre) if settings.action.mode != "absolute" and not data.act.any() else None,
            model.body_dofadr[free_base(model, "env.randomize.push")] if settings.randomize.push else None,
            gains,
            settings.training_poses,
        )
        period, centre = round(substeps * model.opt.timestep, 12), centre.astype(np.float32)
        spec = TaskSpec(layout.names, low, high, settings.horizon, period, action_names=names, action_centre=centre)
        return cls(spec, scene)

    def simulator(self, variant: Variant) -> MjcfSimulator:
        return MjcfSimulator(self.scene, variant)

    def for_evaluation(self) -> Self:
        return dataclasses.replace(self, scene=self.scene._replace(poses=()))

    def is_thread_safe(self) -> bool:
        return True

    def parameter_names(self) -> tuple[str, ...]:
        return physics.PARAMETER_NAMES

    def findings(self) -> list[str]:
        return list(self.scene.settings.found)

    def describe(self) -> dict[str, str]:
        settings, model, layout, substeps, *_ = self.scene
        keyframes = ", ".join(keyframe_names(model)) or "none"
        others = dict.fromkeys(".".join(quantity.name.split(".")[:2]) for quantity in layout.offered)
        return {
            "Control period": f"{self.spec.control_period:g} s, {substeps} timesteps of {model.opt.timestep:g} s",
            "Start": f"keyframe {settings.keyframe}"
            if settings.keyframe
            else f"the model's own pose (keyframes: {keyframes})",
            "Other names": ", ".join(name for name in others if not name.removeprefix("geom.").isdecimal()) or "none",
        }

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        """The mean distance of the cost's first term from its target, in the term's own units."""
        names, actions = Names(self.spec.observation_names, self.scene.layout.aliases), self.spec.action_size
        for name, term in self.scene.settings.cost_terms().items():
            if name != "action":
                projection, targets, weights, _ = term_residuals(name, term, names, actions)[0]
                errors = (observations @ projection[:, :-actions].T - targets) * (weights > 0)
                return {"target_error": np.linalg.norm(errors, axis=-1).mean()}
        return {}

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        return {"target_error": "lower"}


def _activations(model: Any, controls: Float[np.ndarray, " control"]) -> Float[np.ndarray, " activation"]:
    """A lagging actuator at rest has caught up with its control."""
    lagging, activations = np.isin(model.actuator_dyntype, actuators.FILTERS), np.zeros(model.na)
    activations[model.actuator_actadr[lagging]] = controls[model.actuator_ctrladr[lagging]]
    return activations
