"""The DeepMind Control Suite's tasks, with each action held for several of their steps."""

import contextlib
import importlib
import math
import os
from types import ModuleType
from typing import Any

import numpy as np
from jaxtyping import Float

from dpi_cli.core.task import TaskSpec, Variant
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.tasks.dmc.settings import EPISODE_STEPS, DmcSettings, usual_name
from dpi_cli.tasks.host_task import Failure, HostTask
from dpi_cli.tasks.mujoco import physics


class DmcSimulator:
    """It takes the steps of the suite's own `Environment`, and computes only the last observation of each repeat."""

    def __init__(self, settings: DmcSettings, variant: Variant) -> None:
        self.environment, self._repeat, self._time = _load(settings.task), settings.action_repeat, 0
        self._task, self._physics = self.environment.task, self.environment.physics
        self.model, self.data = self._physics.model.ptr, self._physics.data.ptr
        self._substeps = round(self.environment.control_timestep() / self._physics.timestep())
        physics.apply_variant(self.model, variant)
        self._blew_up = physics.BlowUpDetector(self.data)
        self._physics_error = importlib.import_module("dm_control.rl.control").PhysicsError

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        self._task.random.seed(seed)  # the suite's reset takes no seed
        self._time = 0
        with self._physics.suppress_physics_errors():
            self.environment.reset()
        self._blew_up()  # some tasks try starts until one has no contacts
        return self._observe()

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        task, state, cost, terminated = self._task, self._physics, 0.0, False
        for _ in range(min(self._repeat, EPISODE_STEPS - self._time % EPISODE_STEPS)):
            task.before_step(action, state)
            with contextlib.suppress(self._physics_error):  # the detector gives the cause
                state.step(self._substeps)
            if reason := self._blew_up():
                return self._observe(), Failure(reason), False, False
            task.after_step(state)
            cost, self._time = cost - float(task.get_reward(state)), self._time + 1
            if terminated := task.get_termination(state) is not None:
                break
        return self._observe(), cost, terminated, False

    def _observe(self) -> Float[np.ndarray, " state"]:
        return np.concatenate(list(self._task.get_observation(self._physics).values()), axis=None)


class DmcTask(HostTask):
    settings: DmcSettings

    def __init__(self, settings: DmcSettings) -> None:
        self.settings, simulator = settings, DmcSimulator(settings, {})
        environment, repeat = simulator.environment, settings.action_repeat
        parts, actions = environment.observation_spec(), environment.action_spec()
        names = [f"{name}.{index}" for name, part in parts.items() for index in range(math.prod(part.shape))]
        is_limited = simulator.model.actuator_ctrllimited.astype(bool)
        self.spec = TaskSpec(
            observation_names=tuple(names),
            action_low=np.where(is_limited, actions.minimum, -np.inf).astype(np.float32),
            action_high=np.where(is_limited, actions.maximum, np.inf).astype(np.float32),
            horizon=math.ceil(EPISODE_STEPS / repeat),
            control_period=round(environment.control_timestep() * repeat, 12),
            has_reward=True,
            action_names=tuple(simulator.model.actuator(index).name or str(index) for index in range(len(is_limited))),
            action_repeat=repeat,
        )

    def simulator(self, variant: Variant) -> DmcSimulator:
        return DmcSimulator(self.settings, variant)

    def parameter_names(self) -> tuple[str, ...]:
        return physics.PARAMETER_NAMES

    def findings(self) -> list[str]:
        repeat, horizon = self.spec.action_repeat, self.spec.horizon
        line = (
            f"Each step holds its action for {repeat} simulator steps, "
            f"so an episode has {horizon:,} steps and {EPISODE_STEPS:,} simulator steps."
        )
        return [line] if repeat > 1 else []


def _load(name: str) -> Any:
    suite = _suite()
    tasks = {usual_name("-".join(pair)): pair for pair in suite.ALL_TASKS}
    if usual_name(name) not in tasks:
        raise unknown_name("env.task", name, tasks)
    environment = suite.load(*tasks[usual_name(name)], task_kwargs={"random": 0})  # `lqr` draws its model from this
    # Asking for `contexts` starts OpenGL, and the quadruped's reset asks in order to redraw its terrain.
    kind = type(environment.physics)
    environment.physics.__class__ = type(kind.__name__, (kind,), {"contexts": None})
    return environment


def _suite() -> ModuleType:
    """dm_control chooses a renderer as it is imported, and looks for a display. dpi films with MuJoCo itself."""
    chosen, os.environ["MUJOCO_GL"] = os.environ.get("MUJOCO_GL"), "off"
    try:
        return importlib.import_module("dm_control.suite")
    except ModuleNotFoundError:
        raise UserError("env=dmc needs the dmc extra: echo labmaze | uv pip install --excludes - dm_control") from None
    finally:
        physics.silence_warnings()  # dm_control installs a handler of its own
        del os.environ["MUJOCO_GL"]
        if chosen is not None:
            os.environ["MUJOCO_GL"] = chosen
