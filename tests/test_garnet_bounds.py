"""The exact solvers behind the figure of Theorems 3.1 to 3.3, against linear programs and the product's own values."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

from dpi_cli.cli.compose import run_settings
from dpi_cli.tasks.builtin.garnet import draw_mdp, exact_cost


@pytest.fixture
def bounds(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "scripts")
    return importlib.import_module("garnet_bounds")


def least_within(policy, weights, disadvantages, radius):
    """The least weighted disadvantage within a weighted total variation. The variables are the rises and the falls."""
    spread, sums = np.repeat(weights, policy.shape[1]), np.kron(np.eye(len(policy)), np.ones(policy.shape[1]))
    slopes, limits = spread * disadvantages.ravel(), [(0, 1)] * policy.size + [(0, most) for most in policy.ravel()]
    balance = np.hstack([sums, -sums]), np.zeros(len(policy))
    program = scipy.optimize.linprog([*slopes, *-slopes], [[*spread, *spread]], [2 * radius], *balance, limits)
    return slopes @ policy.ravel() + program.fun


@pytest.mark.parametrize("radius", [0.02, 0.3])
def test_the_expert_and_the_update_are_the_optima_of_their_trust_regions(bounds, radius):
    mdp = bounds.garnet(3)
    policy = np.random.default_rng(0).dirichlet(np.ones(5), 50)
    step = bounds.Iteration.of(mdp, policy, radius, radius)
    visitation, disadvantages = mdp.visitation(policy), mdp.disadvantages(step.expert)
    assert np.abs(step.expert - policy).sum(1).max() / 2 == pytest.approx(radius)
    assert visitation @ np.abs(step.updated - policy).sum(1) / 2 == pytest.approx(radius)
    assert step.disadvantage == pytest.approx(least_within(policy, visitation, disadvantages, radius), abs=1e-8)
    for state in range(0, 50, 7):
        assert least_within(policy[[state]], [1.0], disadvantages[[state]], radius) == pytest.approx(0, abs=1e-8)
    # The performance difference lemma.
    assert visitation @ (policy * disadvantages).sum(1) == pytest.approx((1 - mdp.discount) * step.expert_gain)


def test_without_a_trust_region_the_expert_is_the_optimal_policy(bounds):
    mdp, optimum = bounds.garnet(3), exact_cost(draw_mdp(run_settings(bounds.PROBLEM).env, 3))
    assert mdp.cost(bounds.best_expert(mdp, np.full((50, 5), 0.2), 1)) == pytest.approx(optimum)


def test_theorem_3_2_as_printed_promises_twice_the_experts_gain_to_a_policy_that_cannot_move(bounds):
    mdp, policy = bounds.garnet(3), np.full((50, 5), 0.2)
    gain = mdp.cost(policy) - mdp.cost(bounds.best_expert(mdp, policy, bounds.RADIUS))
    assert bounds.update_bound(mdp, policy, 0) == pytest.approx({"real": 0, "bound": 2 * gain, "corrected bound": 0})


def test_the_command_draws_the_figure(bounds, tmp_path, capsys):
    bounds.main(["--problems", "1", "--out", str(tmp_path / "bounds.png")])
    assert "the corrected bound holds in 13 of 13 cases" in capsys.readouterr().out
    assert (tmp_path / "bounds.png").read_bytes().startswith(b"\x89PNG")
