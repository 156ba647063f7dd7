"""Reading logs, and what is made of them before any policy learns."""

import datetime

import made_up_runs
import numpy as np
import pytest
from plants import TANK, as_csv, logs_settings, tank_rows, write_project

from dpi_cli.errors import UserError
from dpi_cli.tasks.logs import reading
from dpi_cli.tasks.logs.cost import costs_of
from dpi_cli.tasks.logs.identification import cross_validation
from dpi_cli.tasks.logs.model import cost_of_steps
from dpi_cli.tasks.logs.review import read_logs

ROWS = tank_rows(steps=100)
CLEAN = as_csv(ROWS)
START = datetime.datetime(2026, 3, 1, 23, 59)


def with_times(heading, form):
    return "\n".join([f"{heading},level,pump", *(f"{form(time)},{level},{pump}" for time, level, pump in ROWS)])


SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "mark and title": f"\ufeffTank 3\n\n{CLEAN}",
    "units and case": CLEAN.replace("Time,level,pump", "TIME,Level,Pump\ns,m,V"),
    "extra column": "\n".join(f"note,{line}" for line in CLEAN.splitlines()),
    "milliseconds": with_times("Time (ms)", lambda time: int(1000 * time)),
    "dates": with_times("Time", lambda time: START + datetime.timedelta(seconds=time)),
    "jitter": with_times("Time", lambda time: round(time + 0.3 * np.sin(time**2), 3)),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    log = read_logs(logs_settings(tmp_path, SAVED[form]))
    assert (log.period, log.steps, log.notes) == (2, 99, [])
    np.testing.assert_array_equal(log.measured[:, 0], ROWS[:, 1])
    np.testing.assert_array_equal(log.controls[:, 0], ROWS[:-1, 2])


def test_no_step_crosses_a_gap_an_empty_cell_or_the_end_of_a_file(tmp_path):
    rows = np.column_stack([ROWS[:, 0], np.arange(100), ROWS[:, 2]])
    rows[20, 1] = rows[40, 2] = np.nan
    log = read_logs(logs_settings(tmp_path, np.delete(rows[:80], 60, 0), rows[80:]))
    ends = [stretch.measured[[0, -1], 0].tolist() for stretch in log.stretches]
    assert ends == [[0, 19], [21, 40], [41, 59], [61, 79], [80, 99]]
    assert "row 22 has no value for level (and 1 more" in log.notes[0]
    assert "row 62 comes after a gap" in log.notes[1]


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ([ROWS[::-1]], "row 3 is no later than the row before"),
        ([np.vstack([ROWS, ROWS])], "row 102 is no later"),
        ([ROWS, ROWS[::2]], "1.csv: its rows are 4 s apart, and the control period is 2 s"),
        ([np.where(np.arange(300).reshape(-1, 3) == 91, -9999, ROWS)], "row 32 has -9999 under 'level'"),
        ([CLEAN.replace("pump", "valve")], "Unknown column 'pump'"),
        ([], "holds 0 CSV files"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, logs, message):
    with pytest.raises(UserError, match=message):
        read_logs(logs_settings(tmp_path, *logs))


def test_of_a_long_log_the_rare_steps_are_kept_and_past_the_limit_it_is_refused(tmp_path, monkeypatch):
    rows = np.column_stack([np.arange(60_000), np.zeros((60_000, 2))])
    rows[31_250:31_350, 1:] = ROWS[:, 1:]
    log = read_logs(settings := logs_settings(tmp_path, rows))
    assert len(log.controls) <= reading.MOST_FITTED_STEPS < log.steps
    assert log.controls.sum() == pytest.approx(ROWS[:, 2].sum())
    monkeypatch.setattr(reading, "MOST_ROWS", 50_000)
    with pytest.raises(UserError, match="more than 50,000 rows"):
        read_logs(settings)


def test_cross_validation_is_least_squares_on_the_other_folds():
    generator = np.random.default_rng(0)
    inputs, targets, folds = generator.normal(size=(60, 4)), generator.normal(size=(60, 2)), np.arange(60) % 4 - 1
    design, squared = np.column_stack([np.ones(60), inputs[:, :2]]), []
    for fold in range(3):
        others = (folds != fold) & (folds >= 0)
        weights = np.linalg.lstsq(design[others], targets[others])[0]
        squared += list((design @ weights - targets)[folds == fold] ** 2)
    errors = cross_validation(inputs, targets, folds)(np.arange(4) < 2).sum(0)
    np.testing.assert_allclose(errors, np.mean(squared, 0), rtol=1e-4)


@pytest.mark.parametrize("dead", [0, 7])
def test_the_model_has_the_plants_dead_time_and_step_response(tmp_path, dead):
    task = logs_settings(tmp_path, tank_rows(steps=500, dead=dead)).build()
    history, simulator = task.model.identified.history, task.for_evaluation().simulator({})
    assert history.first[0] <= dead <= history.last[0] <= dead + 4
    state, levels = simulator.reset(0), []
    for _ in range(20):
        state = task.model.dynamics.respond(state, np.float32([5]))
        levels.append(state[0])
    np.testing.assert_allclose(levels, 5 - 5 * 0.8 ** np.maximum(np.arange(1, 21) - dead, 0), atol=0.15)


def test_one_untypical_file_does_not_hide_the_dead_time(tmp_path):
    task = logs_settings(tmp_path, tank_rows(steps=100), tank_rows(steps=1000, dead=9)).build()
    assert task.model.identified.history[:2] == ((8,), (9,))


def test_only_training_is_charged_for_leaving_the_limits_or_the_data(tmp_path):
    task = logs_settings(tmp_path, tank_rows(), words=["env.limits.level=[null,6]"]).build()
    states = np.tile(task.logged_states[0], (4, 1))
    states[:, 0], states[3, task.model.names.index("doubt")] = [5, 6.5, -8, 5], 3
    stated = costs_of(task.for_evaluation().spec.cost, states)
    penalties = [float(task.spec.cost(state, np.zeros(1))) for state in states] - stated
    np.testing.assert_allclose(stated, states[:, 0] ** 2, rtol=1e-6)
    assert penalties[0] == 0
    assert (penalties[1:] > 2).all()


def test_an_angles_cost_is_of_the_short_way_round(tmp_path):
    words = ["env.angles=[level]", "env.cost.level.target=3", "env.cost.pump.weight=2"]
    plant = logs_settings(tmp_path, ROWS, words=words)
    costs = cost_of_steps(plant, np.array([[0], [-3.0], [2.5]]), np.array([[1.0], [0]]), np.zeros((2, 1)))
    np.testing.assert_allclose(costs, [(2 * np.pi - 6) ** 2 + 2, 0.25], atol=1e-5)


def unrelated(values):
    return np.column_stack([tank_rows(steps=600)[:, 0], values, tank_rows(steps=600)[:, 2]])


NOISE = np.random.default_rng(1).normal(size=600)
LACKING = {
    "never moved": tank_rows(pump=lambda level: 5),
    "only followed feedback": tank_rows(pump=lambda level: 5 + 0.9 * (5 - level)),
    'no better than "nothing changes"': unrelated(5 + 0.2 * NOISE.cumsum()),
    "no better than": unrelated(5 + NOISE),
    "make no difference": unrelated(5 + 3 * np.sin(np.arange(600) / 5) + 0.01 * NOISE),
    "a model needs 30": tank_rows(steps=20),
}


@pytest.mark.parametrize("message", LACKING)
def test_a_log_that_supports_no_controller_is_refused_and_leaves_no_run(dpi, tmp_path, message):
    words = write_project(tmp_path, LACKING[message])
    for result in (dpi("check", *words), dpi("train", *words, "out=run")):
        assert result.code != 0
        assert message in result.err
    assert not (tmp_path / "run").exists()


def test_check_describes_the_log_and_names_a_set_point_outside_it(dpi, tmp_path):
    result = dpi("check", *write_project(tmp_path, tank_rows(), tank_rows(1)))
    assert (result.code, result.err) == (0, "")
    assert "598 steps of 2 s in 2 files" in result.out
    assert "Integral action:  level" in result.out
    result = dpi("check", *write_project(tmp_path, settings=TANK.replace("[3, 7]", "[3, 12]")))
    assert result.code == 1
    assert "The set point of level (3 to 12) is outside the data" in result.err


def test_a_report_says_predicted_and_keeps_measured_scores_apart(dpi, tmp_path):
    environment = {"name": "tank", "path": "/trials", "observations": ["level"], "inputs": {"path/0.csv": "ab"}}
    made_up_runs.write_run("runs/logs", [9, 1], env=environment)
    (tmp_path / "pid.csv").write_text("steps,eval_cost\n0,5\n100,5\n")
    result = dpi("report", "runs", "pid.csv", "--format", "csv")
    rows = result.out.splitlines()[1:]
    assert sorted(("(predicted, not measured)" in row, "pid" in row) for row in rows) == [(False, True), (True, False)]


def test_one_action_that_never_moved_is_named_and_held(tmp_path):
    log = as_csv(np.column_stack([tank_rows(), np.full(300, 4)]), "Time,level,pump,valve")
    task = logs_settings(tmp_path, log, words=["env.actions.valve=[0,10]"]).build()
    assert any("valve never moved from 4" in line for line in task.findings())
    for action in (-1, 1):
        assert task.spec.structure.wiring.law(np.float32([0, action]), np.zeros(2))[1] == pytest.approx(4, abs=1e-4)
