import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpi_cli.numerics.multiplier import MOST_TRIALS, search_multiplier
from dpi_cli.numerics.riccati import Stage, backward_pass

HORIZON, STATES = 6, 3
solve = jax.jit(backward_pass)
seeded = settings(max_examples=15, deadline=None, derandomize=True, database=None)


def random_problem(seed, actions):
    random, size = np.random.default_rng(seed), STATES + actions
    roots = random.normal(size=(HORIZON, size, size))
    stages = Stage(
        0.5 * random.normal(size=(HORIZON, STATES, size)),
        random.normal(size=(HORIZON, STATES)),
        random.normal(size=(HORIZON, size)),
        roots @ roots.swapaxes(1, 2),
    )
    return stages, random.uniform(0.3, 1.5, actions)


def dense_problem(stages, noise, penalty, discount, start):
    """The whole problem as one quadratic in the stacked actions. The first action pays no penalty here."""
    actions = len(noise)
    hessian, gradient = np.zeros((HORIZON * actions,) * 2), np.zeros(HORIZON * actions)
    state_map, state = np.zeros((STATES, HORIZON * actions)), start
    for time in range(HORIZON):
        action_map = np.eye(actions, HORIZON * actions, time * actions)
        joint_map, joint = np.vstack([state_map, action_map]), np.r_[state, np.zeros(actions)]
        own = joint_map.T @ stages.hessian[time] @ joint_map
        hessian += discount**time * (own + (time > 0) * penalty * action_map.T @ np.diag(noise**-2) @ action_map)
        gradient += discount**time * joint_map.T @ (stages.gradient[time] + stages.hessian[time] @ joint)
        state_map, state = stages.transition[time] @ joint_map, stages.transition[time] @ joint + stages.drift[time]
    return gradient, hessian


@pytest.mark.parametrize("actions", [2, 11])
@seeded
@given(seed=st.integers(0, 10**6), temperature=st.floats(0.05, 20), discount=st.floats(0.5, 1))
def test_the_expert_matches_a_dense_solve(actions, seed, temperature, discount):
    stages, noise = random_problem(seed, actions)
    solution, start = solve(stages, noise, temperature, discount), np.random.default_rng(seed).normal(size=STATES)
    gradient, hessian = dense_problem(stages, noise, 1 / temperature, discount, start)
    hessian[:actions, :actions] += np.diag(noise**-2) / temperature
    state, planned = start, []
    for time in range(HORIZON):
        planned.append(solution.feedback[time] @ state + solution.feedforward[time])
        state = stages.transition[time] @ np.r_[state, planned[-1]] + stages.drift[time]
    np.testing.assert_allclose(np.ravel(planned), -np.linalg.solve(hessian, gradient), rtol=2e-3, atol=2e-3)

    covariance = np.linalg.inv(hessian)[:actions, :actions] / temperature
    np.testing.assert_allclose(solution.covariance[0], covariance, rtol=2e-3, atol=1e-4)
    whitened = covariance / np.outer(noise, noise)
    distance = np.sum((np.asarray(solution.feedforward[0]) / noise) ** 2)
    kl = 0.5 * (np.trace(whitened) + distance - actions - np.linalg.slogdet(whitened)[1])
    assert solution.kl[0] == pytest.approx(kl, rel=2e-3)


def test_temperature_zero_gives_the_policys_own_gradient():
    stages, noise = random_problem(0, 2)
    solution = solve(stages, noise, 0.0, 0.9)
    gradient, hessian = dense_problem(stages, noise, 0.0, 0.9, np.zeros(STATES))
    assert not np.any(solution.feedforward) and not np.any(solution.kl)
    np.testing.assert_allclose(solution.cost_to_go.gradient[0, STATES:], gradient[:2], rtol=1e-4)
    np.testing.assert_allclose(solution.cost_to_go.hessian[0, STATES:, STATES:], hessian[:2, :2], rtol=1e-4)


def test_a_problem_that_is_not_convex_reports_nan():
    stages, noise = random_problem(0, 2)
    assert np.isnan(solve(stages._replace(hessian=-stages.hessian), noise, 100.0, 1.0).kl).any()


@jax.jit
def search(size, warm_start, broken_below):
    return search_multiplier(lambda mu: (jnp.where(mu < broken_below, jnp.nan, size / mu**2), 2 * mu), 0.3, warm_start)


@seeded
@given(exponent=st.floats(-8, 12), warm_exponent=st.floats(-9, 14))
def test_the_multiplier_search_meets_its_target(exponent, warm_exponent):
    found = search(10.0**exponent, 10.0**warm_exponent, 0.0)
    assert found.feasible and 0.27 <= found.kl <= 0.33
    assert found.expert == 2 * found.multiplier


def test_the_multiplier_search_ends_when_no_multiplier_meets_the_target():
    converged, hopeless, partly_broken = search(0.0, 1.0, 0.0), search(1.0, 1.0, np.inf), search(1.0, 0.01, 50.0)
    assert converged.feasible and converged.kl == 0
    assert not hopeless.feasible
    assert partly_broken.feasible and 50 <= partly_broken.multiplier < 52
    assert max(converged.trials, hopeless.trials, partly_broken.trials) <= MOST_TRIALS
