"""The claims of Convergence of Value Aggregation, on its own example."""

import numpy as np
import pytest
from imitation_runs import column, rows_of
from support import timeless_rows


def two_stage(theta, *words, rounds=60):
    return rows_of("env=two_stage", f"env.theta={theta}", "algo.memory=50000", f"iterations={rounds}", *words)


def exponent(costs):
    """The power of N in the cost of policy N, over the second half of the run."""
    numbers = np.arange(1, len(costs) + 1)
    return np.polyfit(np.log(numbers[len(costs) // 2 :]), np.log(costs[len(costs) // 2 :]), 1)[0]


def leaders(theta, count):
    iterates = [1.0]
    while len(iterates) < count:
        iterates.append(theta * np.mean(iterates))
    return np.array(iterates)


def test_the_papers_iterates(dpi):
    assert dpi("train", "env=two_stage", "algo.regularization=0", "iterations=3", "out=run").code == 0
    rows = timeless_rows("run")
    assert [row["eval_x"] for row in rows] == [1, 10, 55, 220]
    assert [row["eval_cost"] for row in rows] == [81 * x**2 for x in (1, 10, 55, 220)]
    assert [row["mean_cost"] for row in rows] == [81 * x**2 for x in (1, 5.5, 22, 71.5)]
    assert [row["expert_cost"] for row in rows] == [0, 0, 0, 0]


@pytest.mark.parametrize("theta", [0.3, 0.8, 1.5])
def test_the_last_policy_follows_the_rate_of_theorems_2_and_3(theta):
    assert exponent(column(two_stage(theta, "algo.regularization=0"), "eval_cost")) == pytest.approx(
        2 * (theta - 1), abs=0.04
    )


@pytest.mark.parametrize(
    ("cure", "remaining"),
    [
        (("algo.regularization=0", "algo.mixing=0.7"), 1.2),
        (("algo.regularization=0", "algo.mixing=0.8"), 0.8),
        (("algo.regularization=2.2",), 1.25),
        (("algo.regularization=4",), 0.8),
        (("algo.regularization=2.2", "algo.regularizer=action"), 1.25),
        (("algo.regularization=4", "algo.regularizer=action"), 0.8),
    ],
)
def test_each_cure_works_past_its_threshold_and_not_before(cure, remaining):
    """With theta = 4 the thresholds are q = 3/4 and lambda = 3."""
    iterates = column(two_stage(4, *cure, rounds=15), "eval_x")
    np.testing.assert_allclose(iterates, leaders(remaining, 16), rtol=1e-5)
    assert np.all(np.sign(np.diff(iterates)) == np.sign(remaining - 1))


def test_decaying_mixing_only_puts_divergence_off():
    rows = two_stage(2, "algo.regularization=0", "algo.mixing=0.8", "algo.mixing_decay=0.5", rounds=8)
    assert column(rows, "mixing")[1:4].tolist() == [0.8, 0.4, 0.2]
    np.testing.assert_allclose(column(rows, "eval_x")[1:3], [0.4, (0.4 + 0.6 * 2 * 0.4) / 2], rtol=1e-6)
    assert np.all(np.diff(column(rows, "eval_x")[2:]) > 0)
    assert column(rows, "expert_steps")[1:4].tolist() == [160, 240, 280]


@pytest.mark.parametrize("theta", [-3, 0.1, 0.7, 2, 10, 1000])
def test_theta_is_measured_and_the_default_converges(theta):
    rows = two_stage(theta, rounds=12)
    np.testing.assert_allclose(column(rows, "theta")[2:], abs(theta), rtol=1e-4)
    np.testing.assert_allclose(column(rows, "regularization")[2:], max(abs(theta) / 0.4 - 1, 0), rtol=1e-4)
    assert np.all(np.diff(np.abs(column(rows, "eval_x")[4:])) <= 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_theta_is_measured_through_noise(seed):
    assert two_stage(3, "env.noise=1", f"seed={seed}", rounds=15)[-1]["theta"] == pytest.approx(3, rel=0.1)


def test_dagger_halves_theta_because_it_also_imitates_the_first_stage():
    rows = two_stage(10, "algo=dagger", "algo.regularization=0", rounds=4)
    np.testing.assert_allclose(column(rows, "eval_x"), leaders(5, 5), rtol=1e-6)


def test_rollouts_give_the_same_iterates_as_the_value_function():
    rows = two_stage(
        2, "algo.regularization=0", "algo.cost_to_go.source=rollouts", "algo.cost_to_go.probe=0.5", rounds=3
    )
    np.testing.assert_allclose(column(rows, "eval_x"), leaders(2, 4), rtol=1e-5)
    # An episode has 2 steps, 3 branches of 2 steps and 3 of 1. The expert acts once in each of the longer branches.
    assert [rows[1][name] for name in ("steps", "labels", "expert_steps", "expert_queries")] == [1100, 200, 300, 500]


def test_aggrevated_steps_within_its_trust_region_and_is_held_too():
    plain = column(two_stage(10, "algo=aggrevated", "algo.regularization=0", rounds=6), "eval_x")
    np.testing.assert_allclose(np.diff(plain), 0.5 / np.sqrt(np.arange(1, 7)), rtol=0.1)
    assert abs(two_stage(10, "algo=aggrevated", rounds=12)[-1]["eval_x"]) < 0.01


def test_growing_samples_speed_up_a_noisy_problem_as_in_theorem_4():
    words = "env.noise=30", "algo.regularization=0", "algo.episodes=1", "algo.initial_action=0"

    def excess(growth):
        runs = [two_stage(0.2, *words, f"algo.growth={growth}", f"seed={seed}", rounds=12) for seed in range(10)]
        assert column(runs[0], "episodes")[-1] == sum(n**growth for n in range(1, 13))
        assert runs[0][-1]["eval_cost"] == pytest.approx(900 + (0.8 * runs[0][-1]["eval_x"]) ** 2)
        return np.mean([column(rows, "eval_cost") - 900 for rows in runs], 0)

    constant, growing = excess(0), excess(1)
    assert constant[12] < constant[2] / 2
    assert growing[12] < constant[12] / 3


def test_a_network_is_measured_and_held_too():
    rows = two_stage(3, "algo.hidden=[64,64]", rounds=8)
    assert rows[-1]["theta"] == pytest.approx(3, rel=0.02)
    assert rows[-1]["regularization"] == pytest.approx(6.5, rel=0.03)
    assert 0 < rows[-1]["eval_x"] < min(rows[2]["eval_x"], 1)
