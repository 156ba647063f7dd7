"""The control period in physics steps."""

import math

from dpi_cli.errors import UserError

DEFAULT_PERIOD = 0.02
MOST_SUBSTEPS = 10_000


def nearest_period(timestep: float, wanted: float) -> float:
    return round(max(round(wanted / timestep), 1) * timestep, 12)


def substeps_in(timestep: float, period: float | None) -> int:
    count = max(round((period or DEFAULT_PERIOD) / timestep), 1)
    if count > MOST_SUBSTEPS:
        raise UserError(
            f"A control period spans {count:,} timesteps, over {MOST_SUBSTEPS:,}. Lower env.control_period."
        )
    if period is not None and not math.isclose(count * timestep, period, rel_tol=1e-4):
        raise UserError(
            f"env.control_period={period:g} is not a multiple of the model's timestep, {timestep:g} s. "
            f"The nearest is {count * timestep:g}."
        )
    return count
