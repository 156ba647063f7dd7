"""One Gymnasium environment: opening and closing it, varying its physics, and turning its faults into messages."""

import math
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from jaxtyping import Float, UInt8

from dpi_cli.core.task import Variant
from dpi_cli.errors import UserError
from dpi_cli.settings import user_code
from dpi_cli.tasks.gymnasium import spaces
from dpi_cli.tasks.gymnasium.making import close_quietly
from dpi_cli.tasks.host_task import Failure
from dpi_cli.tasks.mujoco import physics


class Step(NamedTuple):
    observation: Float[np.ndarray, " state"]
    cost: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


class Instance:
    """The environment is closed by `close`, or else when this is dropped or Python exits. A reset opens it again.

    `model` and `data` are None unless it runs on MuJoCo, and a reset may replace them.
    """

    def __init__(self, make: Callable[[], gymnasium.Env], variant: Variant | None = None) -> None:
        self._make, self._variant = make, variant or {}
        self._open()

    def _open(self) -> None:
        self.environment = self._make()
        self._closer = weakref.finalize(self, close_quietly, self.environment)
        self._last, self._nominal = (np.zeros(0), 0.0), None
        try:
            self._flatten = spaces.observation_reader(self.environment.observation_space)
            self.action_limits = spaces.action_limits(self.environment.action_space)
            self._native = spaces.action_writer(self.environment.action_space)
        except BaseException:
            self.close()
            raise
        self._is_stock = is_stock_mujoco(self.environment)
        self._adopt_physics()

    def close(self) -> None:
        self._closer()

    def is_open(self) -> bool:
        return self._closer.alive

    def reset(self, seed: int, variant: Variant | None = None) -> Float[np.ndarray, " state"]:
        """Gymnasium's own resets leave the model alone. Others get the nominal one, and may redraw or replace it."""
        self._variant = self._variant if variant is None else variant
        if not self._is_stock and not all(np.isfinite(values).all() for values in self._last):
            self.close()  # a reset may not clear all the state that the NaN has reached
        if not self.is_open():
            self._open()
        if self._is_stock:
            return self._reset(seed)
        if self._nominal:
            self._nominal.restore(self.model)
            physics.apply_variant(self.model, {"mass": 1.0})  # for the constants that follow from the masses
        with user_code.own_precision():
            observation = self._reset(seed)
        self._adopt_physics()
        return observation

    def _reset(self, seed: int) -> Float[np.ndarray, " state"]:
        try:
            result = self.environment.reset(seed=seed)
            if not (isinstance(result, tuple) and len(result) == 2):
                raise UserError("The environment's reset must return (observation, info), as Gymnasium's do.")
            return self._flatten(result[0])
        except (Exception, SystemExit) as error:
            raise _fault("reset", error) from error

    def _adopt_physics(self) -> None:
        core: Any = self.environment.unwrapped
        self.model, self.data = (core.model, core.data) if physics.is_mujoco(core) else (None, None)
        self._blew_up, self._nominal = physics.BlowUpDetector(self.data) if self.data else lambda: None, None
        if self.model and self._variant:
            self._nominal = physics.Nominal(self.model)
            physics.apply_variant(self.model, self._variant)

    def step(self, action: Float[np.ndarray, " action"]) -> Step:
        try:
            if user_code.chose_x64() and not self._is_stock:
                with user_code.own_precision():
                    result = self.environment.step(self._native(action))
            else:
                result = self.environment.step(self._native(action))
            observation, reward, terminated, truncated, info = result
            cost = Failure(reason) if (reason := self._blew_up()) else -_number(reward)
            observation = self._flatten(observation)
            self._last = observation, cost
            return Step(observation, cost, bool(terminated), bool(truncated), info)
        except (Exception, SystemExit) as error:
            raise _fault("step", error) from error

    def picture(self) -> UInt8[np.ndarray, "height width 3"]:
        try:
            with user_code.own_precision():
                return np.asarray(self.environment.render(), np.uint8)[:, :, :3]
        except gymnasium.error.DependencyNotInstalled as error:
            raise UserError(f"This environment cannot draw itself: {error}.") from None
        except (Exception, SystemExit) as error:
            raise _fault("render", error) from error


def is_stock_mujoco(environment: gymnasium.Env) -> bool:
    """Only then is it known that its copies share nothing, and that a step opens no window."""
    spec = environment.spec
    plain = spec is not None and not spec.additional_wrappers and environment.render_mode is None
    return plain and str(spec and spec.entry_point).startswith("gymnasium.envs.mujoco.")


def is_sound(step: Step) -> bool:
    return math.isfinite(step.cost) and bool(np.isfinite(step.observation).all())


def _number(reward: Any) -> float:
    if isinstance(reward, float):
        return float(reward)
    try:
        return float(np.asarray(reward).item())
    except TypeError, ValueError:
        raise UserError(f"The environment's reward is {reward!r:.60}. Return one number.") from None


def _fault(method: str, error: BaseException) -> UserError:
    if isinstance(error, UserError):
        return UserError(str(error))
    if isinstance(error, SystemExit):
        return UserError(f"The environment's {method} called sys.exit: {user_code.describe_fault(error)}")
    if method == "step" and not user_code.users_frame(error) and "unpack" in str(error):
        return UserError("The environment's step must return (observation, reward, terminated, truncated, info).")
    return UserError(f"The environment's {method} raised {user_code.describe_fault(error)}")
