"""From `env.action` to a control law."""

import fnmatch
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from dpi_cli.core.task import TaskSpec
from dpi_cli.core.wiring import ControlLaw
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.tasks.language.settings import ActionSettings

DEFAULT_SHARE_OF_RANGE = {"offset": 0.25, "delta": 0.01}


class Drive(NamedTuple):
    """The controls that the policy drives, and its own action space."""

    controls: list[int]
    names: tuple[str, ...]
    law: ControlLaw
    rest_controls: Float[np.ndarray, " control"]
    """Of all controls, driven or not."""
    low: Float[np.ndarray, " action"]
    high: Float[np.ndarray, " action"]
    centre: Float[np.ndarray, " action"]
    remembers: bool
    """Whether the law needs the previous control."""


def control_names(plant: TaskSpec) -> tuple[str, ...]:
    return plant.action_names or tuple(map(str, range(plant.action_size)))


def matching_controls(pattern: str, names: Sequence[str]) -> list[int]:
    found = [index for index, name in enumerate(names) if name == pattern or fnmatch.fnmatchcase(name, pattern)]
    if found:
        return found
    if "*" in pattern:
        raise UserError(f"The actuators '{pattern}' match nothing. Choose from: {', '.join(names[:30])}.")
    raise unknown_name("actuator", pattern, names)


def by_control(
    setting: float | Mapping[str, float] | None, names: Sequence[str], default: ArrayLike
) -> Float[np.ndarray, " control"]:
    """A number for all controls, or numbers by name and wildcard, of which the later win."""
    values = np.full(len(names), default, float)
    for pattern, value in (setting if isinstance(setting, Mapping) else {"*": setting}).items():
        if value is not None:
            values[matching_controls(pattern, names)] = value
    return values


def rest_controls(settings: ActionSettings, plant: TaskSpec) -> Float[np.ndarray, " control"]:
    low, high = np.asarray(plant.action_low, float), np.asarray(plant.action_high, float)
    with np.errstate(invalid="ignore"):
        middle = np.where(np.isfinite(high - low), (low + high) / 2, np.clip(0, low, high))
    names = control_names(plant)
    centre = by_control(settings.centre, names, middle if plant.action_centre is None else plant.action_centre)
    for index in np.flatnonzero((np.float32(centre) < low) | (np.float32(centre) > high)):
        raise UserError(
            f"env.action.centre puts {names[index]} at {centre[index]:g}, "
            f"outside its range of {low[index]:g} to {high[index]:g}. Move it inside."
        )
    return centre


def build_drive(settings: ActionSettings, plant: TaskSpec) -> Drive:
    plant.require_continuous("The task language")
    names, mode = control_names(plant), settings.mode
    patterns = [settings.actuators] if isinstance(settings.actuators, str) else settings.actuators
    driven = sorted({index for pattern in patterns for index in matching_controls(str(pattern), names)})
    if not driven:
        raise UserError("env.action.actuators is empty, so there is nothing to control. Name an actuator.")
    if settings.rate is not None and plant.control_period is None:
        raise UserError("env.action.rate is per second, and the control period is unknown. Set env.control_period.")
    if mode == "absolute" and settings.scale is not None:
        raise UserError("env.action.scale has no meaning for absolute actions. Set env.action.mode to offset or delta.")
    low, high, rest = np.asarray(plant.action_low), np.asarray(plant.action_high), rest_controls(settings, plant)
    scale = by_control(settings.scale, names, 1 if mode == "absolute" else DEFAULT_SHARE_OF_RANGE[mode] * (high - low))
    if not np.isfinite(scale[driven]).all():
        raise UserError("An action without limits has no range to take a share of. Set env.action.scale.")
    step_limit = by_control(settings.rate, names, np.inf) * (plant.control_period or 1)
    parts = rest * (mode == "offset"), scale, np.full(len(names), mode == "delta"), step_limit, low, high
    law = ControlLaw(*(part[driven].astype(np.float32) for part in parts))
    unit = np.ones(len(driven), np.float32)
    least, most, centre = (part[driven].astype(np.float32) for part in (low, high, rest))
    space = (least, most, centre) if mode == "absolute" else (-unit, unit, 0 * unit)
    remembers = mode == "delta" or settings.rate is not None
    return Drive(driven, tuple(names[index] for index in driven), law, rest, *space, remembers)
