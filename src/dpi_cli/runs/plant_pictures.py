"""The pictures that show how far to trust a model that was fitted to a log."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dpi_cli.policies.deployment import Deployment, Runner
from dpi_cli.policies.storage import SavedPolicy
from dpi_cli.runs.learning_curve import as_png
from dpi_cli.tasks.logs.model import targets
from dpi_cli.tasks.logs.task import LogsTask

MOST_SHOWN_STEPS = 400
SET_POINTS = 4


def draw_predictions(task: LogsTask) -> bytes:
    """The held-out steps side by side, with predictions that each begin at a dot and use only the logged actions."""
    model, (starts, predicted, ratios, _) = task.model, task.forecasts
    plant, steps, length = model.plant, model.identified.steps, predicted.shape[1]
    rows = np.flatnonzero(model.identified.held_out)[:MOST_SHOWN_STEPS]
    places = np.arange(len(rows)) + np.cumsum(np.diff(rows, prepend=rows[0] - 1) > 1)
    logged = np.full((places[-1] + 1, len(plant.observations) + len(plant.actions)), np.nan)
    logged[places] = np.hstack([model.measurements(steps.reached[rows]), steps.controls[rows]])
    names = [*plant.observations, *plant.actions]
    figure, panels = _panels(names, f"Predictions {length} steps ahead, against held-out data", "held-out steps")
    for axes, values in zip(panels, logged.T, strict=True):
        axes.plot(values, color="0.3", linewidth=1, label="logged")
    shown = -length
    for start, prediction in zip(starts, predicted, strict=True):
        if shown + length <= start <= rows[-1] - length + 1:
            shown, place = start, places[np.searchsorted(rows, start)]
            for axes, values in zip(panels, prediction.T, strict=False):
                axes.plot(place + np.arange(length), values, "C1", marker=".", markevery=[0], label="predicted")
    for axes, ratio in zip(panels, ratios, strict=False):
        axes.set_title(f'error: {ratio:.2g} of that of "nothing changes"', loc="right", fontsize=8)
    panels[0].legend(handles=panels[0].lines[:2], fontsize=8)
    return as_png(figure)


def draw_closed_loop(task: LogsTask, saved: SavedPolicy) -> bytes:
    """The controller as it is exported, with its integral action, drives the model through some set points."""
    model, plant, horizon = task.model, task.model.plant, task.spec.horizon
    commands = [command._replace(period=command.period or horizon) for command in model.commands]
    spec = dataclasses.replace(task.spec, horizon=horizon * (SET_POINTS if commands else 1))
    simulator = dataclasses.replace(task, spec=spec, model=model._replace(commands=commands)).simulator({})
    controller, rows = Runner(Deployment.of(saved)), []
    simulator.reset(0)
    for _ in range(spec.horizon):
        controls = controller(inputs := simulator.inputs())
        rows.append([*inputs, *controls])
        simulator.apply(controls)
    series = dict(zip([*controller.deployment.input_names, *plant.actions], np.transpose(rows), strict=True))
    names, times = [*plant.observations, *plant.actions], np.arange(spec.horizon) * (spec.control_period or 1)
    unit = "seconds" if spec.control_period else "steps"
    figure, panels = _panels(names, "The closed loop as the model predicts it: not measured", unit)
    for axes, name in zip(panels, names, strict=True):
        axes.plot(times, series[name], "C1", drawstyle="steps-post" if name in plant.actions else "default")
        if (target := targets(plant).get(name)) is not None:
            axes.plot(
                times,
                series.get(target, np.nan) + 0 * times if isinstance(target, str) else target + 0 * times,
                "k--",
                linewidth=1,
            )
        for limit in {*(plant.limits | plant.actions).get(name, ())} - {None}:
            axes.axhline(limit, color="C3", linewidth=0.8, linestyle=":")
    return as_png(figure)


def _panels(names: Sequence[str], title: str, x_label: str) -> tuple[Figure, Any]:
    height = 1 + 1.6 * len(names)
    figure = Figure(figsize=(9, height))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.5 / height, top=1 - 0.6 / height, hspace=0.25)
    panels = figure.subplots(len(names), sharex=True)
    for axes, name in zip(panels, names, strict=True):
        axes.set_ylabel(name, parse_math=False)
        axes.grid(alpha=0.3)
    figure.suptitle(title, y=1 - 0.1 / height)
    panels[-1].set_xlabel(x_label)
    return figure, panels
