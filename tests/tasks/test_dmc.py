import math

import numpy as np
import pytest
from robots import REINFORCE, assert_refused
from support import timeless_rows

from dpi_cli.tasks.dmc.settings import DmcSettings


def task_named(name, **settings):
    return DmcSettings(name="dmc", schema="", task=name, **settings).build()


@pytest.mark.parametrize(
    ("name", "theirs"), [("cartpole-swingup", ("cartpole", "swingup")), ("cup-catch", ("ball_in_cup", "catch"))]
)
def test_an_episode_is_the_suites_own_with_each_action_repeated(name, theirs):
    task = task_named(name, action_repeat=3)
    from dm_control import suite

    ours, theirs = task.simulator({}), suite.load(*theirs, task_kwargs={"random": 7})
    ours.reset(1)
    observation, step = ours.reset(7), theirs.reset()
    for action in np.random.default_rng(0).uniform(-1, 1, (task.spec.horizon, task.spec.action_size)):
        assert not step.last()
        observation, cost, *_ = ours.step(action)
        rewards = [(step := theirs.step(action)).reward for _ in range(3) if not step.last()]
        np.testing.assert_array_equal(observation, np.concatenate(list(step.observation.values())))
        assert -cost == pytest.approx(sum(rewards))
    assert step.last() and task.spec.control_period == pytest.approx(3 * theirs.control_timestep())


def test_a_heavier_body_accelerates_less_and_a_blow_up_is_named():
    task, speeds = task_named("cartpole-balance"), []
    for variant in ({}, {"mass": 2.0}):
        simulator = task.simulator(variant)
        speeds.append(-simulator.reset(0)[3] + simulator.step(np.ones(1))[0][3])
    assert speeds[0] == pytest.approx(2 * speeds[1], rel=0.02)
    simulator.data.qvel[:] = 1e12
    assert "blew up" in simulator.step(np.zeros(1))[1].reason
    simulator.reset(0)
    assert math.isfinite(simulator.step(np.zeros(1))[1])


def test_a_run_states_both_step_counts(dpi):
    words = ("env=dmc", "env.task=pendulum-swingup", "env.action_repeat=100", *REINFORCE, "iterations=1", "out=run")
    assert "10 steps and 1,000 simulator steps" in dpi("train", *words).out
    row = timeless_rows("run")[-1]
    assert row["simulator_steps"] == 100 * row["steps"] > 0


def test_an_unknown_task_gets_the_nearest(dpi):
    assert_refused(dpi("check", "env=dmc", "env.task=walker-runn"), "Did you mean 'walker-run'?")
