"""Any Gymnasium environment, as it was measured to be."""

import functools
import os
import weakref
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import Collector, TaskSpec, Variant
from dpi_cli.errors import UserError
from dpi_cli.tasks.gymnasium.instance import Instance
from dpi_cli.tasks.gymnasium.making import make_wrapped
from dpi_cli.tasks.gymnasium.measurement import Measurements, measure
from dpi_cli.tasks.gymnasium.origin import cost_from_origin
from dpi_cli.tasks.gymnasium.settings import GymSettings
from dpi_cli.tasks.gymnasium.simulator import SUCCESS, EpisodeRecord, GymSimulator, info_metrics
from dpi_cli.tasks.host_task import HostTask, Turns, innermost
from dpi_cli.tasks.mujoco import physics


class GymTask(HostTask):
    settings: GymSettings
    measured: Measurements
    instances: weakref.WeakSet[Instance]
    """Those that a simulator still uses. The others have closed themselves."""
    shared: Turns | None

    def __init__(self, settings: GymSettings, origin: Sequence[float] | None = None) -> None:
        """A stored policy's `origin` replaces the measured one, and an empty one says that it had none."""
        self.settings, self.instances = settings, weakref.WeakSet()
        self.measured = measured = measure(functools.partial(make_wrapped, settings), settings.horizon is not None)
        self.shared = Turns() if measured.one_at_a_time else None
        names, timing = measured.observation_names, measured.timing
        origin = measured.origin if origin is None or len(origin) not in (0, len(names)) else tuple(origin) or None
        self.spec = TaskSpec(
            observation_names=names,
            action_low=measured.action_low,
            action_high=measured.action_high,
            horizon=timing.horizon,
            control_period=settings.control_period or timing.period,
            cost=cost_from_origin(settings, names, len(measured.action_low), origin),
            choices=measured.choices,
            has_reward=settings.cost is None,
            observation_origin=origin,
            action_repeat=max(int(timing.repeats), 1) if timing.repeats.is_integer() else 1,
        )

    def simulator(self, variant: Variant) -> GymSimulator:
        instance = next(iter(self.instances), None) if self.shared else None
        return self._simulator(instance or self._open(variant), variant)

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
        try:
            instance = Instance(functools.partial(make_wrapped, self.settings, **keywords), variant)
        except UserError as error:
            if not (count := sum(other.is_open() for other in self.instances)):
                raise
            self.close()
            raise UserError(
                f"{error}\n{count} were open already: dpi opens one for each evaluation episode and each parallel "
                "environment. Lower eval.episodes, and the algorithm's lanes or episodes."
            ) from error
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
            pairs = zip(spec.observation_names, spec.observation_origin, strict=True)
            entries = ", ".join(f"{name} from {origin:.12g}" for name, origin in pairs if origin)
            lines.append(f"Observations that float32 would flatten are measured from an origin: entry {entries}.")
        if unlimited := self._unlimited_actions():
            lines.append(
                f"Action {unlimited} has a limit that is as good as infinite, so it is explored in units of 1."
            )
        return lines

    def faults(self) -> list[str]:
        remedy = "Give the action space finite limits: they set the scale of exploration and the controller's limits."
        return [f"Action {names} has no control range. {remedy}"] if (names := self._unlimited_actions()) else []

    def _unlimited_actions(self) -> str:
        return ", ".join(map(str, np.flatnonzero(np.isinf(self.spec.action_high - self.spec.action_low))))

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


def _records(collector: Any) -> list[EpisodeRecord]:
    return [innermost(simulator).record for simulator in collector.simulators]
