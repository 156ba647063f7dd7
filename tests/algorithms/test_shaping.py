"""What the neural method makes of each kind of cost."""

import functools

import jax
import numpy as np
import pytest

from dpi_cli.algorithms.neural.novelty import NoveltyBonus
from dpi_cli.algorithms.neural.settings import NeuralSettings
from dpi_cli.algorithms.neural.shaping import Shaping, log_cost
from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.cost import CostSum, QuadraticCost
from dpi_cli.core.task import TaskSpec
from dpi_cli.dynamics.model import Transitions
from dpi_cli.dynamics.settings import WorldModelSettings
from dpi_cli.networks.normalizer import Normalizer

ROWS = 1000
MODEL = WorldModelSettings(hidden=(16,), updates=400, memory=ROWS)
SETTINGS = NeuralSettings(name="", schema="", model=MODEL, novelty_steps=2 * ROWS)
STATES, ACTIONS = np.random.default_rng(0).uniform(-1, 1, (2, ROWS)).astype(np.float32)


@functools.partial(jax.jit, static_argnames="known")
def measured(costs, terminated=False, known=None):
    """The shaping after these costs, and the model's prediction of them."""
    squares = QuadraticCost(np.ones(1), np.zeros(1), 0.0)
    cost = {"squares": squares, "other": CostSum((squares,)), None: None}[known]
    spec = TaskSpec(("x",), -np.ones(1), np.ones(1), horizon=10, control_period=1.0, cost=cost)
    inputs, key, ends = np.c_[STATES, ACTIONS], jax.random.key(0), (np.arange(ROWS) == 0) & terminated
    rows = Transitions(inputs, ACTIONS[:, None], np.ones(ROWS, bool), costs, ends, np.arange(ROWS))
    batch = jax.tree.map(lambda values: jax.numpy.array(values)[None], rows)
    model, _ = WorldModel.random(MODEL, spec, key).fit(MODEL, batch, Normalizer.identity(1), key)
    return Shaping.measure(model, SETTINGS, spec, key), model.dynamics.predict(inputs)[:, -1]


@pytest.mark.parametrize(
    ("costs", "terminated", "slope_share", "novelty"),
    [
        (STATES + ACTIONS**2, False, 1, 0),
        (ACTIONS**2, False, 1, 0.5),
        (ACTIONS**2, True, 1, 0),
        (0 * STATES, False, 0, 0.5),
        (np.float32(STATES > 0.5), False, 0, 0),
    ],
    ids=["dense", "effort alone", "effort, once an episode has ended", "never rewarded", "a step"],
)
def test_slopes_and_novelty_follow_from_the_costs(costs, terminated, slope_share, novelty):
    shaping, _ = measured(costs, terminated)
    assert shaping.slope_weight == pytest.approx(slope_share * SETTINGS.critic.slope_weight)
    assert shaping.novelty == pytest.approx(novelty, abs=0.1)
    assert shaping.cost_unit == 0


def test_a_reward_that_is_rare_everywhere_is_not_taken_for_an_outlier():
    costs = -np.float32((STATES > 0) & (np.arange(ROWS) % 5 == 0))
    assert measured(costs)[1][STATES > 0.2].mean() < -0.08  # the mean is -0.2, and the median 0


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_sum_of_squares_is_learned_on_in_units_of_its_lower_quartile(scale):
    shaping, _ = measured(scale * STATES**2, known="squares")
    assert shaping.cost_unit == pytest.approx(scale * SETTINGS.log_cost / 16, rel=0.25)
    assert shaping.cost_scale == pytest.approx(np.log1p(scale * STATES**2 / shaping.cost_unit).std(), rel=0.05)


@pytest.mark.parametrize(
    ("costs", "terminated", "known"),
    [
        (STATES**2, True, "squares"),
        (STATES**2 - 0.1, False, "squares"),
        (0 * STATES, False, "squares"),
        (STATES**2, False, "other"),
    ],
)
def test_a_cost_that_may_hold_penalties_or_rewards_is_left_as_it_is(costs, terminated, known):
    shaping, _ = measured(costs, terminated, known=known)
    assert shaping.cost_unit == 0
    assert shaping.cost_mean == pytest.approx(costs.mean(), abs=1e-5)


@pytest.mark.parametrize("unit", [0.0, 0.1])
def test_the_log_cost_and_its_gradient(unit):
    costs = np.linspace(-5, 5, 11, dtype=np.float32)
    values, gradients = jax.vmap(jax.value_and_grad(log_cost), (0, None))(costs, unit)
    np.testing.assert_allclose(values, np.sign(costs) * np.log1p(abs(costs) / unit) if unit else costs, rtol=1e-5)
    np.testing.assert_allclose(gradients, 1 / (abs(costs) + unit) if unit else 1, rtol=1e-5)


def test_the_novelty_bonus_rises_away_from_the_data_along_the_chosen_entries():
    visited = np.random.default_rng(0).normal(size=(2000, 3)).astype(np.float32)
    bonus = jax.jit(NoveltyBonus.fit)(visited, np.array([1.0, 1, 0]), 0.5)
    centre, outside, ignored = bonus(np.array([[0, 0, 0], [5, 0, 0], [0, 0, 5]], np.float32))
    assert (bonus(visited).mean(), bonus(visited).std()) == pytest.approx((0, 0.5), abs=1e-3)
    assert outside > centre + 1
    assert ignored == pytest.approx(centre)
