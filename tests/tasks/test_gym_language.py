import numpy as np
import pytest
from odd_envs import HORIZON, Cart
from robots import REINFORCE, assert_refused
from support import settings_for, timeless_rows

from dpi_cli import api

CART = ("env=gym", "env.id=odd_envs:OddCart-v0")
FOLLOWING = ("env.commands={goal:{range:[-1,1]}}", "env.cost={0:{target:command.goal}}")


def test_a_cart_follows_a_command_from_its_position_alone(dpi):
    words = (*CART, *FOLLOWING, "env.sensors=[0]", "env.history=3", "env.action.mode=offset", "env.eval_horizon=30")
    trpo = ("algo=trpo_gae", "algo.lanes=2", "algo.lane_steps=70", "algo.hidden=[8]", "env.kwargs.odd=info")
    assert dpi("train", *words, *trpo, "iterations=1", "out=run").code == 0
    row = timeless_rows("run")[-1]
    assert (row["eval_episode_length"], row["episodes"]) == (30, 2 * (70 // HORIZON))
    assert "eval_is_success" in row and not Cart.open
    assert dpi("export", "run").code == 0
    assert abs(api.load_policy("run")([0.3, -0.5])[0]) <= 0.5  # the position and the goal; a quarter of the range


def test_the_cost_is_on_the_distance_from_the_command():
    with settings_for(*CART, *FOLLOWING, "algo=trpo_gae").env.build() as task:
        observation = task.simulator({}).reset(0)
    values = dict(zip(task.spec.observation_names, observation, strict=True))
    assert task.spec.cost(observation, np.zeros(1)) == pytest.approx((values["0"] - values["command.goal"]) ** 2)


def test_a_centre_needs_no_more_of_the_language():
    spec = settings_for(*CART, "env.action.centre=0.25", "algo=trpo_gae").env.build().spec
    assert (spec.action_centre.tolist(), spec.structure) == ([0.25], None)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["env.action.pd={kp:1}"], "env=mjcf"),
        (["env.fail={0:{above:1}}"], "need env.cost"),
        (["env.kwargs.odd=far", "env.history=2"], "observation 0 (near 5000000)"),
        (["env.kwargs.odd=counts", "env.eval_horizon=30"], "after 7 steps"),
    ],
)
def test_what_cannot_be_right_is_refused(dpi, words, phrase):
    assert_refused(dpi("train", *CART, *REINFORCE, *words), phrase)
