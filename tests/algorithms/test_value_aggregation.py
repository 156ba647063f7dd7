import json

import jax
import numpy as np
import pytest
import scipy.optimize
from imitation_runs import column, rows_of
from support import timeless_rows

from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace, Reservoir
from dpi_cli.algorithms.imitation.settings import FitSettings
from dpi_cli.algorithms.imitation.updates import Objective, fit_network, solve_linear
from dpi_cli.core.task import TaskSpec
from dpi_cli.networks.mlp import Mlp

SPEC = TaskSpec(("a", "b", "c"), -np.ones(2, np.float32), np.ones(2, np.float32), horizon=1)
BLANK = Mlp((np.zeros((3, 2), np.float32),), (np.zeros(2, np.float32),), "tanh")


def random_objective(seed, gain, coupled):
    generator = np.random.default_rng(seed)
    observations, factors = generator.normal(size=(80, 3)), generator.normal(size=(80, 2, 2))
    targets = (gain * (observations @ generator.normal(size=(3, 2)) + generator.normal(size=(80, 2)))).clip(-1, 1)
    curvatures = factors @ factors.transpose(0, 2, 1) * (1 if coupled else np.eye(2))
    labels = Labels.joined([Labels(observations, targets, targets, curvatures)])
    return Objective(labels, generator.uniform(0, 2, 80), LatentSpace.for_task(SPEC))


def least_by_search(objective):
    labels = objective.labels

    def loss(flat):
        outputs = np.c_[labels.observations, np.ones(labels.size)] @ flat.reshape(4, 2)
        errors = np.where(np.abs(labels.targets) == 1, outputs.clip(-1, 1), outputs) - labels.targets
        errors = np.where(outputs * labels.targets < -1, outputs - labels.targets, errors)
        return np.einsum("n,ni,nij,nj", objective.weights, errors, labels.curvatures, errors)

    return scipy.optimize.minimize(loss, np.zeros(8), tol=1e-10).x.reshape(4, 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("gain", "coupled"), [(0.1, True), (1.0, False)], ids=["coupled", "saturated"])
def test_the_linear_leader_is_the_minimum_and_adam_comes_near_it(seed, gain, coupled):
    objective = random_objective(seed, gain, coupled)
    expected = least_by_search(objective)
    np.testing.assert_allclose(np.vstack(jax.tree.leaves(solve_linear(BLANK, objective))), expected, atol=1e-4)
    fitted = fit_network(BLANK, objective, FitSettings(learning_rate=0.03), np.random.default_rng(0))
    np.testing.assert_allclose(np.vstack(jax.tree.leaves(fitted)), expected, atol=0.04)


def test_a_full_memory_holds_every_round_alike():
    aggregate, generator = Reservoir.empty(2000, 1, 1), np.random.default_rng(0)
    for number in range(10):
        labels = Labels.zeros(900, 1, 1)
        labels.observations[:] = number
        aggregate = aggregate.added(labels, generator)
        assert aggregate.kept.size == min(900 * (number + 1), 2000)
    np.testing.assert_allclose(np.bincount(aggregate.kept.observations[:, 0].astype(int)), 200, atol=50)


@pytest.mark.parametrize("algorithm", ["aggrevate", "dagger", "aggrevated"])
def test_a_network_learns_the_cartpole_from_the_built_in_expert(algorithm):
    first, *_, last = rows_of("env=cartpole", f"algo={algorithm}", "iterations=6")
    assert first["eval_cost"] > 1000 * last["expert_cost"]
    assert last["eval_cost"] < 1.5 * last["expert_cost"]
    assert last["eval_largest_angle"] < 0.2


def test_a_resumed_run_equals_an_unbroken_one(dpi):
    words = "train", "env=cartpole", "algo=aggrevate", "algo.episodes=1", "algo.growth=0.5", "algo.mixing=0.5"
    words += "algo.memory=300", "algo.unseen=[position]"
    for out, iterations in (("broken", 3), ("broken", 5), ("whole", 5)):
        assert dpi(*words, f"iterations={iterations}", f"out={out}").code == 0
    rows = timeless_rows("whole")
    assert timeless_rows("broken") == rows
    assert column(rows, "episodes").tolist() == [0, 1, 3, 5, 7, 10]
    assert rows[-1]["expert_steps"] == pytest.approx(100 + 450, abs=60)
    assert json.loads(dpi("eval", "broken", "--json").out)["eval_cost"] == rows[-1]["eval_cost"]


def test_behaviour_cloning_is_mixing_one_and_is_scored_unmixed():
    rows = rows_of("env=two_stage", "algo=dagger", "algo.mixing=1", "algo.regularization=0", "iterations=2")
    assert column(rows, "eval_cost").tolist() == [81, 0, 0]
    assert rows[-1]["expert_steps"] == rows[-1]["labels"] == rows[-1]["steps"] == 400
