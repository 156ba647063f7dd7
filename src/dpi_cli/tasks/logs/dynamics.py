"""A step of the model that was fitted to logs. It predicts only the next change of each measurement."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.core.structure import Dynamics
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.numerics.regression import Regression

State = Float[AnyArray, "*batch state"]
Action = Float[AnyArray, "*batch action"]
Measured = Float[AnyArray, "*batch measured"]

RELABELLED_SHARE = 0.5
"""Of imagined starts, those with a fresh command. It lies at a random scale from the present value, small or large."""
SMALLEST_SCALE = 0.03


class LoggedDynamics(Dynamics):
    """The state is the readings, the history, the commands and their errors, and then what the policy does not sense.

    That is each control's last change, the model's doubt about the last step, and each control's error in gain and
    offset. Those errors are constant within an episode, and make the policy allow for a model that is wrong.
    """

    model: Regression
    plain: int = eqx.field(static=True)
    """How many measurements are no angles."""
    to_variables: Float[AnyArray, "state reading+memory"]
    to_levels: Float[AnyArray, "measured measured"]
    """Puts the changes of angles after the others."""
    driven: Float[AnyArray, "action input"]
    level_bounds: Float[AnyArray, "2 plain"]
    largest_changes: Float[AnyArray, " measured"]
    """Far outside the data the model could diverge, so it is held within these."""
    usual_changes: Float[AnyArray, " measured"]
    command_ranges: Float[AnyArray, "2 command"]
    to_commanded: Float[AnyArray, "state command"]
    """The quantity that follows each command."""

    def sample(self, observation: State, action: Action, noise: Measured) -> State:
        return self.respond(observation, self._control(observation, action), noise)

    def respond(self, observation: State, control: Action, noise: Measured | float = 0.0) -> State:
        """A step under a control in the plant's units."""
        arrays: Any = observation.__array_namespace__()
        size, inputs = self.driven.shape
        inputs = arrays.concat([observation[..., : inputs - size], control], axis=-1)
        gains, offsets = observation[..., -2 * size : -size] @ self.driven, observation[..., -size:] @ self.driven
        mean, doubt = self.model(inputs + (inputs - self.model.centre) * gains + offsets)
        changes = mean + arrays.sqrt(self.model.noise**2 + doubt + 1e-30) * noise
        doubt = arrays.sqrt((doubt / self.usual_changes**2).mean(-1, keepdims=True) + 1e-12)
        return self._moved(observation, control, changes.clip(-self.largest_changes, self.largest_changes), doubt)

    def complete(
        self,
        observation: Float[Array, " state"],
        action: Float[Array, " action"],
        predicted: Float[Array, " predicted"],
    ) -> Float[Array, " state"]:
        return jnp.asarray(self._moved(observation, self._control(observation, action), predicted, jnp.zeros(1)))

    def relabel(self, observation: Float[Array, " state"], key: PRNGKeyArray) -> Float[Array, " state"]:
        (low, high), draws = self.command_ranges, jax.random.uniform(key, (self.command_ranges.shape[1] + 2,))
        drawn, present = low + (high - low) * draws[2:], observation @ self.to_commanded
        present = jnp.where(self.to_commanded.any(0), present, drawn)
        commands = jnp.clip(present + (drawn - present) * SMALLEST_SCALE ** draws[1], low, high)
        return jnp.where(draws[0] < RELABELLED_SHARE, self.with_commands(observation, commands), observation)

    def with_commands(self, observation: State, commands: Float[AnyArray, "*batch command"]) -> State:
        assert self.wiring is not None
        arrays: Any = observation.__array_namespace__()
        readings, memory = self._variables(observation)
        sensed = self.wiring.observe(arrays.concat([readings[..., : self._commands], commands], axis=-1), memory)
        return arrays.concat([sensed, observation[..., self.sensed :]], axis=-1)

    @property
    def _commands(self) -> int:
        """Where they begin among the readings."""
        return 3 * len(self.predicted) - self.plain

    def _variables(self, observation: State) -> tuple[Any, Any]:
        variables, readings = observation @ self.to_variables, self._commands + self.command_ranges.shape[1]
        return variables[..., :readings], variables[..., readings:]

    def _control(self, observation: State, action: Action) -> Action:
        assert self.wiring is not None
        return self.wiring.law(action, self._variables(observation)[1] @ self.wiring.to_previous)

    def _moved(self, observation: State, control: Action, changes: Measured, doubt: Any) -> State:
        assert self.wiring is not None
        arrays: Any = observation.__array_namespace__()
        (readings, memory), plain, size = self._variables(observation), self.plain, len(self.predicted)
        steps, sines, cosines = (
            changes @ self.to_levels,
            readings[..., plain:size],
            readings[..., size : 2 * size - plain],
        )
        sine, cosine = arrays.sin(steps[..., plain:]), arrays.cos(steps[..., plain:])
        levels = (readings[..., :plain] + steps[..., :plain]).clip(*self.level_bounds)
        turned = sines * cosine + cosines * sine, cosines * cosine - sines * sine
        reached = arrays.concat([levels, *turned, changes, readings[..., self._commands :]], axis=-1)
        remembered = arrays.concat([readings, memory, control, control], axis=-1) @ self.wiring.to_memory
        hidden = control - memory @ self.wiring.to_previous, doubt, observation[..., -2 * control.shape[-1] :]
        return arrays.concat([self.wiring.observe(reached, remembered), *hidden], axis=-1)
