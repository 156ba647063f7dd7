"""Choosing the history by the error on held-out steps, and fitting the model of the next change."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dpi_cli.errors import UserError
from dpi_cli.numerics.regression import Kernel, Regression, fit_regression
from dpi_cli.tasks.logs.layout import DIFFERENCES, TIME_CONSTANTS, History, Layout, Steps
from dpi_cli.tasks.logs.reading import Log
from dpi_cli.tasks.logs.settings import PlantSettings

LEAST_STEPS, SHORT_LOG = 30, 400
LEAST_REACH, MOST_REACH = 3, 60
FOLDS = 5
SHORTEST_BLOCK, LONGEST_BLOCK = 8, 100
RIDGE = 1e-7


class NoModelError(UserError):
    """The log does not support a controller. More of it might."""


class Identified(NamedTuple):
    history: History
    layout: Layout
    steps: Steps
    model: Regression
    held_out: Bool[np.ndarray, " step"]
    blind_model: Regression
    """Fitted without the held-out steps."""


def identify(plant: PlantSettings, log: Log, rest: Float[np.ndarray, " action"]) -> Identified:
    reach, actions = _reach(log), len(plant.actions)
    averages = sum(steps <= reach for steps in TIME_CONSTANTS)
    longest = History((0,) * actions, (reach,) * actions, DIFFERENCES, averages)
    ages = np.concatenate([np.arange(len(stretch.controls)) for stretch in log.stretches])
    block = np.clip(np.sum(ages >= reach) // (2 * FOLDS), SHORTEST_BLOCK, LONGEST_BLOCK)
    folds = np.where(ages >= reach, (np.cumsum(ages >= reach) - 1) // block % FOLDS, -1)
    # A longer history must earn its place by more than chance would give.
    tolerance = 0.01 + 10 / np.sum(folds >= 0)
    history = _linear_history(plant, log, rest, longest, folds, tolerance)

    layout, held_out = Layout(plant, history, rest), folds == 2
    steps, fitted = layout.steps(log), (folds >= 0) & ~held_out
    orders = dict.fromkeys([(0, 0), (1, 0), (DIFFERENCES, 1), (DIFFERENCES, max(history.averages, 1))])
    candidates = [history._replace(differences=differences, averages=count) for differences, count in orders]
    fits = [fit_regression(steps.inputs[fitted], steps.changes[fitted], layout.read_by(one)) for one in candidates]
    scores = [_score((model(steps.inputs[held_out])[0] - steps.changes[held_out]) ** 2) for model, _ in fits]
    choice = _first_adequate(range(len(fits)), scores.__getitem__, tolerance)
    history, (blind_model, kernels) = candidates[choice], fits[choice]

    final = Layout(plant, history, rest)
    kept = [*layout.entries(list(final.rows)), *range(-actions, 0)]
    steps, usable = final.steps(log), ages >= history.warm_up
    kernels = [Kernel(kernel.linear[kept], kernel.frequency[kept], kernel.amplitude) for kernel in kernels]
    model, _ = fit_regression(steps.inputs[usable], steps.changes[usable], final.read_by(history), kernels)
    return Identified(history, final, steps, model, held_out, blind_model.of_inputs(kept))


def _reach(log: Log) -> int:
    """The longest history that the stretches can spare the steps for."""
    lengths = np.array([len(stretch.controls) for stretch in log.stretches], int)
    if (usable := np.maximum(lengths - LEAST_REACH, 0).sum()) < LEAST_STEPS:
        raise NoModelError(
            f"The log has {usable} steps that follow {LEAST_REACH} others with no gap or empty cell, "
            f"and a model needs {LEAST_STEPS}. {' '.join([*log.notes, 'Log for longer.'])}"
        )
    typical = int(np.median(np.repeat(lengths, lengths)))
    return int(np.clip(min(typical // 6, lengths.sum() // 30), LEAST_REACH, MOST_REACH))


def _linear_history(
    plant: PlantSettings, log: Log, rest: np.ndarray, history: History, folds: np.ndarray, tolerance: float
) -> History:
    """Shorten a history for as long as a linear model predicts no worse. That is quick enough to try every lag."""

    def scorer(history: History) -> Callable[[History], float]:
        layout = Layout(plant, history, rest)
        steps = layout.steps(log)
        errors = cross_validation(steps.inputs, steps.changes, folds)
        # The mean of the folds' logarithms, so that one untypical part of the log cannot decide alone.
        return lambda candidate: float(np.log(errors(layout.read_by(candidate))).mean())

    def shortened(history: History, field: str, action: int, ages: Sequence[int]) -> History:
        old = getattr(history, field)
        candidates = [history._replace(**{field: (*old[:action], age, *old[action + 1 :])}) for age in ages]
        return candidates[_first_adequate(range(len(ages)), lambda index: score(candidates[index]), tolerance)]

    # Averages of the actions would stand in for their newest values, and hide the dead time.
    averages, history = history.averages, history._replace(averages=0)
    score, actions = scorer(history), range(len(history.first))
    for action in actions:
        history = shortened(history, "first", action, range(history.last[action], -1, -1))
    score = scorer(history := history._replace(averages=averages))
    for action in actions:
        history = shortened(history, "last", action, range(history.first[action], history.last[action] + 1))
    count = _first_adequate(range(averages + 1), lambda count: score(history._replace(averages=count)), tolerance / 2)
    # A linear model can miss an effect in a short log, and the Gaussian process ignores the lags that it does not need.
    slack = 1 + SHORT_LOG // len(folds)
    first, last = np.maximum(np.subtract(history.first, slack), 0), np.maximum(history.last, LEAST_REACH)
    return History(tuple(first.tolist()), tuple(last.tolist()), history.differences, count)


def cross_validation(
    inputs: Float[np.ndarray, "row input"], targets: Float[np.ndarray, "row output"], folds: Int[np.ndarray, " row"]
) -> Callable[[Bool[np.ndarray, " input"]], Float[np.ndarray, "fold output"]]:
    """Each fold's part of the held-out mean squared error of an affine model of some inputs. Fold -1 is left out."""
    rows, folds = np.hstack([inputs, targets])[folds >= 0], folds[folds >= 0]
    spread = np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
    rows = np.hstack([np.ones((len(rows), 1)), (rows - rows.mean(0)) / spread])
    grams = np.array([rows[folds == fold].T @ rows[folds == fold] for fold in np.unique(folds)]) / len(rows)
    outputs = np.arange(-targets.shape[1], 0)

    def errors(read: Bool[np.ndarray, " input"]) -> Float[np.ndarray, "fold output"]:
        used = np.flatnonzero(np.append(True, read))
        square, cross = grams[:, used][:, :, used], grams[:, used][:, :, outputs]
        weights = np.linalg.solve(square.sum(0) - square + RIDGE * np.eye(len(used)), cross.sum(0) - cross)
        squared = grams[:, outputs, outputs] + np.sum(weights * (square @ weights - 2 * cross), 1)
        return (np.maximum(squared, 0) + 2 * RIDGE) * spread[outputs] ** 2

    return errors


def _score(squared_errors: Float[np.ndarray, "row output"]) -> float:
    """Logarithms weigh the outputs alike, whatever their units."""
    return float(np.log(squared_errors.mean(0) + 1e-30).mean())


def _first_adequate(candidates: Sequence[int], score: Callable[[int], float], tolerance: float) -> int:
    scores = np.array([score(candidate) for candidate in candidates])
    return candidates[int(np.argmax(scores <= scores.min() + tolerance))]
