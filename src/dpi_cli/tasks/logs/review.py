"""How far a log and its model can be trusted."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dpi_cli.core.sensing import wrapped
from dpi_cli.tasks.logs.cost import stated_cost
from dpi_cli.tasks.logs.identification import FOLDS, NoModelError, cross_validation
from dpi_cli.tasks.logs.layout import DIFFERENCES, TIME_CONSTANTS, History, Layout
from dpi_cli.tasks.logs.model import PlantModel, plant_commands, rest_controls, targets
from dpi_cli.tasks.logs.reading import Columns, Log, read_log
from dpi_cli.tasks.logs.settings import LogsSettings, PlantSettings

LEAST_MOVEMENT = 0.005
"""Of an action's range."""
FEEDBACK_LAGS = 4
LEAST_OWN_VARIANCE = 0.02
"""An action only followed feedback if the measurements explain all but this share of what its own past does not."""
MOST_ERROR_RATIO = 0.9
MOST_STARTS = 400


class Forecasts(NamedTuple):
    """Predictions from held-out states under the logged actions, by a model that was fitted without those steps."""

    starts: Int[np.ndarray, " start"]
    predicted: Float[np.ndarray, "start step measured"]
    error_ratios: Float[np.ndarray, " measured"]
    """The root mean squared error over that of the better of two guesses: no change, and the log's mean."""
    action_ratios: Float[np.ndarray, " measured"]
    """The same over the model's own error, when it is given the actions of another time."""


def read_logs(settings: LogsSettings) -> Log:
    columns = Columns(settings.observations, list(settings.actions), settings.time, settings.reward)
    return read_log(settings.files(), columns, settings.control_period)


def forecast(model: PlantModel) -> Forecasts:
    _, layout, steps, _, held_out, blind = model.identified
    dynamics, rows = dataclasses.replace(model.dynamics, model=blind), np.flatnonzero(held_out)
    blocks = np.split(rows, np.flatnonzero((np.diff(rows) > 1) | (np.diff(steps.ages[rows]) != 1)) + 1)
    length = min(max(int(np.median([len(block) for block in blocks for _ in block])) // 2, 1), 3 * model.response_steps)
    starts = np.concatenate([block[: max(len(block) - length + 1, 0)] for block in blocks])
    starts = starts[:: len(starts) // MOST_STARTS + 1]
    window = starts[:, None] + np.arange(length)

    def predict(controls: Float[np.ndarray, "start step action"]) -> Float[np.ndarray, "start step measured"]:
        states = [model.padded(steps.states[starts])]
        for step in range(length):
            states.append(np.asarray(dynamics.respond(states[-1], controls[:, step])))
        return model.measurements(np.stack(states[1:], 1))

    def error(guess: np.ndarray) -> Float[np.ndarray, " measured"]:
        differences = wrapped(guess - model.measurements(steps.reached[window]), layout.is_angle)
        return np.sqrt(np.mean(differences**2, (0, 1))) + 1e-30

    predicted, elsewhere = predict(steps.controls[window]), np.random.default_rng(0).permutation(len(steps.ages))
    guesses = model.measurements(steps.states[starts, None]), model.measurements(steps.states.mean(0))
    others = steps.controls[(elsewhere[: len(starts), None] + np.arange(length)) % len(elsewhere)]
    own = error(predicted)
    return Forecasts(starts, predicted, own / np.minimum(*map(error, guesses)), own / error(predict(others)))


def refuse_poor_model(model: PlantModel, forecasts: Forecasts) -> None:
    """Each output that the cost names must be predicted, or any one if it names none, and an action must matter."""
    names, ratios = model.plant.observations, forecasts.error_ratios
    named = [at for at, name in enumerate(names) if name in model.plant.cost_terms()]
    remedy = "Log for longer, with larger steps in the actions, and check the columns and the control period."
    for at in [at for at in named or [int(ratios.argmin())] if not ratios[at] < MOST_ERROR_RATIO]:
        raise NoModelError(
            f'The model predicts {names[at]} no better than "nothing changes" (its error on held-out steps is '
            f"{ratios[at]:.2g} times as large), so no controller is made. {remedy}"
        )
    if not (forecasts.action_ratios[named or slice(None)] < MOST_ERROR_RATIO).any():
        raise NoModelError(f"The actions make no difference to the predictions, so no controller is made. {remedy}")


def still_actions(plant: PlantSettings, log: Log) -> list[str]:
    return [
        f"{name} never moved from {values[0]:.4g}, so its effect is unknown. Log steps in it."
        for (name, (low, high)), values in zip(plant.actions.items(), log.controls.T, strict=True)
        if np.ptp(values) < LEAST_MOVEMENT * (high - low)
    ]


def fed_back_actions(plant: PlantSettings, log: Log) -> list[str]:
    history = History((1,) * len(plant.actions), (FEEDBACK_LAGS,) * len(plant.actions), DIFFERENCES, 0)
    layout = Layout(plant, history, rest_controls(plant))
    steps, read, faults = layout.steps(log), layout.read_by(history), []
    for name, values in zip(plant.actions, log.controls.T, strict=True):
        # A controller is linear only between its limits, and after its start.
        at_limit = (values == values.min()) | (values == values.max())
        was_free = np.convolve(at_limit, np.ones(FEEDBACK_LAGS + 1))[: len(values)] == 0
        rows = np.flatnonzero(was_free & (steps.ages > FEEDBACK_LAGS))
        if len(rows) > 10 * read.sum():
            errors = cross_validation(steps.inputs[rows], values[rows, None], np.arange(len(rows)) % FOLDS)
            if errors(read).sum() < LEAST_OWN_VARIANCE * errors(read & layout.driven_by().any(0)).sum():
                faults.append(
                    f"{name} only followed feedback from the measurements, so the log shows the controller and not "
                    "the plant. Log steps of the set point, or add small random steps to the action."
                )
    return faults


def target_faults(plant: PlantSettings, log: Log) -> list[str]:
    ranges = {
        name: (low, high)
        for command in plant_commands(plant, log.period)
        for name, low, high in zip(command.names, command.low, command.high, strict=True)
    }
    faults = []
    for name, target in targets(plant).items():
        values = log.measured[:, plant.observations.index(name)]
        low, high = ranges.get(target, (np.nan, np.nan)) if isinstance(target, str) else (target, target)
        if min(low - values.min(), values.max() - high) < -0.02 * np.ptp(values):
            wanted = f"{low:g} to {high:g}" if low < high else f"{low:g}"
            faults.append(
                f"The set point of {name} ({wanted}) is outside the data ({values.min():.4g} to {values.max():.4g}), "
                "and the controller stays near the data. Log that region, or narrow the set point."
            )
    return faults


def trusted_model(plant: PlantSettings, log: Log) -> tuple[PlantModel, Forecasts, list[str]]:
    """Also gives what the log lacks. Raises `NoModelError` if that rules out a controller."""
    still, fed_back = (find(plant, log) if log.stretches else [] for find in (still_actions, fed_back_actions))
    if fed_back or len(still) == len(plant.actions):
        raise NoModelError(" ".join([*still, *fed_back]))
    model = PlantModel.fit(plant, log)
    refuse_poor_model(model, forecasts := forecast(model))
    return model, forecasts, [*still, *target_faults(plant, log)]


def describe_model(model: PlantModel, forecasts: Forecasts) -> dict[str, str]:
    plant, history, wiring = model.plant, model.identified.history, model.dynamics.wiring
    assert wiring is not None and wiring.sensing is not None
    integrator, inputs = wiring.sensing.integrator, wiring.sensing.input_names
    lags = [
        f"{name} from {first} to {last} steps ago"
        for name, first, last in zip(plant.actions, *history[:2], strict=True)
    ]
    averages = [f"averages over up to {steps} steps" for steps in TIME_CONSTANTS[: history.averages][-1:]]
    ratios = ", ".join(
        f"{name} {ratio:.2g}" for name, ratio in zip(plant.observations, forecasts.error_ratios, strict=True)
    )
    ranges = zip(plant.actions, *model.control_range, strict=True)
    return {
        "History": ", ".join([f"{history.differences + 2} measurements", *lags, *averages]),
        "Held-out error": f'{ratios} of that of "nothing changes", up to {forecasts.predicted.shape[1]} steps ahead',
        "Stays within": ", ".join(
            f"{name} {low:.4g} to {high:.4g}"
            for name, low, high, *_ in (*ranges, *((name, *bounds) for name, bounds in model.bounds.items()))
        ),
        "Integral action": ", ".join(inputs[at] for at in integrator.to_held.argmax(0)) if integrator else "none",
        "Export's inputs": ", ".join(inputs),
    }


def check_logs(settings: LogsSettings) -> tuple[list[str], list[str]]:
    """For `dpi check`: the lines that describe the log, and its faults."""
    log = read_logs(settings)
    lines = [f"\nLog: {log.steps:,} steps of {log.period or 0:g} s in {log.files} file{'s' * (log.files > 1)}"]
    if log.stretches:
        names = [*settings.observations, *settings.actions]
        columns, width = [*log.measured.T, *log.controls.T], max(map(len, names))
        for name, values in zip(names, columns, strict=True):
            moves = f", changed {np.count_nonzero(np.diff(values)):,} times" * (name in settings.actions)
            lines.append(f"  {name:<{width}} {values.min():>9.4g} to {values.max():.4g}{moves}")
    try:
        model, forecasts, faults = trusted_model(settings, log)
    except NoModelError as error:
        faults = [str(error), *(target_faults(settings, log) if log.stretches else ())]
    else:
        stated_cost(settings, model.names, [name for command in model.commands for name in command.names])
        lines += ["", *(f"{name + ':':<17} {text}" for name, text in describe_model(model, forecasts).items())]
    return [*lines, "", *(f"Note: {note}" for note in log.notes)], faults
