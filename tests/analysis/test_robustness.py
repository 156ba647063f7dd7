import json

import jax
import numpy as np
import pytest
from robots import REINFORCE, SLIDER, assert_refused, write_robot
from support import settings_for

from dpi_cli.analysis.robustness import Axis, Grid, Robustness, measure
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.policies.controller import ActionTransform, Controller
from dpi_cli.tasks.delayed import delayed

ACTIONS = np.array([[1.0], [-1.0], [0.5], [0.25], [0.0]], np.float32)
TWO_LATE = ACTIONS[[0, 0, 0, 1, 2]]


def test_a_delayed_simulator_gets_each_action_late():
    task = settings_for(*SLIDER, "algo=trpo_gae").env.build()
    late, prompt = delayed(task, 2).simulator({}), task.simulator({})
    for seed in (0, 1):
        late.reset(seed), prompt.reset(seed)
        assert [late.step(action)[1] for action in ACTIONS] == [prompt.step(action)[1] for action in TWO_LATE]


def test_a_delayed_jax_task_gets_each_action_late():
    task, key = settings_for("env=cartpole", "algo=trpo_gae").env.build(), jax.random.key(0)

    def end(task, actions):
        def step(state, action):
            return task.advance(task.nominal, state, action, key), None

        return jax.jit(lambda: task.observe(jax.lax.scan(step, task.reset(task.nominal, key), actions)[0]))()

    np.testing.assert_allclose(end(delayed(task, 2), ACTIONS), end(task, TWO_LATE), rtol=1e-6)


def test_delay_and_noise_hurt_a_deadbeat_controller_on_paired_episodes():
    task = settings_for(*SLIDER, "algo=trpo_gae", "env.horizon=40").env.build()
    network = Mlp((np.array([[-10.0], [0.0]], np.float32),), (np.zeros(1, np.float32),), "tanh")
    policy = jax.device_get(Controller(Normalizer.identity(2), network, ActionTransform.for_task(task.spec, "clip")))
    result = measure(task, policy, [(Axis("delay", [0, 3]), Axis("noise", [0, 1]))], 4, 0, None)
    ((calm, noisy), (late, _)) = result.grids[0].costs
    starts = result.idle / 40
    np.testing.assert_allclose(calm, np.maximum(starts[:, None] - 0.1 * np.arange(1, 41), 0).sum(1), atol=1e-4)
    assert len(set(starts)) == 4
    assert (noisy > calm + 1).all()
    assert (late > calm + 3).all()
    assert result.threshold == pytest.approx(np.sqrt(calm.mean() * result.idle.mean()))


def test_a_broken_episode_fails_and_is_the_worst_case():
    grid = Grid((Axis("mass", [1, 2, 3]),), np.array([[1, 1], [1, np.nan], [50, 9]]))
    result = Robustness(np.ones(2), np.full(2, 100), 10, [grid])
    assert (result.failure_rate(), result.worst_case()[1]) == (pytest.approx(2 / 6), (1,))


def test_the_command_scores_a_mass_by_friction_grid(dpi, tmp_path):
    assert dpi("train", *write_robot(tmp_path), *REINFORCE, "steps=0", "out=run").code == 0
    words = ("--factors", "0.5,1", "--delays", "0", "--noises", "0", "--episodes", "4")
    result = dpi("robustness", "run", *words)
    for phrase in ("mass x0.5", "friction x1", "Failure rate:", "Worst case:", "no better than holding still"):
        assert phrase in result.out
    scores = json.loads((tmp_path / "run" / "robustness.json").read_text())
    by_condition = {tuple(entry["condition"].values()): entry["episodes"] for entry in scores["conditions"]}
    # Nothing touches anything, so friction changes no episode if the seeds are paired.
    assert by_condition[1, 0.5] == by_condition[1, 1] == by_condition[0, 0] != by_condition[0.5, 1]
    assert scores["nominal"]["mean"] == pytest.approx(json.loads(dpi("eval", "run", "--json").out)["eval_cost"])
    assert (tmp_path / "run" / "robustness.png").read_bytes().startswith(b"\x89PNG")
    assert "Failure rate: 100.0%" in dpi("robustness", "run", *words, "--fail-at", "0").out
    assert_refused(dpi("robustness", "run", "--parameters", "mas"), "Did you mean 'mass'?")
    assert_refused(dpi("robustness", "run", "--delays", "0.5"), "whole numbers")
