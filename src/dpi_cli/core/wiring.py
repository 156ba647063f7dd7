"""How a policy is connected to a plant: what it remembers, what it reads, and how its action becomes a control.

The simulator, imagination and the exported controller all run this one piece of code, on NumPy, JAX or symbolic arrays.
"""

import dataclasses
from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from dpi_cli.core.sensing import Sensing
from dpi_cli.numerics.arrays import AnyArray

Inputs = Float[AnyArray, "*batch input"]
Memory = Float[AnyArray, "*batch memory"]
Action = Float[AnyArray, "*batch action"]


class ControlLaw(eqx.Module):
    """control = offset + scale x action + integration x previous, within `step_limit` of the previous and the range."""

    offset: Float[AnyArray, " action"]
    scale: Float[AnyArray, " action"]
    integration: Float[AnyArray, " action"]
    """1 where the action is a change of the control, and otherwise 0."""
    step_limit: Float[AnyArray, " action"]
    low: Float[AnyArray, " action"]
    high: Float[AnyArray, " action"]

    def __call__(self, action: Action, previous: Action) -> Action:
        arrays: Any = action.__array_namespace__()
        wanted = action * self.scale + self.offset + previous * self.integration
        limited = arrays.minimum(arrays.maximum(wanted, previous - self.step_limit), previous + self.step_limit)
        return arrays.minimum(arrays.maximum(limited, self.low), self.high)


class Wiring(eqx.Module):
    """The inputs are measurements and commands. The memory holds the last control and action, a clock and history.

    Apart from the control law, each of these is a linear function of the others, so they are held as matrices.
    """

    input_names: tuple[str, ...] = eqx.field(static=True)
    output_names: tuple[str, ...] = eqx.field(static=True)
    law: ControlLaw
    to_observation: Float[AnyArray, "input+memory state"]
    to_memory: Float[AnyArray, "input+memory+action+action memory"]
    """From the inputs, the memory, the action and the control."""
    to_first_memory: Float[AnyArray, "input memory"]
    first_memory: Float[AnyArray, " memory"]
    to_previous: Float[AnyArray, "memory action"]
    clock: Float[AnyArray, "memory memory"]
    """Ones that join the clock's sine and cosine."""
    to_outputs: Float[AnyArray, "action output"]
    idle_outputs: Float[AnyArray, " output"]
    """The controls that the policy does not drive, and zero for those that it does."""
    rest_inputs: Float[AnyArray, " input"]
    """Of the plant at rest. They stand in for a first reading that is not a number."""
    pd_gains: tuple[tuple[str, float, float], ...] = eqx.field(static=True, default=())
    """(output, kp, kd) for each output that is the target of a PD law, which the plant's own code must run."""
    sensing: Sensing | None = None
    """Makes the inputs from a real plant's raw measurements, if they are not those themselves."""

    def start(self, inputs: Inputs) -> Memory:
        return inputs @ self.to_first_memory + self.first_memory

    def observe(self, inputs: Inputs, memory: Memory) -> Float[AnyArray, "*batch state"]:
        arrays: Any = inputs.__array_namespace__()
        return arrays.concat([inputs, memory], axis=-1) @ self.to_observation

    def advance(
        self, inputs: Inputs, memory: Memory, action: Action
    ) -> tuple[Memory, Float[AnyArray, "*batch output"]]:
        """The next step's memory, and every control of the plant."""
        arrays: Any = inputs.__array_namespace__()
        control = self.law(action, memory @ self.to_previous)
        memory = arrays.concat([inputs, memory, action, control], axis=-1) @ self.to_memory
        # One Newton step back to the unit circle, or rounding would change the clock's amplitude over hours.
        memory = memory * (((memory * memory) @ self.clock) * -0.5 + (1 + 0.25 * self.clock.sum(0)))
        return memory, control @ self.to_outputs + self.idle_outputs

    def deployed(self, sensed: int) -> Self:
        """For a policy that reads the first `sensed` entries: without the inputs and the memory that it never needs."""
        inputs, memories = self.to_first_memory.shape
        to_observation = np.asarray(self.to_observation)[:, :sensed]
        feeds = np.asarray(self.to_memory)[: inputs + memories] != 0
        feeds[:inputs] |= np.asarray(self.to_first_memory) != 0
        needed = to_observation.any(1) | np.pad(np.asarray(self.to_previous).any(1), (inputs, 0))
        while (more := feeds[:, needed[inputs:]].any(1) & ~needed).any():
            needed |= more
        read, kept = needed[:inputs], needed[inputs:]
        sources = np.pad(needed, (0, 2 * len(self.law.scale)), constant_values=True)
        return dataclasses.replace(
            self,
            input_names=tuple(name for name, used in zip(self.input_names, read, strict=True) if used),
            to_observation=to_observation[needed],
            to_memory=self.to_memory[sources][:, kept],
            to_first_memory=self.to_first_memory[read][:, kept],
            first_memory=self.first_memory[kept],
            to_previous=self.to_previous[kept],
            clock=self.clock[kept][:, kept],
            rest_inputs=self.rest_inputs[read],
        )
