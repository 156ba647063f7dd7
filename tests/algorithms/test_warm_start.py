import json
import shutil
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
from odd_envs import EAST
from robots import REINFORCE, SLIDER, assert_refused, write_files
from support import QUICK_RUN, settings_for, timeless_rows

from dpi_cli import api
from dpi_cli.algorithms.imitation.loading import load_expert
from dpi_cli.core.structure import Structure
from dpi_cli.core.task import NOMINAL
from dpi_cli.policies.stochastic import GaussianPolicy
from dpi_cli.policies.storage import load_policy


class TwoSensors(Structure):
    complete = relabel = None


def test_an_earlier_runs_weights_are_copied_and_survive_the_first_batch(dpi, tmp_path):
    assert dpi("train", *QUICK_RUN, "iterations=3", "out=first").code == 0
    assert dpi("train", *QUICK_RUN, "start=first", "iterations=1", "out=second").code == 0
    start = timeless_rows("second")[0]
    handed_over = json.loads(Path("first/summary.json").read_text())
    assert handed_over["hand_over"]["policy"] == "best"
    assert (start["steps"], start["eval_cost"]) == (0, handed_over["best_eval_cost"])

    controller = load_policy(tmp_path / "first" / "policy.safetensors").policy
    observations = np.random.default_rng(0).normal(1, 0.1, (50, 4)).astype(np.float32)
    adapt = jax.jit(lambda own, seen: GaussianPolicy.around(own, 0.5).adapted_to(seen, np.ones(50, bool), 1.0))
    adapted = adapt(controller, observations).controller
    np.testing.assert_allclose(adapted.normalizer.mean, observations.mean(0), rtol=1e-5)
    np.testing.assert_allclose(adapted(observations), controller(observations), atol=1e-4)

    assert_refused(dpi("train", *SLIDER, "algo=trpo_gae", "start=first"), "4 observations")
    assert_refused(dpi("train", "env=cartpole", *REINFORCE, "start=first"), "cannot begin with another policy")
    shutil.rmtree("first")
    assert dpi("train", *QUICK_RUN, "iterations=3", "seed=1", "out=first").code == 0
    assert_refused(dpi("train", *QUICK_RUN, "start=first", "iterations=1", "out=second"), "start.")


def test_the_imitation_of_an_unstable_systems_expert_holds_it(dpi):
    """The learner strays far beyond the expert's states, so the normaliser must follow the labels."""
    assert dpi("train", "env=helicopter_hover", "algo=trpo_gae", "start=builtin", "iterations=0", "out=run").code == 0
    row = timeless_rows("run")[0]
    assert (row["steps"], row["episodes"]) == (4000, 40)
    assert row["eval_cost"] < 60  # the expert's is 35


@pytest.mark.parametrize(
    ("environment", "action", "observations", "expected"),
    [
        (SLIDER, "[-observation[0]]", [[0.6, 0.1], [0.8, 0.1]], [[-0.6], [-0.8]]),
        (("env=gym", "env.id=CartPole-v1"), "observation[3] > 0", [[0, 0, 0, 0.2], [0, 0, 0, -0.2]], [1, 0]),
    ],
    ids=["continuous", "discrete"],
)
def test_an_expert_is_imitated_within_the_budget(dpi, tmp_path, environment, action, observations, expected):
    write_files(tmp_path, {"teacher.py": f"def act(observation):\n    return {action}\n"})
    words = ("train", *environment, "algo=trpo_gae", "start=teacher.py:act", "start.steps=800", "eval.episodes=3")
    assert_refused(dpi(*words, "steps=0"), "takes 800 steps")
    assert dpi(*words, "iterations=0", "out=run").code == 0
    assert 0 < timeless_rows("run")[0]["steps"] <= 800
    np.testing.assert_allclose(api.load_policy("run")(observations), expected, atol=0.05)


def test_experts_and_earlier_runs_see_raw_values_where_the_task_subtracts_an_origin(dpi, tmp_path):
    write_files(tmp_path, {"teacher.py": f"def act(observation):\n    return [0.5 * ({EAST} - observation[0])]\n"})
    far = "env=gym", "env.id=odd_envs:OddCart-v0", "env.kwargs.odd=far", "eval.episodes=2"
    observations = np.array([[EAST - 0.3, 0.0], [EAST + 0.1, 0.0]])
    linear = "algo=dagger", "algo.hidden=[]", "iterations=1"
    assert dpi("train", *far, *linear, "algo.expert=teacher.py:act", "out=run").code == 0
    np.testing.assert_allclose(api.load_policy("run")(observations), [[0.15], [-0.05]], atol=1e-4)

    settings = settings_for(*far, *linear, "algo.expert=run")
    with settings.env.build((EAST + 3, 0.0)) as task:
        expert = load_expert(settings.algo, task).expert
        actions = expert.decide(np.float32(observations - [EAST + 3, 0]), np.zeros(2, int), np.ones(2, bool))
    np.testing.assert_allclose(actions, [[0.15], [-0.05]], atol=1e-4)


@pytest.mark.parametrize("hidden", ["[]", "[8]"])
def test_neither_the_expert_nor_the_learner_reads_beyond_the_sensed_entries(dpi, tmp_path, hidden):
    write_files(tmp_path, {"teacher.py": "def act(observation):\n    return observation @ [1.0, -2.0]\n"})
    settings = settings_for("env=cartpole", "algo=dagger", "algo.expert=teacher.py:act", f"algo.hidden={hidden}")
    structure = TwoSensors(2, np.zeros(4, np.float32), (0, 1, 2, 3), (0, 1, 2, 3))
    task = eqx.tree_at(lambda task: task.spec.structure, settings.env.build(), structure, is_leaf=lambda x: x is None)
    algorithm, key = settings.algo.build(task.spec), jax.random.key(0)
    sampler, state = algorithm.sampler(task, NOMINAL), algorithm.init(1, key)
    batch = sampler.sample(state.controller, sampler.start(key), 1, key)[1].batch
    controller = algorithm.step(state, batch, key)[0].controller
    sensed = batch.demonstrations.observations[:5, :2]
    np.testing.assert_allclose(controller(np.c_[sensed, np.full((5, 2), 1e3)])[:, 0], sensed @ [1, -2], atol=0.3)
