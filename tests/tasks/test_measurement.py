import json
import math

import gymnasium
import jax
import numpy as np
import pytest
from odd_envs import EAST, HORIZON, Cart
from robots import REINFORCE, assert_refused, write_files

from dpi_cli import api
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.runs.settings import VariantSettings
from dpi_cli.runs.variants import draw_variants
from dpi_cli.settings import user_code
from dpi_cli.tasks.delayed import delayed
from dpi_cli.tasks.gymnasium.settings import GymSettings, WrapperSettings

KEY = jax.random.key(0)
CART = ("env=gym", "env.id=odd_envs:OddCart-v0")


class Homing(Policy):
    def act(self, observation, time, noise):
        return observation, (-observation[..., :1] - observation[..., 1:]).clip(-0.9, 0.9)


def settings(odd="", name="OddCart-v0", wrappers=(), cost=None, **kwargs):
    kwargs |= {"odd": odd} if odd else {}
    return GymSettings(name="gym", schema="", id=f"odd_envs:{name}", kwargs=kwargs, wrappers=wrappers, cost=cost)


def batch(task, plan):
    collector = task.collector(plan)
    return host_copy(collector.collect(Homing(), collector.start(KEY), KEY)[1])


def repeat(count):
    return WrapperSettings(name="RepeatAction", kwargs={"num_repeats": count})


@pytest.fixture(autouse=True)
def nothing_stays_open():
    yield
    left = len(Cart.open)
    Cart.open.clear()
    assert not left


@pytest.mark.parametrize(
    ("given", "period", "horizon"),
    [
        (settings(), 0.1, 12),
        (settings(wrappers=(repeat(5),)), 0.5, 3),
        (settings(wrappers=("odd_envs:Skip", "ClipAction", repeat(2))), 0.6, 2),
        (settings(wrappers=(repeat(2), WrapperSettings(name="TimeLimit", kwargs={"max_episode_steps": 4}))), 0.2, 4),
        (settings("counts", "EndlessCart-v0"), 0.1, 7),
        (settings(name="EndlessCart-v0"), 0.1, 1000),
        (settings(name="Block-v0", wrappers=(repeat(2),)), 0.2, 6),
    ],
)
def test_the_period_and_the_horizon_are_the_real_ones(given, period, horizon):
    spec = given.build().spec
    assert (spec.control_period, spec.horizon) == (period, horizon)


def test_an_episode_that_outlives_the_measured_horizon_is_not_cut_in_silence():
    with settings("stalls").build() as task, pytest.raises(UserError, match=r"past step 7.*env\.horizon"):
        simulator = task.simulator({})
        simulator.reset(0)
        for _ in range(7):
            simulator.step(np.ones(1))


@pytest.mark.parametrize(
    ("given", "owner"),
    [
        (settings(wrappers=("NormalizeObservation",)), "NormalizeObservation"),
        (settings("unseeded", wrappers=("odd_envs:normalised",)), "NormalizeReward"),
        (settings(wrappers=("odd_envs:Whiten", "ClipAction")), "Whiten"),
        (settings("centres"), "Cart"),
    ],
)
def test_running_statistics_are_refused_by_name(given, owner):
    with pytest.raises(UserError, match=f"^{owner} keeps running statistics"):
        given.build()


def test_frozen_statistics_and_an_unseeded_generator_are_not_refused():
    assert settings(wrappers=("odd_envs:frozen",)).build().is_deterministic()
    task = settings("unseeded").build()
    assert not task.is_deterministic() and not task.turns()


@pytest.mark.parametrize("given", [settings("shared"), settings(most_open=1)], ids=["shared", "device"])
def test_instances_that_cannot_run_side_by_side_give_the_same_episodes_in_turn(given):
    with settings().build() as plain:
        expected = batch(plain, Plan(4, HORIZON)), batch(delayed(plain, 1), Plan(4, HORIZON))
    with given.build() as task:
        assert "one at a time" in task.findings()[0]
        found = batch(task, Plan(4, HORIZON)), batch(delayed(task, 1), Plan(4, HORIZON))
        assert len(Cart.open) == 1
    jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_sharing_is_found_in_an_environment_that_is_not_deterministic():
    assert settings("shared unseeded").build().turns()


def test_a_shared_stream_goes_on_where_it_was_after_an_evaluation():
    with settings("shared").build() as task:
        collector = task.collector(Plan(2, 4, streaming=True))
        cursor, first = collector.collect(Homing(), collector.start(KEY), KEY)
        batch(task, Plan(4, HORIZON))
        second = collector.collect(Homing(), cursor, KEY)[1]
    before, after = (
        np.concatenate([getattr(part, name).reshape(-1, 2) for part in (first, second)])[:HORIZON]
        for name in ("observations", "next_observations")
    )
    np.testing.assert_array_equal(before[1:], after[:-1])
    np.testing.assert_allclose(after[:, 0], before[:, 0] + 0.1 * after[:, 1], atol=1e-6)
    assert np.flatnonzero(second.truncated).tolist() == [HORIZON - 8 - 1]


def test_a_limit_on_instances_is_explained(dpi):
    result = dpi("train", *CART, *REINFORCE, "env.kwargs.most_open=3")
    assert_refused(result, "resource busy", "one for each evaluation episode", "eval.episodes")


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ((0, np.finfo(np.float32).max), (0, math.inf)),
        ((np.finfo(float).min, 1e12), (-math.inf, math.inf)),
        ((-1, 1e5), (-1, math.inf)),  # the cart clips its action to 1
        ((-500, 500), (-500, 500)),
    ],
)
def test_limits_that_are_as_good_as_infinite_are_taken_so(limits, expected):
    spec = settings(limits=limits).build().spec
    assert (*spec.action_low, *spec.action_high) == expected


@pytest.mark.parametrize(("limits", "entry"), [((0, 0), 0), ((-1, 0, 1, 0), 1)])
def test_an_action_that_cannot_move_is_refused(limits, entry):
    with pytest.raises(UserError, match=f"Action {entry} cannot move"):
        settings(limits=limits).build()


@pytest.mark.parametrize("cost", [{"0": {"target": EAST + 0.2}}, "odd_envs:far_cost"], ids=["terms", "function"])
def test_far_observations_keep_their_detail_and_costs_their_units(cost):
    with settings().build() as plain, settings("far", cost=cost).build() as task:
        assert (plain.spec.observation_origin, task.spec.observation_origin) == (None, (EAST, 0))
        expected, found = batch(plain, Plan(4, HORIZON)), batch(task, Plan(4, HORIZON))
    np.testing.assert_allclose(found.observations, expected.observations, atol=1e-6)
    np.testing.assert_allclose(found.costs, (expected.next_observations[..., 0] - 0.2) ** 2, atol=1e-6)
    point = np.float32([0.21, 0]), np.zeros(1, np.float32)
    np.testing.assert_allclose(jax.jit(jax.grad(task.spec.cost.__call__))(*point), [0.02, 0], atol=1e-6)
    np.testing.assert_allclose(task.spec.cost.expand(*point)[0], [0.02, 0, 0], atol=1e-6)


def test_a_run_far_from_zero_is_the_run_near_it(dpi):
    for odd in ("near", "far"):
        assert dpi("train", *CART, *REINFORCE, f"env.kwargs.odd={odd}", "iterations=2", f"out={odd}").code == 0
    near, far = (api.load_policy(name, best=False) for name in ("near", "far"))
    assert near([0.1, 0]) != near([0.2, 0])
    np.testing.assert_allclose(far([[EAST + 0.1, 0], [EAST + 0.2, 0]]), near([[0.1, 0], [0.2, 0]]), atol=1e-5)
    assert dpi("eval", "far").out == dpi("eval", "near").out


def test_a_stored_origin_replaces_the_measured_one():
    assert settings("far").build(()).spec.observation_origin is None
    with settings("far").build((EAST - 10, 0)) as task:
        assert 9 <= task.simulator({}).reset(0)[0] <= 11


def test_sys_exit_is_a_failed_run(dpi, tmp_path):
    assert_refused(dpi("train", *CART, *REINFORCE, "env.kwargs.odd=exits", "out=run"), "sys.exit", "odd_envs.py")
    assert json.loads((tmp_path / "run/summary.json").read_text())["status"] == "failed"


def test_python_values_in_keywords_and_a_reward_in_a_list():
    with settings("listed", extra={"a": "(0.5, inf)", "b": ["None", 1], "c": "(a,b)"}).build() as task:
        simulator = task.simulator({})
        simulator.reset(0)
        (position, _), cost, *_ = simulator.step(np.zeros(1))
        assert cost == position**2
        (instance,) = task.instances
        assert instance.environment.unwrapped.extra == {"a": (0.5, math.inf), "b": [None, 1], "c": "(a,b)"}


@pytest.mark.parametrize("given", [settings("poisoned"), settings(name="Block-v0")], ids=["hidden", "mujoco"])
def test_an_environment_recovers_from_a_nan_that_its_reset_does_not_clear(given):
    with given.build() as task:
        simulator = task.simulator({})
        simulator.reset(0)
        if simulator.data:
            simulator.data.qvel[:] = np.nan
        assert math.isnan(simulator.step(np.ones(1))[1])
        simulator.reset(0)
        assert math.isfinite(simulator.step(np.zeros(1))[1])


@pytest.mark.parametrize("reset_by", ["state", "reloading", "redrawing"])
def test_a_mass_factor_acts_whatever_reset_does_to_the_model(reset_by):
    simulator = settings(name="Block-v0", reset_by=reset_by).build().simulator({"mass": 4.0})
    for seed in range(3):
        simulator.reset(seed)
        assert simulator.step(np.ones(1, np.float32))[0] == pytest.approx(0.1 / 4)


def test_variants_that_change_nothing_are_named_or_refused():
    robust = VariantSettings(train=2)
    (note,) = draw_variants(settings(name="Block-v0").build(), robust, 0).notes
    assert "friction made no difference" in note
    with pytest.raises(UserError, match="friction or mass made no difference"):
        draw_variants(settings(name="Block-v0", reset_by="copy").build(), robust, 0)


def test_numbers_in_info_become_metrics():
    with settings("info").build() as plain:
        task = delayed(plain, 1)
        collector = task.collector(Plan(4, HORIZON))
        episodes = collector.collect(Homing(), collector.start(KEY), KEY)[1]
    succeeded = np.asarray(episodes.next_observations)[..., -1, 0] > 0
    assert 0 < succeeded.mean() < 1
    assert task.simulator_readouts(collector) == {"is_success": succeeded.mean(), "info_cost": 6.5}
    np.testing.assert_array_equal(task.unsuccessful(episodes, collector), ~succeeded)


def test_a_module_that_turns_on_x64_has_it_and_dpi_does_not(tmp_path, monkeypatch):
    source = """import gymnasium, jax, odd_envs
jax.config.update("jax_enable_x64", True)
class Precise(odd_envs.Cart):
    def step(self, action):
        return self.observe(), float((jax.numpy.ones(()) + 1e-12) - 1), False, False, {}
gymnasium.register("Precise-v0", Precise, max_episode_steps=3)
"""
    write_files(tmp_path, {"precise.py": source})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(user_code, "_chose_x64", False)
    with GymSettings(name="gym", schema="", id="precise:Precise-v0").build() as task:
        np.testing.assert_allclose(batch(task, Plan(1, 3)).costs, -1e-12, rtol=1e-3)
    assert jax.numpy.ones(()).dtype == np.float32


def test_only_harmless_wrappers_load_for_a_run_that_is_not_trusted():
    def pendulum(wrapper):
        return GymSettings(name="gym", schema="", id="Pendulum-v1", wrappers=(wrapper,))

    with user_code.refused("Add --trust."):
        assert pendulum(repeat(4)).build().spec.horizon == 50
        with pytest.raises(UserError, match="--trust"):
            pendulum(WrapperSettings(name="RecordVideo", kwargs={"video_folder": "videos"})).build()


@pytest.mark.parametrize("name", ["Hopper-v5", "Pusher-v5", "Pendulum-v1", "MountainCarContinuous-v0"])
def test_gymnasiums_own_tasks_are_what_they_declare(name):
    task, theirs = GymSettings(name="gym", schema="", id=name).build(), gymnasium.make(name)
    assert task.is_deterministic() and not task.findings()
    assert (task.spec.horizon, task.spec.control_period) == (
        theirs.spec.max_episode_steps,
        getattr(theirs.unwrapped, "dt", None),
    )


def test_terms_of_every_kind_keep_their_units_far_from_zero():
    terms = {"*": {"target": EAST + 0.2, "weight": 0}, "0": {"within": [None, EAST + 0.5]}}
    terms["observation"] = {"target": [EAST + 0.2, 0.5], "weight": [2, 1]}
    cost = settings("far", cost=terms).build().spec.cost
    assert cost(np.float32([0.61, 0]), np.zeros(1)) == pytest.approx(0.11**2 + 2 * 0.41**2 + 0.25, rel=1e-5)
