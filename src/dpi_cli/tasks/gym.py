"""Any Gymnasium environment, untouched."""

import math
import warnings
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from jaxtyping import Float

from dpi_cli.core.task import TaskSpec, Variant
from dpi_cli.errors import UserError
from dpi_cli.settings.gym import GymSettings
from dpi_cli.tasks import mujoco_physics
from dpi_cli.tasks.host_task import HostTask

FALLBACK_HORIZON = 1000


def make_environment(name: str, **keywords: Any) -> gymnasium.Env:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*settotalmass")
            return gymnasium.make(name, **{"disable_env_checker": True, **keywords})
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        cause = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
        raise UserError(f"Cannot make '{name}': {cause}. Check env.id and env.kwargs.") from None


def _mujoco_core(environment: gymnasium.Env) -> Any:
    core: Any = environment.unwrapped
    return core if isinstance(getattr(core, "model", None), mujoco.MjModel) else None


class GymSimulator:
    def __init__(self, environment: gymnasium.Env, variant: Variant) -> None:
        self.environment, self._actions = environment, environment.action_space
        core = _mujoco_core(environment)
        if core:
            mujoco_physics.apply_variant(core.model, variant)
        self._blew_up = mujoco_physics.BlowUpDetector(core.data) if core else lambda: False

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        return self.environment.reset(seed=seed)[0]

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        space = self._actions
        native = int(action[0]) if isinstance(space, spaces.Discrete) else action.reshape(space.shape)
        observation, reward, terminated, truncated, _ = self.environment.step(native)
        return observation, math.nan if self._blew_up() else -float(reward), terminated, truncated


class GymTask(HostTask):
    settings: GymSettings
    is_mujoco: bool

    def __init__(self, settings: GymSettings) -> None:
        self.settings = settings
        with self._make() as environment:
            low, high, choices = _action_limits(environment.action_space)
            size = spaces.flatdim(environment.observation_space)
            period = getattr(environment.unwrapped, "dt", None)
            self.is_mujoco = _mujoco_core(environment) is not None
            self.spec = TaskSpec(
                observation_names=tuple(map(str, range(size))),
                action_low=low,
                action_high=high,
                horizon=(environment.spec and environment.spec.max_episode_steps) or FALLBACK_HORIZON,
                control_period=float(period) if isinstance(period, int | float) else None,
                choices=choices,
                has_reward=True,
            )

    def simulator(self, variant: Variant) -> GymSimulator:
        return GymSimulator(self._make(), variant)

    def parameter_names(self) -> tuple[str, ...]:
        return mujoco_physics.PARAMETER_NAMES if self.is_mujoco else ()

    def _make(self) -> gymnasium.Env:
        limit = {"max_episode_steps": self.settings.horizon} if self.settings.horizon else {}
        environment = make_environment(self.settings.id, **self.settings.kwargs | limit)
        space = environment.observation_space
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            return environment
        if not space.is_np_flattenable:
            raise UserError(f"The observation space {space} has no fixed size. Wrap the environment to give a Box.")
        return gymnasium.wrappers.FlattenObservation(environment)


def _action_limits(space: spaces.Space) -> tuple[np.ndarray, np.ndarray, int | None]:
    if isinstance(space, spaces.Discrete):
        return np.array([space.start], np.float32), np.array([space.start + space.n - 1], np.float32), int(space.n)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return space.low.astype(np.float32).ravel(), space.high.astype(np.float32).ravel(), None
    raise UserError(f"The action space {space} is not supported. Wrap the environment to take a Box or a Discrete.")
