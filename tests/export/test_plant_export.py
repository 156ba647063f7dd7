"""What an exported controller adds for a real plant: angles, integral action, rate limits and exploration."""

import contextlib
import dataclasses

import jax
import numpy as np
import pytest
from plants import logs_settings, tank_rows

from dpi_cli.export.checked import WRITERS, export
from dpi_cli.networks.mlp import Mlp
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import encode_policy, load_policy

formats = pytest.mark.parametrize("format", WRITERS)


def linear_policy(task, folder, gains):
    weights = np.float32([[gains.get(name, 0)] for name in task.spec.observation_names[: task.spec.sensed_size]])
    controller = Controller.random(task.spec, (), "tanh", jax.random.key(0))
    controller = dataclasses.replace(controller, network=Mlp((weights,), (np.zeros(1, np.float32),), "silu"))
    (folder / "policy").write_bytes(encode_policy(controller, task.spec, 0))
    return load_policy(folder / "policy")


def proportional(folder, *words, **gains):
    task = logs_settings(folder, tank_rows(), words=words).build()
    return linear_policy(task, folder, {"level - command.setpoint": -0.6} | gains)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return proportional(tmp_path_factory.mktemp("tank"))


@contextlib.contextmanager
def controller_of(saved, format, explore=False):
    content, deployment, *_ = export(saved, format, explore=explore)
    states = [np.zeros(deployment.state_size, np.float32)]
    with WRITERS[format].loaded(content, deployment) as step:

        def act(*inputs):
            control, states[0] = step(np.array(inputs), states[0])
            return float(control[0])

        yield act


def closed_loop(saved, format, stages):
    """Each stage is (set point, the pump's gain, a leak), and lasts 400 steps. Gives the levels and the pump."""
    level, rows = 0.0, []
    with controller_of(saved, format) as act:
        for set_point, gain, leak in np.repeat(stages, 400, 0):
            pump = act(level, set_point)
            level = 0.8 * level + 0.2 * (gain * pump - leak)
            rows.append((level, pump))
    return np.transpose(rows).reshape(2, len(stages), -1)


@formats
def test_no_offset_is_left_under_a_disturbance_or_a_wrong_gain(saved, format):
    levels, _ = closed_loop(saved, format, [(6, 1, 0), (6, 1, 2), (4, 0.6, 0)])
    np.testing.assert_allclose(levels[:, -1], [6, 6, 4], atol=0.01)


def test_without_integral_action_there_is_an_offset(tmp_path):
    levels, _ = closed_loop(proportional(tmp_path, "env.integral=[]"), "numpy", [(6, 1, 2)])
    assert levels[0, -1] < 5.4


@formats
def test_the_integral_does_not_wind_up_while_the_pump_is_at_its_limit(saved, format):
    levels, pumps = closed_loop(saved, format, [(7, 0.2, 0), (5, 1, 0)])
    assert pumps[0, -1] > 9.7
    assert np.abs(levels[1, 10:] - 5).max() < 0.3


def test_the_integral_does_not_push_past_a_limit(tmp_path):
    levels, _ = closed_loop(proportional(tmp_path, "env.limits.level=[null,6]"), "numpy", [(7, 1, 0)])
    assert 5.5 < levels[0, -1] < 6


@formats
def test_a_rate_limit_holds_with_and_without_exploration(tmp_path, format):
    saved = proportional(tmp_path, "env.action.rate=0.25")
    for explore in (False, True):
        with controller_of(saved, format, explore) as act:
            pumps = [0] + [act(level, 5) for level in np.repeat([-50, 50, np.nan, 0], 30)]
        assert (min(pumps), max(pumps), np.abs(np.diff(pumps)).max()) == pytest.approx((0, 10, 0.5), abs=1e-5)


@formats
def test_a_faulty_sensor_turns_the_pump_off(saved, format):
    with controller_of(saved, format) as act:
        assert [act(5, 5), act(np.nan, 5), act(5, 5)] == pytest.approx([5, 0, 5], abs=1e-5)


@formats
def test_exploring_adds_noise_of_a_twentieth_of_the_range(saved, format):
    with controller_of(saved, format, explore=True) as act:
        pumps = [act(5, 5) for _ in range(2000)]
    assert (np.mean(pumps), np.std(pumps)) == pytest.approx((5, 0.5), abs=0.05)


@formats
def test_an_angle_may_wrap_and_its_history_is_that_of_the_log(tmp_path, format):
    rows = tank_rows()
    rows[:, 1] = (rows[:, 1] + np.pi) % (2 * np.pi) - np.pi
    task = logs_settings(tmp_path, rows, words=["env.angles=[level]"]).build()
    layout, steps = task.model.identified.layout, task.model.identified.steps
    gains = {name: 0.1 * (index + 1) for index, name in enumerate(layout.rows) if "level" in name}
    expected = 5 + 5 * np.tanh(steps.states @ [gains.get(name, 0) for name in layout.rows])
    np.testing.assert_allclose(steps.changes[:, 0], np.diff(tank_rows()[:, 1]), atol=1e-4)
    with controller_of(linear_policy(task, tmp_path, gains), format) as act:
        np.testing.assert_allclose([act(level, 5) for level in tank_rows()[:-1, 1]], expected, atol=1e-3)
