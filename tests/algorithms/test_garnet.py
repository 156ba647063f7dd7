import json

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from support import settings_for, timeless_rows

from dpi_cli.algorithms.tabular.update import binary_features, classify, mix, search_step
from dpi_cli.core.finite import TablePolicy
from dpi_cli.core.keys import Purpose, derive_key
from dpi_cli.core.rollouts import Plan
from dpi_cli.dynamics.counts import Counts
from dpi_cli.numerics import bellman

STATES, ACTIONS = 12, 3
SMALL = ("env=garnet", f"env.states={STATES}", f"env.actions={ACTIONS}", "env.branching=3")
RUN = ("env=garnet", "env.states=200", "algo.features=one_hot", "algo.step=0.5")


def garnet(*words, seed=0):
    return settings_for(*SMALL, *words).env.for_seed(seed).build()


def dense(mdp):
    transitions = np.zeros((STATES, ACTIONS, STATES))
    _, states, actions = np.indices(mdp.successors.shape)
    np.add.at(transitions, (states, actions, np.asarray(mdp.successors)), np.asarray(mdp.probabilities))
    return transitions


def dense_values(mdp, policy, extra_cost=0):
    chain = np.einsum("sa,sat->st", policy, dense(mdp))
    costs = (policy * np.asarray(mdp.costs)).sum(1) + extra_cost
    return np.linalg.solve(np.eye(STATES) - mdp.discount * chain, costs)


def random_policy(seed):
    return np.random.default_rng(seed).dirichlet(np.ones(ACTIONS), STATES)


def test_each_seed_draws_its_own_mdp_unless_one_is_named():
    first, second, named = garnet().mdp, garnet(seed=1).mdp, garnet("env.instance=0", seed=1).mdp
    assert not np.array_equal(first.costs, second.costs)
    assert np.array_equal(first.costs, named.costs)
    assert np.all((dense(first) > 0).sum(-1) == 3)
    assert np.all(dense(first).sum(-1) == 1)


@pytest.mark.parametrize(("seed", "discount"), [(0, 0.0), (1, 0.9), (2, 0.99), (3, 0.9999)])
def test_exact_cost_and_optimum_match_a_dense_solve_and_a_linear_program(seed, discount):
    task, policy = garnet(f"env.discount={discount}", seed=seed), random_policy(seed)
    figures = task.exact_metrics(TablePolicy(jnp.asarray(policy)))
    assert figures["cost"] == pytest.approx(dense_values(task.mdp, policy).mean(), rel=1e-7)
    constraints = (np.eye(STATES)[:, None] - discount * dense(task.mdp)).reshape(-1, STATES)
    program = scipy.optimize.linprog(-np.ones(STATES) / STATES, constraints, np.ravel(task.mdp.costs))
    assert figures["optimum"] == pytest.approx(-program.fun, rel=1e-7)


def test_disadvantages_match_a_dense_solve():
    mdp, policy = garnet().mdp, random_policy(0)
    values = dense_values(mdp, policy)
    expected = mdp.costs + mdp.discount * dense(mdp) @ values - values[:, None]
    np.testing.assert_allclose(bellman.disadvantages(mdp, jnp.asarray(policy)), expected, atol=5e-5)


@pytest.mark.parametrize("multiplier", [1e-6, 0.1, 3.0])
def test_the_regularized_policy_is_greedy_for_its_own_regularized_values(multiplier):
    mdp, reference = garnet().mdp, random_policy(1)
    reference[0] = [0, 0, 1]
    policy, kl = bellman.regularized_policy(mdp, jnp.asarray(reference), multiplier)
    policy = np.asarray(policy, float) / np.asarray(policy, float).sum(1, keepdims=True)
    np.testing.assert_allclose(kl, scipy.special.rel_entr(policy, reference).sum(1), atol=1e-5)
    action_values = np.asarray(mdp.costs) + mdp.discount * dense(mdp) @ dense_values(mdp, policy, multiplier * kl)
    with np.errstate(divide="ignore"):
        greedy = scipy.special.softmax(np.log(reference) - action_values / multiplier, 1)
    np.testing.assert_allclose(policy, greedy, atol=2e-4)


def test_counts_of_rollouts_equal_a_dense_tally_and_approach_the_true_mdp():
    task, policy, key = garnet(), random_policy(2) / 2 + 0.5 / ACTIONS, derive_key(0, 0, Purpose.COLLECT)
    collector = task.collector(Plan(2000, 100))
    rollouts = collector.collect(TablePolicy(jnp.asarray(policy)), collector.start(key), key)[1]
    triples = [
        np.ravel(part).astype(int) for part in (rollouts.observations, rollouts.actions, rollouts.next_observations)
    ]
    counts, tally = Counts.empty(3, STATES, ACTIONS), np.zeros((STATES, ACTIONS, STATES))
    for rows in (slice(30), slice(30, None)):
        counts = counts.added(*(part[rows] for part in triples))
    np.add.at(tally, tuple(triples), 1)
    model = dense(counts.mdp(task.mdp.costs, 0.99))
    np.testing.assert_allclose(model, tally / tally.sum(-1, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(model, dense(task.mdp), atol=0.06)
    np.testing.assert_allclose(tally.sum(-1) / tally.sum((1, 2))[:, None], policy, atol=0.03)
    np.testing.assert_array_equal(np.ravel(rollouts.costs), np.asarray(task.mdp.costs)[triples[0], triples[1]])


def test_the_classifier_is_least_squares_on_the_visited_states():
    generator, policy = np.random.default_rng(0), random_policy(0)
    costs, visited = generator.normal(size=(STATES, ACTIONS)), generator.integers(STATES - 1, size=60)
    weights = jnp.asarray(np.bincount(visited, minlength=STATES) / 60)
    design = np.array([[*map(int, f"{state:04b}"), 1] for state in range(STATES)])
    assert binary_features(STATES).shape == design.shape
    predicted = design @ np.linalg.lstsq(design[visited], costs[visited])[0]
    assert np.array_equal(classify(costs, weights, "binary", policy), np.eye(ACTIONS)[predicted.argmin(1)])
    expected = np.where(weights[:, None] > 0, np.eye(ACTIONS)[costs.argmin(1)], policy)
    np.testing.assert_allclose(classify(costs, weights, "one_hot", policy), expected, rtol=1e-6)


def test_the_line_search_takes_the_best_halving():
    mdp, steps = garnet().mdp, 0.5 ** np.arange(11)
    for seed in range(3):
        policy, classifier = random_policy(seed), np.eye(ACTIONS)[random_policy(seed + 9).argmax(1)]
        costs = [dense_values(mdp, (1 - step) * policy + step * classifier).mean() for step in steps]
        step = search_step(mdp, jnp.asarray(policy), jnp.asarray(classifier))
        assert step == steps[np.argmin(costs)]
        assert np.abs(mix(policy, classifier, step) - policy).sum(1).max() / 2 <= step + 1e-6


def test_the_expert_keeps_its_trust_region_and_the_run_nears_the_optimum(dpi):
    assert dpi("train", *RUN, "iterations=5", "out=run").out.startswith("aggrevated_vi on garnet")
    assert dpi("train", *RUN, "iterations=12", "out=run").code == 0
    assert dpi("train", *RUN, "iterations=12", "out=unbroken").code == 0
    first, *_, last = rows = timeless_rows("run")
    assert rows == timeless_rows("unbroken")
    assert 0.09 <= rows[1]["expert_kl"] <= 0.11
    assert max(row["expert_kl"] for row in rows[1:]) <= 0.11
    assert 0 <= last["eval_cost"] - last["eval_optimum"] < 0.05 * (first["eval_cost"] - last["eval_optimum"])
    assert json.loads(dpi("eval", "run", "--json").out)["eval_cost"] == last["eval_cost"]


def test_cpi_is_the_same_algorithm_with_no_trust_region(dpi):
    dpi("train", *RUN, "algo=cpi", "iterations=4", "seed=3", "out=cpi")
    dpi("train", *RUN, "algo=aggrevated_vi", "algo.expert_kl=0", "iterations=4", "seed=3", "out=dual")
    rows = timeless_rows("cpi")
    assert rows == timeless_rows("dual")
    assert rows[-1]["eval_cost"] < 0.6 * rows[0]["eval_cost"]
    assert json.loads(dpi("eval", "cpi", "--json").out)["eval_cost"] == rows[-1]["eval_cost"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("env=cartpole", "algo=cpi"), "needs a finite MDP"),
        (("env=garnet", "env.states=3", "env.branching=4"), "env.branching"),
        (("env=garnet", "env.states=3000000", "env.actions=100"), "at most 30,000,000"),
        (("env=garnet", "env.discount=1"), "env.discount"),
        (("env=garnet", "algo.step=0"), "algo.step"),
        (("env=garnet", "algo.step=search"), "algo.step"),
    ],
)
def test_bad_settings_are_named(dpi, words, message):
    result = dpi("train", *words)
    assert result.code == 2
    assert message in result.err
