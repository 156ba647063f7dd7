"""The cost of a plant that is known from logs, and the penalties that keep a policy within limits and data."""

from collections.abc import Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dpi_cli.core.cost import Cost
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.numerics.regression import Regression, fit_regression
from dpi_cli.settings.known_cost import CostedSettings
from dpi_cli.tasks.known_cost import FunctionCost, known_cost
from dpi_cli.tasks.language.observation import coefficients
from dpi_cli.tasks.logs.layout import Layout, Steps
from dpi_cli.tasks.logs.settings import PlantSettings

DOUBT = "doubt"
WALL_WIDTH, WALL_SLOPE = 0.02, 30.0
"""A bound's penalty bends within this share of an output's span, and then rises by this many usual costs a span."""
DOUBT_SCALE, DOUBT_WEIGHT = 1.0, 0.5
"""Doubt costs at most this share of the usual cost. It is bounded so that a goal beyond the data is still sought."""


class StatedCost(Cost):
    """The user's cost, which reads the measurements and commands, and the controls in the plant's units."""

    cost: Cost
    to_view: Float[AnyArray, "state view"]
    to_control: Float[AnyArray, "state action"]
    to_waves: Float[AnyArray, "2 state angle"]
    from_angles: Float[AnyArray, "angle view"]
    to_centres: Float[AnyArray, "state angle"]
    centres: Float[AnyArray, " angle"]
    """Each angle is given within half a turn of its target."""

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        (sines, cosines), centres = reached @ self.to_waves, reached @ self.to_centres + self.centres
        sine, cosine = jnp.sin(centres), jnp.cos(centres)
        angles = centres + jnp.arctan2(sines * cosine - cosines * sine, cosines * cosine + sines * sine)
        return self.cost(reached @ self.to_view + angles @ self.from_angles, reached @ self.to_control)

    expand = FunctionCost.expand  # pyright: ignore[reportAssignmentType]


class LearnedCost(Cost):
    """The negated reward, as a regression on the state that a step reached."""

    reward: Regression
    bounds: Float[AnyArray, "2"]
    known: int = eqx.field(static=True)

    def __call__(self, reached: Float[Array, " state"], action: Float[Array, " action"]) -> Float[Array, ""]:
        return -jnp.clip(self.reward(jnp.asarray(reached)[: self.known])[0][0], *self.bounds)

    expand = FunctionCost.expand  # pyright: ignore[reportAssignmentType]


def stated_cost(plant: PlantSettings, names: Sequence[str], commands: Sequence[str]) -> StatedCost | None:
    angles, terms = [name for name in plant.observations if name in plant.angles], plant.cost_terms()
    view = {name: {} if name in angles else {name: 1.0} for name in (*plant.observations, *commands)}
    controls = {f"last_action.{name}": {f"last_control.{name}": 1.0} for name in plant.actions}
    if not isinstance(plant.cost, str):
        view |= controls | {f"action_change.{name}": {f"action_change.{name}": 1.0} for name in plant.actions}
    if (cost := known_cost(plant, list(view), len(plant.actions), aliases=action_aliases(plant))) is None:
        return None
    targets = {name: terms[name].target if name in terms else None for name in angles}
    waves = [{name: {f"{kind} {name}": 1.0} for name in angles} for kind in ("sin", "cos")]
    return StatedCost(
        cost,
        coefficients(view, names),
        coefficients(controls, names),
        np.stack([coefficients(rows, names) for rows in waves]),
        coefficients({name: {name: 1.0} for name in angles}, list(view)).T,
        coefficients({name: {to: 1.0} if to in commands else {} for name, to in targets.items()}, names),  # pyright: ignore
        np.array([target if isinstance(target, float) else 0 for target in targets.values()], np.float32),
    )


def costs_of(cost: Cost, reached: Float[np.ndarray, "row state"]) -> Float[np.ndarray, " row"]:
    """The costs of this module read the control from the state, and not from the policy's action."""
    return np.asarray(_batched(cost, jnp.asarray(reached, jnp.float32)), float)


@eqx.filter_jit
def _batched(cost: Cost, reached: Float[Array, "row state"]) -> Float[Array, " row"]:
    return jax.vmap(cost, (0, None))(reached, jnp.zeros(0))


def action_aliases(plant: PlantSettings) -> dict[str, str]:
    """A cost term may name one action by its column."""
    return {name: f"last_action.{name}" for name in plant.actions}


def learned_cost(layout: Layout, steps: Steps, rewards: Float[np.ndarray, " step"]) -> LearnedCost:
    read = np.isin(list(layout.rows), [*layout.readings, *(f"last_control.{name}" for name in layout.actions)])
    model, _ = fit_regression(steps.reached, rewards[:, None], read)
    bounds = rewards.min() - 10 * np.ptp(rewards), rewards.max() + 10 * np.ptp(rewards)
    return LearnedCost(model, np.array(bounds, np.float32), len(read))


def penalties(
    names: Sequence[str],
    actions: int,
    bounds: Mapping[str, tuple[float, float, float]],
    usual_doubt: float,
    usual_cost: float,
) -> Cost:
    """`bounds` has (low, high, span) for each output. Both penalties are zero wherever the log has been."""
    terms = {
        name: {
            "within": (low, high),
            "shape": "smooth_abs",
            "scale": WALL_WIDTH * span,
            "weight": WALL_SLOPE * usual_cost / span,
        }
        for name, (low, high, span) in bounds.items()
    }
    terms[DOUBT] = {"within": (0, usual_doubt), "shape": "tanh", "scale": DOUBT_SCALE}
    terms[DOUBT]["weight"] = DOUBT_WEIGHT * usual_cost
    cost = known_cost(CostedSettings(name="", schema="", cost=terms), names, actions)
    assert cost is not None
    return cost
