"""Any Gymnasium environment, as it was measured to be."""

import dataclasses
import functools
import math
import os
import weakref
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from jaxtyping import Bool

from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import NOMINAL, Collector, TaskSpec, Variant
from dpi_cli.errors import UserError
from dpi_cli.tasks.gymnasium.instance import Instance
from dpi_cli.tasks.gymnasium.making import make_wrapped
from dpi_cli.tasks.gymnasium.measurement import Measurements, measure
from dpi_cli.tasks.gymnasium.origin import cost_from_origin
from dpi_cli.tasks.gymnasium.settings import GymSettings
from dpi_cli.tasks.gymnasium.simulator import SUCCESS, EpisodeRecord, GymSimulator, info_metrics
from dpi_cli.tasks.gymnasium.timing import Timing
from dpi_cli.tasks.host_task import HostCollector, HostTask, Turns, innermost
from dpi_cli.tasks.language.actions import rest_controls
from dpi_cli.tasks.language.observation import PlantFacts
from dpi_cli.tasks.language.task import LanguageTask
from dpi_cli.tasks.mujoco import physics


def build_task(settings: GymSettings, origin: Sequence[float] | None = None) -> HostTask:
    """A stored policy's `origin` replaces the measured one, and an empty one says that it had none."""
    plant = GymTask(settings, origin)
    if not settings.uses_language():
        return plant
    if plant.spec.observation_origin:
        raise UserError(
            f"The task language computes in float32, which would flatten observation {plant.origin_entries()}. "
            "Subtract that number in a wrapper, and state the task from there."
        )
    return LanguageTask.around(plant, settings, PlantFacts())


class GymTask(HostTask):
    """Under the task language this is the bare plant, and the language adds the cost."""

    settings: GymSettings
    measured: Measurements
    instances: weakref.WeakSet[Instance]
    """Those that a simulator still uses. The others have closed themselves."""
    shared: Turns | None

    def __init__(self, settings: GymSettings, origin: Sequence[float] | None = None) -> None:
        self.measured = measured = measure(functools.partial(make_wrapped, settings), settings.horizon is not None)
        self.settings, self.instances = _with_room_for_evaluation(settings, measured.timing), weakref.WeakSet()
        self.shared = Turns() if measured.one_at_a_time else None
        names, timing = measured.observation_names, measured.timing
        origin = measured.origin if origin is None or len(origin) not in (0, len(names)) else tuple(origin) or None
        spec = TaskSpec(
            observation_names=names,
            action_low=measured.action_low,
            action_high=measured.action_high,
            horizon=timing.horizon,
            control_period=settings.control_period or timing.period,
            choices=measured.choices,
            has_reward=settings.cost is None,
            observation_origin=origin,
            action_repeat=max(int(timing.repeats), 1) if timing.repeats.is_integer() else 1,
        )
        if not settings.uses_language():
            spec = dataclasses.replace(spec, cost=cost_from_origin(settings, names, spec.action_size, origin))
        if settings.action.centre is not None:
            spec.require_continuous("env.action.centre")
            spec = dataclasses.replace(spec, action_centre=rest_controls(settings.action, spec).astype(np.float32))
        self.spec = spec

    def simulator(self, variant: Variant) -> GymSimulator:
        instance = next(iter(self.instances), None) if self.shared else None
        return self._simulator(instance or self._open(variant), variant)

    def collector(self, plan: Plan, variants: Sequence[Variant] = NOMINAL) -> HostCollector:
        collector = super().collector(plan, variants)
        for simulator in collector.simulators:
            innermost(simulator).keeps_records = not plan.streaming  # only whole episodes are scored
        return collector

    def self_drawing_simulator(self) -> GymSimulator:
        if "rgb_array" not in self.measured.render_modes:
            raise UserError(f"{self.settings.id} cannot draw itself. Give it the render mode 'rgb_array'.")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        if self.shared:
            self.close()
            self.instances.clear()
        return self._simulator(self._open({}, render_mode="rgb_array"), {})

    def _open(self, variant: Variant, **keywords: Any) -> Instance:
        instance = Instance(functools.partial(make_wrapped, self.settings, **keywords), variant)
        self.instances.add(instance)
        return instance

    def _simulator(self, instance: Instance, variant: Variant) -> GymSimulator:
        return GymSimulator(
            instance,
            variant,
            is_shared=self.shared is not None,
            terminates=self.settings.terminates(),
            origin=self.spec.observation_origin,
            truncates_at=self.spec.horizon if self.measured.timing.truncates_itself else None,
        )

    def close(self) -> None:
        for instance in list(self.instances):
            instance.close()
        if self.shared:
            self.shared.holder = None

    def turns(self) -> Turns | None:
        return self.shared

    def is_thread_safe(self) -> bool:
        return self.measured.is_stock_mujoco

    def is_deterministic(self) -> bool:
        return self.measured.is_deterministic

    def parameter_names(self) -> tuple[str, ...]:
        return physics.PARAMETER_NAMES if self.measured.is_mujoco else ()

    def findings(self) -> list[str]:
        spec, timing, lines = self.spec, self.measured.timing, []
        if timing.repeats != 1:
            period = f"the control period is {spec.control_period:g} s and " if spec.control_period else ""
            lines.append(
                f"A step takes {timing.repeats:.3g} of the environment's own, "
                f"so {period}an episode has at most {spec.horizon:,} steps."
            )
        if timing.truncates_itself:
            lines.append(
                f"The environment truncates its episodes after {spec.horizon:,} steps, so that is the horizon."
            )
        if self.measured.one_at_a_time:
            lines.append(f"{self.measured.one_at_a_time}, so episodes run one at a time on a single instance.")
        if spec.observation_origin:
            lines.append(f"Observation {self.origin_entries()} is measured from there, or float32 would flatten it.")
        if unlimited := self._unlimited_actions():
            lines.append(
                f"Action {unlimited} has a limit that is as good as infinite, so it is explored in units of 1."
            )
        return lines

    def origin_entries(self) -> str:
        pairs = zip(self.spec.observation_names, self.spec.observation_origin or (), strict=False)
        return ", ".join(f"{name} (near {origin:.12g})" for name, origin in pairs if origin)

    def faults(self) -> list[str]:
        remedy = "Give the action space finite limits: they set the scale of exploration and the controller's limits."
        return [f"Action {names} has no control range. {remedy}"] if (names := self._unlimited_actions()) else []

    def _unlimited_actions(self) -> str:
        return ", ".join(map(str, np.flatnonzero(np.isinf(np.subtract(self.spec.action_high, self.spec.action_low)))))

    def simulator_readouts(self, collector: Collector) -> dict[str, float]:
        """Under a known cost, the environment's own return is still what people compare."""
        records = _records(collector)
        returns = [record.own_return for record in records if not record.has_failed()]
        if self.spec.has_reward or not returns:
            return info_metrics(records)
        returns += [min(returns)] * (len(records) - len(returns))  # a failed episode counts as the worst
        return {"own_return": float(np.mean(returns))} | info_metrics(records)

    def unsuccessful(
        self, episodes: Rollouts, collector: Collector | None = None
    ) -> Bool[np.ndarray, "variant env"] | None:
        records = _records(collector) if collector else []
        if all(record.succeeded is None for record in records):
            return None
        return np.reshape([not record.is_success() for record in records], episodes.valid.shape[:2])

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        return {SUCCESS: "higher", "own_return": "higher"}


def _with_room_for_evaluation(settings: GymSettings, timing: Timing) -> GymSettings:
    """Settings whose time limit allows `eval_horizon`. The collector still ends training episodes at the horizon."""
    if (wanted := settings.eval_horizon or 0) <= timing.horizon:
        return settings
    longer = msgspec.structs.replace(settings, horizon=math.ceil(wanted * timing.repeats))
    if (most := measure(functools.partial(make_wrapped, longer), False).timing.horizon) < wanted:
        raise UserError(
            f"env.eval_horizon is {wanted:,}, and the environment or a wrapper truncates its episodes after "
            f"{most:,} steps. Lift that limit, or lower env.eval_horizon."
        )
    return longer


def _records(collector: Any) -> list[EpisodeRecord]:
    return [innermost(simulator).record for simulator in collector.simulators]
