"""What stands between a real plant's raw measurements and a policy: angles, changes and integral action.

Like `Wiring`, it runs on NumPy and on symbolic arrays.
"""

import math
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float

from dpi_cli.numerics.arrays import AnyArray

Inputs = Float[AnyArray, "*batch input"]
State = Float[AnyArray, "*batch state"]

LARGEST_ERROR, LARGEST_TRIM = 0.05, 0.5
"""Shares of an output's span: the most of an error that is integrated, and the bound on the integral."""
UNREST_WEIGHT = 16.0
"""An error that is still changing by a quarter of its size is integrated at a quarter of the rate."""
_ZERO, _ONE = np.float32(0), np.float32(1)


def wrapped(values: Any, is_angle: Float[AnyArray, " size"]) -> Any:
    """With the angles brought to within half a turn of zero."""
    turns = values.__array_namespace__().floor(values * np.float32(0.5 / math.pi) + np.float32(0.5))
    return values - turns * (is_angle * np.float32(2 * math.pi))


class Integrator(eqx.Module):
    """Adds the integral of each held output's error to what the policy reads of it, until that error is zero.

    This is the constant output disturbance of offset-free control (Muske and Badgwell 2002). The policy already makes
    the large moves, so the error is integrated only as far as it has settled. While a control or another output is at
    its limit, the integral may only shrink (conditional integration: Åström and Hägglund 2006, 3.5).
    """

    to_held: Float[AnyArray, "input held"]
    to_target: Float[AnyArray, "input held"]
    targets: Float[AnyArray, " held"]
    """Added to the commanded ones."""
    target_bounds: Float[AnyArray, "2 held"]
    spans: Float[AnyArray, " held"]
    small_errors: Float[AnyArray, " held"]
    """Changes of about this size are noise, and do not hold the integration back."""
    rates: Float[AnyArray, "3"]
    """In a step: of the integral, and of the slow and the fast average of the error."""
    to_guarded: Float[AnyArray, "input+action guarded"]
    guards: Float[AnyArray, "2 guarded"]

    @property
    def state_size(self) -> int:
        return 4 * len(self.spans) + self.guards.shape[1]

    def integral(self, state: State) -> Float[AnyArray, "*batch held"]:
        return state[..., : len(self.spans)]

    def advance(self, inputs: Inputs, controls: Float[AnyArray, "*batch action"], state: State) -> State:
        arrays: Any = inputs.__array_namespace__()
        size, (rate, slow_rate, fast_rate) = len(self.spans), self.rates
        integral, fast, slow, unrest = (state[..., part * size : (part + 1) * size] for part in range(4))

        def clip(values: Any, low: Any, high: Any) -> Any:
            return arrays.minimum(arrays.maximum(values, low), high)

        error = inputs @ self.to_held - clip(inputs @ self.to_target + self.targets, *self.target_bounds)
        fast, slow = fast + (error - fast) * fast_rate, slow + (error - slow) * slow_rate
        unrest = arrays.maximum(arrays.abs(fast - slow), unrest * (1 - slow_rate))
        settled = fast * fast + self.small_errors**2
        step = clip(fast, -LARGEST_ERROR * self.spans, LARGEST_ERROR * self.spans) * rate
        share = settled / (settled + unrest * unrest * UNREST_WEIGHT)
        step = step * share * share

        # Guards act on averages, or noise that touches a limit would stop the integration in one direction only.
        guarded = state[..., 4 * size :]
        guarded = guarded + (arrays.concat([inputs, controls], axis=-1) @ self.to_guarded - guarded) * fast_rate
        excess = arrays.abs(guarded - clip(guarded, *self.guards)) @ np.ones((self.guards.shape[1], 1), np.float32)
        is_free = arrays.where(excess * -1.0 < 0.0, _ZERO, _ONE)
        step = arrays.where(step * integral < 0.0, step, step * is_free)
        integral = clip(integral + step, -LARGEST_TRIM * self.spans, LARGEST_TRIM * self.spans)
        return arrays.concat([integral, fast, slow, unrest, guarded], axis=-1)


class Sensing(eqx.Module):
    """The inputs are the measurements and then the commands. The state is the last measurement and the integrator's.

    The readings are each measurement that is no angle, the angles' sines and cosines, all changes, and the commands.
    """

    input_names: tuple[str, ...] = eqx.field(static=True)
    is_angle: Float[AnyArray, " measured"]
    rest_inputs: Float[AnyArray, " input"]
    """They stand in for a first reading that is not a number."""
    rest_action: Float[AnyArray, " action"]
    integrator: Integrator | None = None

    @property
    def state_size(self) -> int:
        return len(self.is_angle) + (self.integrator.state_size if self.integrator else 0)

    def start(self, inputs: Inputs) -> State:
        size, first = len(self.is_angle), np.zeros((len(self.input_names), self.state_size), np.float32)
        first[:size, :size] = np.eye(size)
        if self.integrator:
            first[:, -self.integrator.guards.shape[1] :] = self.integrator.to_guarded[: len(first)]
        return inputs @ first

    def read(self, inputs: Inputs, state: State) -> Float[AnyArray, "*batch reading"]:
        arrays: Any = inputs.__array_namespace__()
        size, is_angle = len(self.is_angle), np.asarray(self.is_angle) > 0
        measured, choose = inputs[..., :size], np.eye(size, dtype=np.float32)
        changes = measured - state[..., :size]
        if self.integrator:
            measured = measured + self.integrator.integral(state[..., size:]) @ self.integrator.to_held[:size].T
        parts = [] if is_angle.all() else [measured @ choose[:, ~is_angle]]
        if is_angle.any():
            angles, changes = measured @ choose[:, is_angle], wrapped(changes, self.is_angle)
            parts += [arrays.sin(angles), arrays.cos(angles)]
        commands = [inputs[..., size:]] if size < len(self.input_names) else []
        return arrays.concat([*parts, changes, *commands], axis=-1)

    def advance(self, inputs: Inputs, controls: Float[AnyArray, "*batch action"], state: State) -> State:
        size = len(self.is_angle)
        later = [self.integrator.advance(inputs, controls, state[..., size:])] if self.integrator else []
        return inputs.__array_namespace__().concat([inputs[..., :size], *later], axis=-1)
