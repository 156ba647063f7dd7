"""A trained policy as it runs on the plant: from raw inputs to controls, with its memory and its guards.

`Deployment.step` runs on NumPy arrays for the Python API, and on symbolic ones to write each export.
"""

import itertools
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from dpi_cli.core.sensing import Sensing
from dpi_cli.core.wiring import Wiring
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.exploration import Multisine
from dpi_cli.policies.storage import SavedPolicy

QUATERNION_PARTS = ("w", "x", "y", "z")
LARGEST_READING = 1e30
"""Anything larger is a sensor's fault, like NaN."""
_ZERO, _ONE = np.float32(0), np.float32(1)


class Deployment(NamedTuple):
    controller: Controller
    wiring: Wiring | None
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    control_period: float | None
    origin: Float[np.ndarray, " input"] | None
    """Subtracted from the inputs in float64, before `step`."""
    usual_inputs: Float[np.ndarray, " input"]
    rest_action: Float[np.ndarray, " action"]
    noise: Multisine | None = None

    @classmethod
    def of(cls, saved: SavedPolicy) -> Self:
        if not isinstance(saved.policy, Controller):
            raise UserError("This run's policy is a table over states, not a controller. It is in policy.safetensors.")
        sensed, transform = len(saved.policy.network.weights[0]), saved.policy.action_transform
        normalizer = jax.tree.map(lambda values: values[:sensed], saved.policy.normalizer)
        wiring = saved.wiring and saved.wiring.deployed(sensed)
        sensing = wiring.sensing if wiring else None
        inputs = (sensing or wiring).input_names if wiring else saved.observation_names[:sensed]
        outputs = wiring.output_names if wiring else saved.action_names or tuple(map(str, range(len(transform.low))))
        means = dict(zip(saved.observation_names, np.asarray(saved.policy.normalizer.mean).tolist(), strict=True))
        centre = transform.low if transform.squash == "argmax" else transform.centre
        centre = centre if saved.action_centre is None else saved.action_centre
        return cls(
            Controller(normalizer, saved.policy.network, transform),
            wiring,
            inputs,
            outputs,
            saved.control_period,
            None if saved.observation_origin is None else np.array(saved.observation_origin),
            np.array([means.get(name, 0) for name in inputs], np.float32),
            np.asarray(sensing.rest_action if sensing else centre, np.float32),
        )

    def exploring(self, seed: int) -> Self:
        """With noise on its actions, from which the next model can tell the plant from the controller."""
        if self.is_discrete:
            raise UserError("This policy's actions are discrete, so no noise can be added to them. Drop --explore.")
        return self._replace(noise=Multisine.random(self.controller.action_transform, seed))

    @property
    def _sensing(self) -> Sensing | None:
        return self.wiring.sensing if self.wiring else None

    @property
    def _state_parts(self) -> list[int]:
        """The sizes of the memory, of whether there has been a step, and of the sensing's and the noise's states."""
        memories = len(self.wiring.first_memory) if self.wiring else 0
        return [memories, bool(memories), *(part.state_size if part else 0 for part in (self._sensing, self.noise))]

    @property
    def state_size(self) -> int:
        """All zeros is a reset. 0 for a controller without memory."""
        return sum(self._state_parts)

    @property
    def is_discrete(self) -> bool:
        return self.controller.action_transform.squash == "argmax"

    @property
    def pd_gains(self) -> tuple[tuple[str, float, float], ...]:
        return self.wiring.pd_gains if self.wiring else ()

    def output_limits(self) -> Float[np.ndarray, "2 output"]:
        if (wiring := self.wiring) is None:
            return np.array([self.controller.action_transform.low, self.controller.action_transform.high])
        limits = np.tile(wiring.idle_outputs, (2, 1))
        limits[:, np.asarray(wiring.to_outputs).argmax(1)] = wiring.law.low, wiring.law.high
        return limits

    def step(
        self, inputs: Float[AnyArray, "*batch input"], state: Float[AnyArray, "*batch state"]
    ) -> tuple[Float[AnyArray, "*batch output"], Float[AnyArray, "*batch state"]]:
        """If any input is not a finite number, the action is the one at rest and no reading is remembered."""
        arrays: Any = inputs.__array_namespace__()
        wiring, sensing, ends = self.wiring, self._sensing, list(itertools.accumulate(self._state_parts, initial=0))
        memory, started, sensed, phases = (state[..., first:last] for first, last in itertools.pairwise(ends))
        ones = np.ones((len(self.input_names), 1), np.float32)
        faults = arrays.where(arrays.abs(inputs) < LARGEST_READING, _ZERO, _ONE) @ ones
        inputs = arrays.where(faults < 0.5, inputs, (sensing or wiring).rest_inputs if wiring else self.usual_inputs)
        readings = inputs = self._with_usual_signs(inputs)
        if sensing:
            sensed = arrays.where(started < 0.5, sensing.start(inputs), sensed)
            readings = sensing.read(inputs, sensed)
        if wiring and ends[1]:
            memory = arrays.where(started < 0.5, wiring.start(readings), memory)

        action, parts = self.controller(wiring.observe(readings, memory) if wiring else readings), []
        if self.noise:
            action, phases = self.noise(action, phases)
        outputs = action = self._guarded(action, faults)
        if wiring:
            advanced, outputs = wiring.advance(readings, memory, action)
            if ends[1]:
                records_input = np.asarray(wiring.to_memory)[: len(wiring.input_names)].any(0).astype(np.float32)
                parts += [arrays.where(faults * records_input < 0.5, advanced, memory)]
                parts += [arrays.where(faults < 0.5, _ONE, started)]
        if sensing:
            parts += [arrays.where(faults < 0.5, sensing.advance(inputs, outputs, sensed), sensed)]
        parts += [phases] if self.noise else []
        return outputs, arrays.concat(parts, axis=-1) if parts else state

    def _guarded(self, action: Any, faults: Any) -> Any:
        """Finite inputs can still overflow the network."""
        arrays = faults.__array_namespace__()
        sound = arrays.where(arrays.abs(action) < LARGEST_READING, action, self.rest_action)
        return arrays.where(faults < 0.5, sound, self.rest_action)

    def _with_usual_signs(self, inputs: Any) -> Any:
        """q and -q are one rotation, so each quaternion takes the sign that is nearer to those of training."""
        parts = [name.rpartition(".") for name in self.input_names]
        products = np.zeros((len(parts), len(parts)), np.float32)
        for first in range(len(parts) - 3):
            group = slice(first, first + 4)
            if parts[group] == [(parts[first][0], ".", part) for part in QUATERNION_PARTS]:
                # The small vector settles the sign for a policy that has seen no data.
                products[group, group] = (self.usual_inputs[group] + np.array([1e-3, 1e-4, 1e-5, 1e-6]))[:, None]
        return (
            inputs.__array_namespace__().where(inputs @ products < 0.0, -1.0 * inputs, inputs)
            if products.any()
            else inputs
        )


class Runner:
    """A deployment in NumPy, which keeps its own state."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment, self.state = deployment, np.zeros(deployment.state_size, np.float32)

    def reset(self) -> None:
        self.state = np.zeros(self.deployment.state_size, np.float32)

    def __call__(self, observation: ArrayLike) -> Float[np.ndarray, "*batch output"]:
        deployment, values = self.deployment, np.asarray(observation, np.float64)
        if values.shape[-1:] != (size := len(deployment.input_names),):
            raise UserError(f"The policy takes {size} numbers in an observation, not an array of shape {values.shape}.")
        state = np.broadcast_to(self.state if self.state.size else 0, (*values.shape[:-1], deployment.state_size))
        with np.errstate(all="ignore"):
            inputs = (values if deployment.origin is None else values - deployment.origin).astype(np.float32)
            outputs, state = deployment.step(inputs, state)
        self.state, outputs = np.asarray(state, np.float32), np.asarray(outputs, np.float32)
        return outputs[..., 0].astype(int)[()] if deployment.is_discrete else outputs
