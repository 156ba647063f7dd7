import equinox as eqx
import gymnasium
import jax
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import settings_for

from dpi_cli.algorithms.imitation.ilqr import solve_ilqr
from dpi_cli.runs.evaluation import Evaluator
from dpi_cli.tasks.builtin import helicopter
from dpi_cli.tasks.jax_task import JaxTask

RANDOM = np.random.default_rng(0)


def task_for(*words):
    return settings_for(*words, "algo=trpo_gae").env.build()


def test_the_cartpole_follows_gymnasiums_equations():
    predict, theirs = eqx.filter_jit(task_for("env=cartpole").predict), gymnasium.make("CartPole-v1").unwrapped
    theirs.tau, theirs.kinematics_integrator = 0.04, "semi-implicit"
    for state in RANDOM.normal(size=(10, 4)):
        theirs.reset()
        theirs.state = state
        np.testing.assert_allclose(predict(state, np.array([10.0])), theirs.step(1)[0], rtol=1e-4, atol=1e-5)


def test_the_helicopter_hovers_at_its_trim():
    reached = eqx.filter_jit(task_for("env=helicopter_hover").predict)(np.zeros(20), np.zeros(4))
    np.testing.assert_allclose(reached, 0, atol=1e-5)


def test_a_heavy_helicopter_in_the_funnel_follows_the_published_equations():
    task, phase = task_for("env=helicopter_funnel", "env.gusts=0"), 2.0
    controls, change, (velocity, position, rates) = *RANDOM.normal(size=(2, 4)) / 5, RANDOM.normal(size=(3, 3))
    attitude = Rotation.from_rotvec([0.3, -0.5, 1.8])
    motion = helicopter.Motion(velocity, position, rates, attitude.as_quat(scalar_first=True))
    state = helicopter.State(controls, change, motion, phase)
    observed = jax.jit(lambda state: task.observe(task.advance({"mass": 6.0}, state, change, jax.random.key(0))))(state)

    u, body = controls + change, attitude.inv().apply(velocity)
    force = np.array([-0.048 * body[0], -0.57 - 0.12 * body[1], 1.21 - 0.0005 * body[2] - 27.5 * u[3]]) * 5 / 6
    spin = [-0.086, 0.015, -0.139] - np.array([3.47, 3.06, 2.58]) * rates + np.array([13.2, -9.21, 14.84]) * u[:3]
    turn_rate = 2 * np.pi / 5
    to_target = Rotation.from_euler("z", -(phase + 0.05 * turn_rate))
    expected = [
        to_target.apply(velocity + 0.05 * (attitude.apply(force) + np.array([0, 0, 9.81]))) - [0, -5 * turn_rate, 0],
        to_target.apply(position + 0.05 * velocity) - [-5, 0, 0],
        rates + 0.05 * spin - [0, 0, turn_rate],
        (to_target * attitude * Rotation.from_rotvec(0.05 * rates)).as_quat(canonical=True)[:3],
    ]
    np.testing.assert_allclose(observed[8:], np.ravel(expected), atol=1e-4)


def test_ilqr_flies_the_funnel_banked_as_the_circle_demands():
    task = task_for("env=helicopter_funnel")
    flown = np.asarray(Evaluator(task, 3, 0).rollouts(solve_ilqr(task)).observations)[0, :, 60:80]
    assert np.abs(flown[..., 11:14]).max() < 0.5
    tilt = 2 * np.degrees(np.arcsin(np.linalg.norm(flown[..., 17:19], axis=-1))).mean()
    assert tilt == pytest.approx(np.degrees(np.arctan(5 * (2 * np.pi / 5) ** 2 / 9.81)), abs=3)


def test_the_swimmers_cost_is_on_its_centre_of_mass():
    task = task_for("env=swimmer")
    simulator = task.simulator({})
    simulator.reset(0)
    for action in RANDOM.uniform(-1, 1, (5, 2)):
        observation = simulator.step(action)[0]
        mujoco.mj_forward(simulator.model, simulator.data)
        mujoco.mj_subtreeVel(simulator.model, simulator.data)
        speed = simulator.data.subtree_linvel[1, 0]
        assert task.spec.cost(observation, np.zeros(2)) == pytest.approx((speed - 1) ** 2, rel=1e-4)


def test_the_hopper_is_gymnasiums_at_a_longer_control_period():
    ours = task_for("env=hopper").simulator({})
    theirs = gymnasium.make("Hopper-v5", terminate_when_unhealthy=False)
    np.testing.assert_array_equal(ours.reset(3), theirs.reset(seed=3)[0])
    for action in RANDOM.uniform(-1, 1, (10, 3)):
        expected = [theirs.step(action)[0] for _ in range(4)][-1]
        np.testing.assert_allclose(ours.step(action)[0].clip(-10, 10), expected, atol=1e-9)


def test_a_scaled_mass_survives_resets_with_its_inertia_and_constants():
    task = task_for("env=half_cheetah")
    nominal, heavy = task.simulator({}), task.simulator({"mass": 1.2})
    for seed in range(100):
        heavy.reset(seed)
    for name in ("body_mass", "body_inertia", "body_subtreemass"):
        np.testing.assert_allclose(getattr(heavy.model, name), 1.2 * getattr(nominal.model, name))
    assert np.all(heavy.model.dof_invweight0 < nominal.model.dof_invweight0)


def test_near_zero_friction_really_slips():
    def slide(variant):
        simulator = task_for("env=half_cheetah").simulator(variant)
        simulator.reset(0)
        for step in range(40):
            if step == 20:
                simulator.data.qvel[0] = 1.0
            simulator.step(np.zeros(6))
        return simulator.data.qvel[0]

    assert abs(slide({})) < 0.2
    assert slide({"friction": 1e-3}) > 0.9


def test_mujoco_resetting_itself_is_a_failed_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulator = task_for("env=hopper").simulator({})
    simulator.reset(0)
    simulator.data.qvel[:] = 1e12
    observation, cost, *_ = simulator.step(np.zeros(3))
    assert np.isfinite(observation).all() and np.isnan(cost)
    simulator.reset(0)
    assert simulator.step(np.zeros(3))[1] == 0
    assert not list(tmp_path.iterdir())


def test_a_prediction_has_no_noise():
    class Gusty(JaxTask):
        def reset(self, parameters, key):
            return jax.numpy.zeros(2)

        def advance(self, parameters, state, action, key):
            gust, drift = jax.random.split(key)
            return (
                state
                + action
                + jax.random.normal(gust, (2,))
                + jax.random.uniform(jax.random.fold_in(drift, 1), minval=-3, maxval=3)
            )

    np.testing.assert_allclose(eqx.filter_jit(Gusty(None, {}).predict)(np.ones(2), np.ones(2)), 2, atol=1e-6)
