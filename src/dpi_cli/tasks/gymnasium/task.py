"""Any Gymnasium environment, untouched."""

import math
import os
import warnings
import weakref
from typing import Any

import gymnasium
import mujoco
import numpy as np
from jaxtyping import Float, UInt8

from dpi_cli.core.task import TaskSpec, Variant
from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.tasks.gymnasium import spaces as gym_spaces
from dpi_cli.tasks.gymnasium.settings import GymSettings, WrapperSettings
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.known_cost import known_cost
from dpi_cli.tasks.mujoco import physics as mujoco_physics

FALLBACK_HORIZON = 1000


def make_environment(name: str, /, **keywords: Any) -> gymnasium.Env:
    module, _, registered = name.rpartition(":")
    if module:
        user_code.import_module(module, "env.id")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*settotalmass")
            return gymnasium.make(registered, **{"disable_env_checker": True, **keywords})
    except Exception as error:
        # Gymnasium raises a TypeError of the constructor again, with the user's line only in the first one.
        first = error.__context__ if isinstance(error, TypeError) and error.__context__ else error
        if user_code.users_frame(first):
            raise UserError(f"Cannot make '{name}': {user_code.describe_fault(first)}") from error
        cause = str(first).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot make '{name}': {cause}{'' if cause.endswith('?') else '.'} Check env.id and env.kwargs."
        ) from error


def _wrap(environment: gymnasium.Env, settings: str | WrapperSettings) -> gymnasium.Env:
    name, keywords = (settings, {}) if isinstance(settings, str) else (settings.name, settings.kwargs)
    wrapper = user_code.load(name if ":" in name else f"gymnasium.wrappers:{name}", "env.wrappers")
    try:
        wrapped = wrapper(environment, **keywords)
    except Exception as error:
        raise UserError(f"Cannot apply the wrapper {name}: {user_code.describe_fault(error)}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise UserError(f"The wrapper {name} gave {type(wrapped).__name__}. It must give a Gymnasium environment.")
    if isinstance(wrapped, gymnasium.wrappers.NormalizeObservation | gymnasium.wrappers.NormalizeReward):
        raise UserError(f"{name} keeps statistics that would not be saved with the policy. Drop it: dpi normalises.")
    return wrapped


def _make(settings: GymSettings, **keywords: Any) -> gymnasium.Env:
    limit = {"max_episode_steps": settings.horizon} if settings.horizon else {}
    environment = make_environment(settings.id, **settings.kwargs | limit | keywords)
    for wrapper in settings.wrappers:
        environment = _wrap(environment, wrapper)
    return environment


class GymSimulator:
    """`model` and `data` are None unless the environment runs on MuJoCo."""

    def __init__(self, environment: gymnasium.Env, variant: Variant, terminates: bool = True) -> None:
        self.environment, self._terminates = environment, terminates
        self._flatten = gym_spaces.observation_reader(environment.observation_space)
        self._native = gym_spaces.action_writer(environment.action_space)
        self.own_return, self._has_terminated = 0.0, False
        core: Any = environment.unwrapped
        is_mujoco = isinstance(getattr(core, "model", None), mujoco.MjModel) and hasattr(core, "data")
        self.model, self.data = (core.model, core.data) if is_mujoco else (None, None)
        if is_mujoco:
            mujoco_physics.apply_variant(self.model, variant)
        self._blew_up = mujoco_physics.BlowUpDetector(self.data) if is_mujoco else lambda: False

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        self.own_return, self._has_terminated = 0.0, False
        try:
            result = self.environment.reset(seed=seed)
            if not (isinstance(result, tuple) and len(result) == 2):
                raise UserError("The environment's reset must return (observation, info), as Gymnasium's do.")
            return self._flatten(result[0])
        except Exception as error:
            raise _fault("reset", error) from error

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        try:
            observation, reward, terminated, truncated, _ = self.environment.step(self._native(action))
            cost = math.nan if self._blew_up() else -float(reward.item() if isinstance(reward, np.ndarray) else reward)
            if not self._has_terminated:
                self.own_return, self._has_terminated = self.own_return - cost, terminated
            return self._flatten(observation), cost, self._terminates and bool(terminated), bool(truncated)
        except Exception as error:
            raise _fault("step", error) from error

    def picture(self) -> UInt8[np.ndarray, "height width 3"]:
        try:
            return np.asarray(self.environment.render(), np.uint8)[:, :, :3]
        except gymnasium.error.DependencyNotInstalled as error:
            raise UserError(f"This environment cannot draw itself: {error}.") from None
        except Exception as error:
            raise _fault("render", error) from error


def _fault(method: str, error: Exception) -> UserError:
    if isinstance(error, UserError):
        return UserError(str(error))
    if method == "step" and not user_code.users_frame(error) and "unpack" in str(error):
        return UserError("The environment's step must return (observation, reward, terminated, truncated, info).")
    return UserError(f"The environment's {method} raised {user_code.describe_fault(error)}")


def _is_stock_mujoco(environment: gymnasium.Env) -> bool:
    """Only then is it known that its copies share nothing, and that a step opens no window."""
    spec = environment.spec
    plain = spec is not None and not spec.additional_wrappers and environment.render_mode is None
    return plain and str(spec and spec.entry_point).startswith("gymnasium.envs.mujoco.")


class GymTask(HostTask):
    settings: GymSettings
    is_mujoco: bool
    is_stock_mujoco: bool
    closers: list[weakref.finalize]

    def __init__(self, settings: GymSettings) -> None:
        self.settings, self.closers = settings, []
        with _make(settings) as environment:
            low, high, choices = gym_spaces.action_limits(environment.action_space)
            names = gym_spaces.observation_names(environment.observation_space)
            period = getattr(environment.unwrapped, "dt", None)
            self.is_mujoco = GymSimulator(environment, {}).model is not None
            self.is_stock_mujoco = _is_stock_mujoco(environment)
            self.spec = TaskSpec(
                observation_names=names,
                action_low=low,
                action_high=high,
                horizon=(environment.spec and environment.spec.max_episode_steps) or FALLBACK_HORIZON,
                control_period=settings.control_period or (float(period) if isinstance(period, int | float) else None),
                cost=known_cost(settings, names, len(low)),
                choices=choices,
                has_reward=settings.cost is None,
            )

    def simulator(self, variant: Variant) -> GymSimulator:
        simulator = GymSimulator(_make(self.settings), variant, self.settings.terminates())
        self.closers.append(weakref.finalize(simulator, simulator.environment.close))
        return simulator

    def close(self) -> None:
        while self.closers:
            self.closers.pop()()

    def self_drawing_simulator(self) -> GymSimulator:
        with _make(self.settings) as environment:
            if "rgb_array" not in environment.metadata.get("render_modes", ()):
                raise UserError(f"{self.settings.id} cannot draw itself. Give it the render mode 'rgb_array'.")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        return GymSimulator(_make(self.settings, render_mode="rgb_array"), {})

    def simulator_readouts(self, collector: Any) -> dict[str, float]:
        """Under a known cost, the environment's own return is still the figure that people compare."""
        returns = [simulator.own_return for simulator in collector.simulators if math.isfinite(simulator.own_return)]
        return {"own_return": float(np.mean(returns))} if returns and self.spec.cost is not None else {}

    def is_thread_safe(self) -> bool:
        return self.is_stock_mujoco

    def parameter_names(self) -> tuple[str, ...]:
        return mujoco_physics.PARAMETER_NAMES if self.is_mujoco else ()
