"""The task language, against plain MuJoCo and closed forms."""

import math

import equinox as eqx
import jax
import mujoco
import numpy as np
import pytest
from robots import SLIDERS, assert_refused, language_task, write_files

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.errors import UserError

STILL = "position_noise: 0\nvelocity_noise: 0\n"
COST = "cost: {joint.x: {}}\n"


@pytest.fixture
def build(tmp_path):
    return lambda text, model=SLIDERS: language_task(tmp_path, text, model)


def named(task, observation):
    return dict(zip(task.spec.observation_names, observation.tolist(), strict=True))


def controls_after(task, actions):
    simulator, controls = task.simulator({}), []
    simulator.reset(0)
    for action in actions:
        simulator.step(np.float32(action))
        controls.append(simulator.inner.data.ctrl.copy())
    return np.array(controls)


def test_offsets_are_about_the_keyframe_and_other_actuators_hold_it(build):
    task = build(STILL + COST + "keyframe: home\naction: {actuators: 'x*', mode: offset, scale: 0.1}")
    assert task.spec.action_names == ("x_servo",)
    np.testing.assert_allclose(controls_after(task, [[0], [1], [-0.5]]), [[0.3, 4], [0.4, 4], [0.25, 4]], atol=1e-6)


def test_changes_start_where_the_joint_is_and_keep_to_the_rate_and_the_range(build):
    action = "action: {actuators: x_servo, mode: delta, scale: 0.4, rate: 10}"
    task = build(STILL + COST + "reset: {joint.x: [0.5, 0.5]}\n" + action)
    controls = controls_after(task, [[0], [0.25], [1], [1], [1], [-1]])[:, 0]
    np.testing.assert_allclose(controls, [0.5, 0.6, 0.8, 1, 1, 0.8], atol=1e-6)


def test_without_a_keyframe_the_centre_carries_the_weight(build):
    assert build(COST).spec.action_centre.tolist() == pytest.approx([0, 0.5 * 9.81 / 2])
    assert build(COST + "keyframe: home").spec.action_centre.tolist() == pytest.approx([0.3, 4])


def test_a_pd_law_gives_the_torques_of_one_written_by_hand(build):
    task = build(STILL + COST + "action: {pd: {kp: 300, kd: 2}}")
    simulator, model = task.simulator({}), mujoco.MjModel.from_xml_string(SLIDERS)
    data = mujoco.MjData(model)
    simulator.reset(0)
    for target in (0.02, 0.9, -0.3):  # the last two saturate the motor
        simulator.step(np.float32([0, target]))
        for _ in range(10):
            data.ctrl[1] = (300 * (np.float32(target) - data.qpos[1]) - 2 * data.qvel[1]) / 2
            mujoco.mj_step(model, data)
    np.testing.assert_allclose(simulator.inner.data.qpos, data.qpos, atol=1e-9)
    assert task.wiring.pd_gains == (("z_motor", 300, 2),)


def test_the_policy_senses_only_its_sensors_with_their_history_its_commands_and_the_clock(build):
    sensors = "sensors: {joint.x.position: {noise: 0.01}, sensor.height: {}}\nhistory: 2\nclock: 5\n"
    task = build(COST + sensors + "commands: {speed: {range: [1, 2]}}\naction: {actuators: x_servo}")
    spec, simulator = task.spec, task.simulator({})
    first = named(task, simulator.reset(3))
    second = named(task, simulator.step(np.float32([0.7]))[0])
    sensed = dict(zip(spec.observation_names[: spec.sensed_size], spec.structure.sensor_noise.tolist(), strict=False))
    noisy = {"joint.x.position": 0.01, "sensor.height": 0.02, "last_action.x_servo": 0}
    exact = dict.fromkeys(("command.speed", "clock.sin", "clock.cos"), 0)
    assert sensed == pytest.approx(noisy | {f"{name} 1 before": noise for name, noise in noisy.items()} | exact)
    assert first["joint.x.position 1 before"] == second["joint.x.position 1 before"] == first["joint.x.position"]
    assert (second["last_action.x_servo"], second["clock.sin"]) == pytest.approx((0.7, math.sin(0.2 * math.pi)))
    assert "joint.x.velocity" in spec.observation_names[spec.sensed_size :]


@pytest.mark.parametrize("mode", ["absolute", "offset", "delta"])
def test_imagination_completes_an_observation_as_the_simulator_does(build, mode):
    task = build(
        f"action: {{mode: {mode}, rate: 3}}\nhistory: 3\nclock: 2\n"
        "commands: {goal: {box: [[0, 0, 0], [1, 1, 1]]}}\n"
        "sensors: {body.cart: {minus: command.goal}, 'joint.*.position': {}}\nrandomize: {delay: [0, 0.05]}\n"
        "cost: {action_change: {}}"
    )
    structure, simulator = task.spec.structure, task.simulator({})
    complete, observation = eqx.filter_jit(structure.complete), simulator.reset(1)
    for action in np.random.default_rng(0).uniform(-1, 1, (6, 2)).astype(np.float32):
        reached = simulator.step(action)[0]
        np.testing.assert_allclose(
            complete(observation, action, reached[list(structure.predicted)]), reached, atol=1e-5
        )
        observation = reached
    starts = jax.vmap(structure.relabel, (None, 0))(observation, jax.random.split(jax.random.key(0), 40))
    assert not np.ptp(starts[:, list(structure.model_inputs)], axis=0).any()
    for start in (named(task, start) for start in starts):
        difference = start["body.cart.position.x"] - start["command.goal.x"]
        assert start["body.cart.position.x - command.goal.x"] == pytest.approx(difference, abs=1e-6)
    assert 2 < len(np.unique(starts, axis=0)) < 30


def test_commands_change_on_time_follow_a_body_and_follow_a_path(build, tmp_path):
    write_files(tmp_path, {"path.csv": "Time (ms);Height\n0;0,0\n100;1,0\n"})
    commands = "a: {range: [0, 1], every: 0.06}, b: {follow: joint.z}, height: {path: " + str(tmp_path / "path.csv")
    task = build(COST + f"horizon: 9\ncommands: {{{commands}}}}}")
    simulator = task.simulator({})
    rows = [named(task, simulator.reset(0)), *(named(task, simulator.step(np.zeros(2, "f"))[0]) for _ in range(9))]
    assert np.flatnonzero(np.diff([row["command.a"] for row in rows])).tolist() == [2, 5]
    assert all(row["command.b"] == row["joint.z.position"] for row in rows)
    assert [row["command.height"] for row in rows] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1, 1, 1])
    assert named(task, simulator.reset(1))["command.a"] != rows[0]["command.a"]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("joint.x: {target: joint.z, weight: 2}", 2 * 0.7**2),
        ("'joint.*.position': {shape: smooth_abs, scale: 0.1}", math.hypot(0.3, 0.1) + math.hypot(0.4, 0.1) - 0.2),
        ("body.cart: {shape: tanh, scale: 2, weight: 3}", 3 * math.tanh(math.hypot(0.25, 0.01) - 0.01)),
        ("joint.x: {shape: log, scale: 0.01}", math.log(1 + 30**2)),
        ("'joint.*.position': {within: [-0.1, null]}", 0.3**2),
        ("body.cart: {keep_out: 0.8, target: [0, 0, 0]}", 0.3**2),
        ("body.cart: {keep_out: 0.4}", 0),
        ("joint.x: {target: 0.1, lift: 0.5, phase: 0.75}", 0.3**2),
        ("joint.x: {target: 0.1, lift: 0.5, phase: 0.25}", 0.2**2),
        ("action: {shape: log, scale: 1, target: [0, 1]}", math.log(1 + 0.25 + 1)),
    ],
)
def test_cost_shapes_have_their_closed_forms_and_true_gradients(build, term, expected):
    task = build(STILL + f"clock: 1\nreset: {{joint.x: [0.3, 0.3], joint.z: [-0.4, -0.4]}}\ncost: {{{term}}}")
    cost, point = task.spec.cost, np.append(task.simulator({}).reset(0), np.float32([0.5, 2]))
    assert float(cost(point[:-2], point[-2:])) == pytest.approx(expected, rel=1e-4)
    steps = 1e-3 * np.eye(len(point), dtype=np.float32)
    values = jax.jit(jax.vmap(lambda moved: cost(moved[:-2], moved[-2:])))
    gradient, hessian = eqx.filter_jit(cost.expand)(point[:-2], point[-2:])
    np.testing.assert_allclose(gradient, (values(point + steps) - values(point - steps)) / 2e-3, atol=3e-3)
    assert np.linalg.eigvalsh(hessian).min() > -1e-4


def test_a_vector_keeps_its_order_when_only_its_last_entry_is_sensed(build):
    task = build(STILL + "keyframe: home\nsensors: [body.cart.position.z]\ncost: {body.cart: {target: [0.3, 0, 2]}}")
    assert float(task.spec.cost(task.simulator({}).reset(0), np.zeros(2))) == pytest.approx(4)


def test_action_change_and_torque_cost_what_the_step_did(build):
    task = build(STILL + "cost: {action_change: {weight: [1, 0]}, actuator.z_motor.force: {weight: 0.1}}")
    simulator, action = task.simulator({}), np.float32([0.5, 3])
    simulator.reset(0)
    simulator.step(np.float32([0.2, 0]))
    assert float(task.spec.cost(simulator.step(action)[0], action)) == pytest.approx(0.3**2 + 0.1 * 3**2)


def test_a_delay_holds_the_earlier_control_for_that_long(build):
    simulator = build(STILL + COST + "randomize: {delay: [0.026, 0.026]}").simulator({})
    simulator.reset(0)
    for force in (2.4525, 5, 5, 5):
        simulator.step(np.float32([0, force]))
    assert simulator.inner.data.qvel[1] == pytest.approx((0.06 - 0.026) * (2 * 5 / 0.5 - 9.81), rel=1e-4)


def test_each_episode_draws_its_own_physics_on_top_of_the_variant(build):
    task = build(COST + "randomize: {mass: [1, 1.2], friction: [0.5, 0.6], gain: [2, 3]}")
    simulator, drawn = task.simulator({"mass": 10}), []
    for seed in [*range(20), 0]:
        simulator.reset(seed)
        model = simulator.model
        drawn.append([model.body_mass[1] / 5, model.geom_friction[0, 0], -model.actuator_biasprm[0, 1] / 50])
    assert drawn[-1] == drawn[0]
    np.testing.assert_allclose([np.min(drawn, 0), np.max(drawn, 0)], [[1, 0.5, 2], [1.2, 0.6, 3]], rtol=0.06)
    assert task.scene.model.body_mass[1] == 0.5


def test_failing_ends_the_episode_and_never_pays(build):
    task = build("cost: {joint.z: {weight: 100}}\nfail: {joint.z: {below: -0.2}}")
    simulator, falling, costs = task.simulator({}), np.zeros(2, np.float32), []
    simulator.reset(0)
    while not (step := simulator.step(falling))[2]:
        costs.append(float(task.spec.cost(step[0], falling)))
    assert len(costs) == pytest.approx(math.sqrt(0.4 / 9.81) / 0.02, abs=1.5)
    assert max(costs) < 0


def test_falls_successes_and_tracking_errors_are_counted_over_longer_episodes(build):
    task = build(
        "horizon: 2\neval_horizon: 8\ncommands: {place: {range: [0, 1]}}\ncost: {joint.x: {target: command.place}}\n"
        "fail: {joint.z: {below: -1}}\nsuccess: {joint.x: {near: command.place, within: 0.05}}"
    ).for_evaluation()
    names, reached = task.spec.observation_names, np.zeros((1, 3, 8, task.spec.observation_size))
    reached[..., names.index("command.place")] = [0, 0, 0, 0, 1, 1, 1, 1]
    reached[0, :, :, names.index("joint.x.position")] = [[9, 9, 0.1, -0.1, 9, 9, 1, 1], [0.2] * 8, [0] * 8]
    valid = np.arange(8) < np.array([8, 8, 4])[None, :, None]
    episodes = Rollouts(*[reached] * 5, ~valid & np.roll(valid, 1, -1), *[valid] * 4)
    expected = {"fall_rate": 1 / 3, "success_rate": 1 / 3, "place_error": (0.2 + 0.8) * 4 / 20}
    assert (task.spec.horizon, task.episode_readouts(episodes)) == (8, pytest.approx(expected))
    assert task.unsuccessful(episodes).tolist() == [[False, True, True]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action: {actuators: 'leg*'}", "match nothing"),
        ("action: {actuators: x_servi}", "Did you mean 'x_servo'"),
        ("action: {scale: 0.1}", "offset or delta"),
        ("action: {centre: {x_servo: 7}}", "outside its range"),
        ("sensors: {sensor.hieght: {}}", "Did you mean 'height'"),
        ("sensors: {'joint.*.torque': {}}", "matches nothing"),
        ("sensors: {joint.x: {nosie: 1}}", "noise"),
        ("sensors: {}", "would sense nothing"),
        ("sensors: {joint.x: {minus: body.cart}}", "has 3 entries and needs 1"),
        ("commands: {goal: {every: 2}}", "exactly one of"),
        ("commands: {goal: {path: absent.csv}}", "no such file"),
        ("fail: {joint.x: {near: 1}}", "near with within"),
        ("fail: {command.goal: {above: 1}}", "names a command, and there is none"),
        ("reset: {joint.x: wide}", "low, high"),
        ("reset: {joint.y: 1}", "Unknown joint 'y'"),
        ("randomize: {mass: [2, 1]}", "lower bound first"),
        ("randomize: {push: 1}", "free joint"),
        ("keyframe: away", "Unknown keyframe"),
    ],
)
def test_a_slip_in_the_language_is_named(build, text, message):
    with pytest.raises(UserError, match=message):
        build(COST + text)


def test_a_control_range_in_degrees_is_refused(dpi, tmp_path):
    model = SLIDERS.replace('type="slide" axis="1 0 0" range="-1 1"', 'range="-90 90"').replace("-1 1", "-90 90")
    write_files(tmp_path, {"model.xml": model})
    assert_refused(dpi("check", "env=mjcf", "env.path=model.xml"), "x_servo", "radians")
