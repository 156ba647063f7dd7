"""From a log to a model of the plant, with the wiring of the controller that will drive it."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from dpi_cli.core.sensing import Integrator, Sensing
from dpi_cli.core.wiring import ControlLaw
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.tasks.language.actions import Drive, by_control
from dpi_cli.tasks.language.commands import Command, build_commands
from dpi_cli.tasks.language.observation import PlantFacts, build_wiring, coefficients
from dpi_cli.tasks.logs.cost import DOUBT, WALL_WIDTH, costs_of, stated_cost
from dpi_cli.tasks.logs.dynamics import LoggedDynamics
from dpi_cli.tasks.logs.identification import Identified, identify
from dpi_cli.tasks.logs.reading import Log
from dpi_cli.tasks.logs.settings import PlantSettings
from dpi_cli.tasks.names import Names

ACTION_MARGIN, OUTPUT_MARGIN = 0.25, 0.1
"""How far beyond the logged range a policy may go, as a share of that range."""
SHORT_LOG = 100
"""A short log has not shown the plant's range, so its margins are at least this many steps over its length."""
SATURATION, SMALL_ERROR = 0.025, 0.005
"""Shares of a range: how near to a limit an action counts as at it, and the least error that is more than noise."""
NOISE_BACK_OFF = 3.0
"""A limit is kept by this many standard deviations of a step's noise, beside the width of its penalty."""


class PlantModel(NamedTuple):
    plant: PlantSettings
    log: Log
    identified: Identified
    commands: list[Command]
    names: tuple[str, ...]
    dynamics: LoggedDynamics
    bounds: dict[str, tuple[float, float, float]]
    """For each output that is no angle: where the policy is to keep it, and its logged span."""
    control_range: Float[np.ndarray, "2 action"]
    response_steps: int

    @classmethod
    def fit(cls, plant: PlantSettings, log: Log) -> Self:
        rest, commands = rest_controls(plant), plant_commands(plant, log.period)
        identified = identify(plant, log, rest)
        layout, steps, model = identified.layout, identified.steps, identified.model
        commanded = [name for command in commands for name in command.names]
        followers = {name: to for name, to in targets(plant).items() if to in commanded}
        rows = layout.rows | {name: {name: 1.0} for name in commanded}
        variables = (*layout.readings, *commanded, *layout.memory.next)
        sensed = rows | {f"{name} - {to}": {name: 1.0, str(to): -1.0} for name, to in followers.items()}
        hidden = [[f"{kind}.{name}" for name in plant.actions] for kind in ("action_change", "gain", "offset")]
        names = (*sensed, *hidden[0], DOUBT, *hidden[1], *hidden[2])

        levels = steps.reached[:, : len(layout.plain)]
        low, high = levels.min(0), levels.max(0)
        spans = np.where(high > low, high - low, 1)
        margin = spans * max(OUTPUT_MARGIN, SHORT_LOG / len(levels))
        back_off = WALL_WIDTH * spans + NOISE_BACK_OFF * model.noise[~layout.is_angle]
        bounds = {
            name: (*_kept_within(low[at] - margin[at], high[at] + margin[at], plant, name, back_off[at]), float(span))
            for at, (name, span) in enumerate(zip(layout.plain, spans, strict=True))
        }
        drive, response = (
            _drive(plant, log, rest),
            _response_steps(log, layout.is_angle) + max(identified.history.first),
        )
        ranges = np.hstack([np.zeros((2, 0)), *([command.low, command.high] for command in commands)])
        readings = (*layout.readings, *commanded)
        wiring = build_wiring(
            sensed, readings, layout.memory, drive, drive.names, PlantFacts(), np.zeros(len(readings))
        )
        inputs, control_range = (*plant.observations, *commanded), _control_range(plant, log)
        sensing = Sensing(
            inputs,
            layout.is_angle.astype(np.float32),
            np.hstack([log.stretches[0].measured[0], ranges.mean(0)], dtype=np.float32),
            np.where(drive.law.integration, 0, (rest - drive.law.offset) / drive.law.scale).astype(np.float32),
            _integrator(plant, inputs, bounds, control_range, response, model.noise),
        )
        to_variables = np.zeros((len(names), len(variables)), np.float32)
        to_variables[: len(rows)] = np.linalg.inv(coefficients(rows, variables))
        largest, followed = np.abs(steps.changes).max(0), {to: name for name, to in followers.items()}
        dynamics = LoggedDynamics(
            sensed=len(sensed),
            sensor_noise=np.zeros(len(names), np.float32),  # the model's own noise includes the sensors'
            predicted=tuple(layout.entries(layout.changes)),
            model_inputs=tuple(range(len(layout.rows))),
            wiring=dataclasses.replace(wiring, sensing=sensing),
            model=model,
            plain=len(layout.plain),
            to_variables=to_variables,
            to_levels=np.eye(len(largest), dtype=np.float32)[:, np.argsort(layout.is_angle, kind="stable")],
            driven=layout.driven_by(),
            level_bounds=np.array([low - margin - spans, high + margin + spans], np.float32),
            largest_changes=(3 * largest).astype(np.float32),
            usual_changes=np.where(largest > 0, np.sqrt(np.mean(steps.changes**2, 0)), 1).astype(np.float32),
            command_ranges=ranges.astype(np.float32),
            to_commanded=coefficients({to: {followed[to]: 1} if to in followed else {} for to in commanded}, names),
        )
        return cls(plant, log, identified, commands, names, dynamics, bounds, control_range, response)

    def padded(self, known: Float[np.ndarray, "*batch known"]) -> Float[np.ndarray, "*batch state"]:
        """Logged states as whole ones, still without commands."""
        return np.pad(known, [*[(0, 0)] * (known.ndim - 1), (0, len(self.names) - known.shape[-1])]).astype(np.float32)

    def measurements(self, states: Float[np.ndarray, "*batch state"]) -> Float[np.ndarray, "*batch measured"]:
        plain, size = self.dynamics.plain, len(self.plant.observations)
        angles = np.arctan2(states[..., plain:size], states[..., size : 2 * size - plain])
        return np.concatenate([states[..., :plain], angles], -1) @ np.asarray(self.dynamics.to_levels).T


def plant_commands(plant: PlantSettings, period: float | None) -> list[Command]:
    return build_commands(plant.command_entries(), Names(plant.observations), period)


def targets(plant: PlantSettings) -> dict[str, str | float]:
    """The target of each observation that the cost pulls towards one. Angles are left out."""
    return {
        name: term.target or 0.0
        for name, term in plant.cost_terms().items()
        if name in plant.observations and name not in plant.angles and not isinstance(term.target, tuple)
        if term.within is None and term.keep_out is None and np.any(term.weight)
    }


def rest_controls(plant: PlantSettings) -> Float[np.ndarray, " action"]:
    low, high = np.transpose(list(plant.actions.values()))
    rest = by_control(plant.action.centre, list(plant.actions), np.clip(0, low, high))
    for name in np.array(list(plant.actions))[(rest < low) | (rest > high)]:
        raise UserError(f"env.action.centre puts {name} outside its limits. Move it inside.")
    return rest


def step_limits(plant: PlantSettings, period: float | None) -> Float[np.ndarray, " action"]:
    if plant.action.rate is not None and period is None:
        raise UserError("env.action.rate is per second, and the control period is unknown. Set env.control_period.")
    return by_control(plant.action.rate, list(plant.actions), np.inf) * (period or 1)


def cost_of_steps(
    plant: PlantSettings,
    measured: Float[np.ndarray, "step+1 measured"],
    controls: Float[np.ndarray, "step action"],
    commands: Float[np.ndarray, "step command"],
) -> Float[np.ndarray, " step"] | None:
    """The stated cost of steps that the plant really took, if there is one."""
    commanded = [name for command in plant_commands(plant, plant.control_period) for name in command.names]
    changes = np.diff(controls, axis=0, prepend=rest_controls(plant)[None])
    columns = [
        *(f"{kind}{name}" for kind in ("", "sin ", "cos ") for name in plant.observations),
        *(f"{kind}.{name}" for kind in ("last_control", "action_change") for name in plant.actions),
        *commanded,
    ]
    states = np.hstack([measured[1:], np.sin(measured[1:]), np.cos(measured[1:]), controls, changes, commands])
    cost = stated_cost(plant, columns, commanded)
    return cost and costs_of(cost, states)


def _kept_within(low: float, high: float, plant: PlantSettings, name: str, back_off: float) -> tuple[float, float]:
    """A stated limit outranks the range of the data."""
    least, most = plant.limits.get(name, (None, None))
    least, most = -np.inf if least is None else least, np.inf if most is None else most
    back_off = min(back_off, (most - least) / 4)
    return tuple(np.clip([low, high], least + back_off, most - back_off).tolist())


def _control_range(plant: PlantSettings, log: Log) -> Float[np.ndarray, "2 action"]:
    controls = log.controls
    margin = np.ptp(controls, axis=0) * max(ACTION_MARGIN, SHORT_LOG / len(controls))
    return np.clip([controls.min(0) - margin, controls.max(0) + margin], *np.transpose(list(plant.actions.values())))


def _drive(plant: PlantSettings, log: Log, rest: Float[np.ndarray, " action"]) -> Drive:
    """Actions are in [-1, 1]. Under a rate limit they are changes, since a clipped action would have no gradient."""
    names, (low, high) = tuple(plant.actions), _control_range(plant, log)
    step_limit = step_limits(plant, log.period)
    is_change = step_limit < high - low
    scale = np.where(is_change, step_limit, np.maximum((high - low) / 2, 1e-6 * (np.abs(rest) + np.abs(high)) + 1e-12))
    parts = ~is_change * (low + high) / 2, scale, is_change, step_limit, np.minimum(low, rest), np.maximum(high, rest)
    unit = np.ones(len(names), np.float32)
    law = ControlLaw(*(part.astype(np.float32) for part in parts))
    return Drive(list(range(len(names))), names, law, rest, -unit, unit, 0 * unit, remembers=True)


def _response_steps(log: Log, is_angle: np.ndarray) -> int:
    """The steps in which the slowest output, at its quickest, crosses a third of its range."""
    series = [np.where(is_angle, np.unwrap(stretch.measured, axis=0), stretch.measured) for stretch in log.stretches]
    spans, longest = np.ptp(np.vstack(series), axis=0), max(map(len, series))
    spans = np.where(is_angle, np.minimum(spans, 2 * np.pi), spans)
    lags = np.unique(np.geomspace(1, min(max(longest // 4, 1), 500), 40).astype(int))
    moves = (np.vstack([np.abs(values[lag:] - values[:-lag]) for values in series]) for lag in lags)
    crossed = (lag for lag, move in zip(lags, moves, strict=True) if (np.quantile(move, 0.98, 0) >= spans / 3).all())
    return int(next(crossed, lags[-1]))


def _integrator(
    plant: PlantSettings,
    inputs: tuple[str, ...],
    bounds: dict[str, tuple[float, float, float]],
    control_range: Float[np.ndarray, "2 action"],
    response_steps: int,
    noise: Float[AnyArray, " measured"],
) -> Integrator | None:
    wanted = {name: to for name, to in targets(plant).items() if not isinstance(to, str) or to in inputs}
    held = plant.integral
    if held is None:
        commanded = [name for name, to in wanted.items() if isinstance(to, str)]
        stated = [name for name, term in plant.cost_terms().items() if name in plant.observations and not term.within]
        held = list(wanted) if len(stated) <= len(plant.actions) else commanded
        held = held if len(held) <= len(plant.actions) else []
    for name in {*held} - {*wanted}:
        raise UserError(f"env.integral names {name}, which has no target in env.cost. Give it one.")
    if len(held) > len(plant.actions):
        raise UserError(f"env.integral names {len(held)} outputs, more than the actions can hold. Name fewer.")
    if not held:
        return None
    (low, high), others = control_range, [name for name in plant.limits if name not in held]
    slack = np.where(high > low, SATURATION * (high - low), -np.inf)
    guards = [*(bounds[name][:2] for name in others), *zip(low + slack, high - slack, strict=True)]
    aims, rate = [wanted[name] for name in held], 1 / (response_steps + 5)
    numbers = (
        coefficients({name: {name: 1} for name in held}, inputs),
        coefficients({str(at): {to: 1} if isinstance(to, str) else {} for at, to in enumerate(aims)}, inputs),
        [0 if isinstance(to, str) else to for to in aims],
        np.transpose([bounds[name][:2] for name in held]),
        [bounds[name][2] for name in held],
        [max(SMALL_ERROR * bounds[name][2], NOISE_BACK_OFF * noise[inputs.index(name)]) for name in held],
        np.minimum([rate, 2 * rate, 6 * rate], 0.8),
        coefficients({name: {name: 1} for name in (*others, *plant.actions)}, (*inputs, *plant.actions)),
        np.transpose(guards),
    )
    return Integrator(*(np.array(part, np.float32) for part in numbers))
