"""Cost-to-go from rollouts, and the quadratic Q that is fitted to it."""

from pathlib import Path

import jax
import numpy as np
import pytest
from support import settings_for, timeless_rows

from dpi_cli.algorithms.imitation.branching import MujocoBrancher, Visits
from dpi_cli.algorithms.imitation.experts import CheckedFunction, FunctionExpert
from dpi_cli.algorithms.imitation.labelling import cost_to_go_labeller
from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace
from dpi_cli.algorithms.imitation.loading import load_expert
from dpi_cli.algorithms.imitation.quadratic_q import fit_quadratic_q, regress_quadratic_q
from dpi_cli.core.keys import Purpose, derive_key
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.task import TaskSpec
from dpi_cli.tasks.mujoco.physics import copy_state

KEY = derive_key(0, 0, Purpose.COLLECT)


def swaying_expert(spec):
    gains = np.random.default_rng(0).normal(0, 0.1, (spec.observation_size, spec.action_size))
    return FunctionExpert(CheckedFunction("sway", lambda rows: [np.tanh(row @ gains) for row in rows], spec))


def visits_of(task, policy, times, variants=({},)):
    collector = task.collector(Plan(1, task.spec.horizon), variants)
    cursor, rollouts = collector.collect(policy, collector.start(KEY), KEY)
    which = np.repeat(np.arange(len(variants)), len(times))
    return Visits(jax.device_get(rollouts), cursor, which, 0 * which, np.tile(times, len(variants)))


def test_a_copy_made_during_contact_goes_on_bit_for_bit_and_leaves_the_original_alone():
    task = settings_for("env=hopper").env.build()
    original, undisturbed, branch = (task.simulator({}) for _ in range(3))
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (30, 3))
    for simulator in (original, undisturbed):
        simulator.reset(0)
        for action in actions[:10]:
            simulator.step(action)
    assert original.data.ncon > 0
    assert original.data.qacc_warmstart.any()
    branch.reset(1)
    copy_state(original, branch)
    assert np.array_equal(branch.data.qacc_warmstart, original.data.qacc_warmstart)
    futures = [[simulator.step(action)[0] for action in actions[10:]] for simulator in (branch, original, undisturbed)]
    assert np.array_equal(futures[0], futures[1])
    assert np.array_equal(futures[1], futures[2])


@pytest.mark.parametrize(
    "words",
    [
        ("env=hopper",),
        ("env=gym", "env.id=Ant-v5"),  # its reward reads positions that MuJoCo derived during the previous step
        ("env=gym", "env.id=InvertedPendulum-v5"),  # it terminates
    ],
)
def test_a_branch_that_takes_the_experts_action_costs_what_the_rest_of_its_episode_did(words):
    task, variants = settings_for(*words, "env.horizon=40").env.build(), ({}, {"mass": 1.3})
    expert = swaying_expert(task.spec)
    visits = visits_of(task, expert, [0, 3, 5], variants)
    taken = visits.rollouts.actions[visits.variants, 0, visits.times]
    brancher = MujocoBrancher(task, variants, expert, lookahead=40)
    costs, steps, _ = brancher(visits, np.stack([taken + 0.3, taken], 1), KEY)
    remaining = np.cumsum(visits.rollouts.costs[:, 0, ::-1], 1)[:, ::-1]
    np.testing.assert_allclose(costs[:, 1], remaining[visits.variants, visits.times], rtol=1e-5)
    assert np.any(costs[:, 0] != costs[:, 1])
    assert steps <= 2 * brancher.most_steps(3, 2)


def test_state_that_mujoco_does_not_hold_is_noticed(dpi):
    Path("still.py").write_text("def act(observation):\n    return [0.0]\n")
    words = "env=gym", "env.id=InvertedPendulum-v5", "env.wrappers=[TimeAwareObservation]", "algo.hidden=[]"
    result = dpi("train", *words, "algo=aggrevate", "algo.expert=still.py:act", "algo.cost_to_go.branch_states=2")
    assert result.code == 2
    assert "algo=dagger" in result.err


def test_rollouts_on_the_cartpole_find_the_quadratic_q_of_the_riccati_equation():
    labels = []
    for source in ("expert", "rollouts"):
        words = f"algo.cost_to_go.source={source}", "algo.cost_to_go.branch_states=100"
        settings = settings_for("env=cartpole", "algo=aggrevate", *words)
        task = settings.env.build()
        loaded = load_expert(settings.algo, task)
        labeller = cost_to_go_labeller("builtin", loaded, task, ({},), settings.algo.cost_to_go)
        visits = visits_of(task, loaded.expert, [2, 20, 90, 99])
        advised = labeller.space.encode(visits.rollouts.actions[0, 0, visits.times])
        labels.append(labeller(visits, advised, KEY))
    riccati, measured = labels
    np.testing.assert_allclose(measured.targets, riccati.targets, atol=2e-3)
    np.testing.assert_allclose(measured.curvatures, riccati.curvatures, rtol=0.02)
    assert measured.steps == 3 * (98 + 80 + 10 + 1)


@pytest.mark.parametrize(("down", "up"), [(-0.1, 0.1), (0.2, 0.1), (-0.1, -0.2)])
@pytest.mark.parametrize(
    ("cost", "shift", "curvature"),
    [
        (lambda offset: 7 + 3 * (offset - 0.04) ** 2, 0.04, 6),
        (lambda offset: 2 * offset, -0.1, 20),
        (lambda offset: 0 * offset, 0, 0),
        (lambda offset: np.where(offset == 0, 1, np.nan), 0, 0),
    ],
)
def test_a_quadratic_keeps_the_gradient_and_has_its_least_among_the_probes(down, up, cost, shift, curvature):
    fitted = fit_quadratic_q(cost(np.array([[0, down, up]])), np.array([[down]]), np.array([[up]]), 0.1)
    np.testing.assert_allclose(np.ravel(fitted), [shift, curvature], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_regression_spreads_a_real_slope_to_unmeasured_states_and_ignores_noise(seed):
    generator = np.random.default_rng(seed)
    labels = Labels.zeros(600, 3, 2)
    labels.observations[:] = generator.uniform(-1, 1, (600, 3))
    better, curvature = 0.05 + 0.04 * labels.observations[:, 0], np.exp(labels.observations[:, 1])
    labels.targets[::10] = np.c_[better[::10], generator.uniform(-0.1, 0.1, 60)]
    labels.curvatures[:] = np.nan
    labels.curvatures[::10] = 1e6 * curvature[::10, None, None] * np.eye(2)
    spec = TaskSpec(("a", "b", "c"), -np.ones(2, np.float32), np.ones(2, np.float32), horizon=1)
    completed = regress_quadratic_q(labels, LatentSpace.for_task(spec))
    np.testing.assert_allclose(completed.targets[:, 0], better, atol=0.006)
    assert np.abs(completed.targets[:, 1]).mean() < 0.4 * np.abs(labels.targets[::10, 1]).mean()
    np.testing.assert_allclose(completed.curvatures[:, 0, 0], curvature / np.median(curvature[::10]), rtol=0.15)


def test_aggrevate_imitates_through_branches_on_mujoco_within_its_budget(dpi):
    Path("balance.py").write_text("def act(state):\n    return [state @ [0.3, 6.0, 0.5, 1.0]]\n")
    words = "env=gym", "env.id=InvertedPendulum-v5", "env.horizon=100", "algo=aggrevate", "algo.hidden=[]"
    assert dpi("train", *words, "algo.expert=balance.py:act", "steps=6000", "eval.episodes=3", "out=run").code == 0
    first, *_, last = timeless_rows("run")
    assert first["eval_return"] < 50
    assert last["eval_return"] == last["expert_return"] == 100
    assert last["labels"] < last["expert_steps"] < last["steps"] <= 6000
