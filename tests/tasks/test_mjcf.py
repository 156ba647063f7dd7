import mujoco
import numpy as np
import pytest
from robots import ARM, REINFORCE, ROBOT, WEDGE, assert_refused, write_files, write_robot
from scipy.spatial.transform import Rotation
from support import settings_for

ACTION = np.array([2.0, -0.5], np.float32)


@pytest.fixture
def build(tmp_path):
    def task(*words, **files):
        return settings_for(*write_robot(tmp_path, **files), "algo=trpo_gae", *words).env.build()

    return task


def test_the_observation_is_the_state_and_a_step_is_mujocos_own(build, tmp_path):
    task = build("env.keyframe=bent", "env.control_period=0.03", "env.position_noise=0", "env.velocity_noise=0")
    simulator, model = task.simulator({}), mujoco.MjModel.from_xml_path(str(tmp_path / "robot.xml"))
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    start = dict(zip(task.spec.observation_names, simulator.reset(0), strict=True))
    assert {name: value for name, value in start.items() if value} == {
        "body.hull.position.z": 2,
        "body.hull.orientation.x": 1,
        "joint.shoulder.orientation.w": 1,
        "joint.elbow.position": 0.5,
        "actuator.lagged.activation": 0.25,
    }
    data.ctrl = ACTION
    mujoco.mj_step(model, data, 6)
    np.testing.assert_array_equal(simulator.step(ACTION)[0], np.concatenate([data.qpos, data.qvel, data.act]))
    assert (model.nq, model.nv, task.spec.control_period, task.spec.action_high.tolist()) == (12, 10, 0.03, [3, 1])


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_start_is_seeded_with_unit_quaternions_and_within_joint_limits(build, seed):
    simulator = build("env.position_noise=1.5").simulator({})
    start = simulator.reset(seed)
    simulator.step(ACTION)
    np.testing.assert_array_equal(simulator.reset(seed), start)
    np.testing.assert_allclose([np.linalg.norm(start[3:7]), np.linalg.norm(start[7:11])], 1)
    assert abs(start[7]) < 1
    assert abs(start[11]) <= np.radians(30) + 1e-9


def test_a_sites_quantities_are_current_and_agree_with_mujocos_sensors(build):
    pairs = {"position": "where", "orientation": "facing", "velocity": "speed", "angular_velocity": "spin"}
    wanted = [f"site.tip.{name}" for name in pairs] + [f"sensor.{name}" for name in (*pairs.values(), "bend")]
    task = build(f"env.observe=[{','.join(wanted)}]", "env.velocity_noise=2", "env.position_noise=0.3")
    simulator, names = task.simulator({}), np.array(task.spec.observation_names)
    simulator.reset(1)
    observation = simulator.step(ACTION)[0]

    def part(name):
        return observation[np.char.startswith(names, name)]

    assert part("sensor.bend") == part("joint.elbow.position")
    for quantity, sensor in pairs.items():
        assert len(part(f"sensor.{sensor}")) >= 3
        np.testing.assert_allclose(part(f"site.tip.{quantity}"), part(f"sensor.{sensor}"), atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_an_orientation_costs_its_angle_from_the_target_whatever_the_sign(build, seed):
    target, actual = Rotation.random(2, rng=seed)
    task = build(
        cost=f"joint.root.orientation: {{target: {target.as_quat(scalar_first=True).tolist()}, weight: [1, 2, 3]}}"
    )
    error = (target.inv() * actual).as_rotvec()
    angle = np.linalg.norm(error)
    expected = np.dot([1, 2, 3], (2 * np.sin(angle / 2) * error / angle) ** 2)
    observation = np.zeros(task.spec.observation_size)
    for sign in (1, -1):
        observation[3:7] = sign * actual.as_quat(scalar_first=True)
        assert task.spec.cost(observation, ACTION) == pytest.approx(expected, rel=1e-4)


def test_terms_by_joint_body_site_and_sensor_add_up(build):
    cost = """
        joint.elbow: {target: 0.1, weight: 2}
        body: {lower: {position: {target: [1, 0, 1], weight: [1, 0, 4]}}}
        site.tip.position.z: {target: 3}
        sensor.spin: {weight: 0.5}
        action: {target: [1, 0], weight: 0.25}
    """
    task = build("env.velocity_noise=1", "env.hide=[body.hull.position.x]", cost=cost)
    simulator = task.simulator({})
    observation, data = simulator.reset(2), simulator.data
    expected = 2 * (data.joint("elbow").qpos[0] - 0.1) ** 2 + np.dot(
        [1, 0, 4], (data.body("lower").xpos - [1, 0, 1]) ** 2
    )
    expected += (data.site("tip").xpos[2] - 3) ** 2 + 0.5 * np.sum(data.sensor("spin").data ** 2) + 0.25 * 1.25
    assert task.spec.cost(observation, ACTION) == pytest.approx(expected, rel=1e-5)
    assert task.spec.observation_names[0] == "body.hull.position.y"


def test_a_variant_leaves_the_nominal_model_alone(build):
    task = build()
    heavy, nominal = task.simulator({"mass": 1.5, "friction": 0.5}), task.simulator({})
    assert (heavy.model.body("hull").mass, nominal.model.body("hull").mass) == (3, 2)
    assert (heavy.model.geom_friction[0, 0], nominal.model.geom_friction[0, 0]) == (0.5, 1)


def test_check_prints_the_layout_before_there_is_a_cost_and_finds_faults(dpi, tmp_path):
    robot = write_robot(tmp_path)
    result = dpi("check", *robot[:2])
    assert result.code == 0
    for phrase in ("joint.shoulder.angular_velocity.z", "lagged", "-1 to 3", "0.02 s", "bent", "site.tip", "no cost"):
        assert phrase in result.out
    write_files(tmp_path, {"robot.xml": ROBOT.replace(' ctrlrange="-1 1"', "")})
    assert_refused(dpi("check", *robot), "no control range: twist")
    write_files(tmp_path, {"robot.xml": ROBOT.replace('gear="0 0 0.01"', 'gear="0 0 1e12"')})
    assert_refused(dpi("check", *robot), "blew up")


def test_a_run_on_changed_files_is_neither_continued_nor_passed_off(dpi, tmp_path):
    words = ("train", *write_robot(tmp_path), *REINFORCE, "steps=0", "out=run")
    assert dpi(*words).code == 0
    for name, changed in {
        "robot.xml": ROBOT + " ",
        "parts/arm.xml": ARM + " ",
        "parts/wedge.obj": WEDGE + "\n",
    }.items():
        write_files(tmp_path, {name: changed})
        assert_refused(dpi(*words), f"{name} changed")
        assert_refused(dpi("eval", "run"), f"{name} changed", "--changed")
        assert dpi("eval", "run", "--changed").code == 0
        write_robot(tmp_path)
    assert "Already finished" in dpi(*words).out
    scored = dpi("eval", "run").out
    write_robot(tmp_path, cost="joint.elbow: {target: 0.3}")
    assert_refused(dpi(*words), "env.cost.joint.elbow.target is 0.2 there, not 0.3")
    assert dpi("eval", "run").out == scored
