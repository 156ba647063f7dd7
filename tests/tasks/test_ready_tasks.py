"""What the ready tasks find in a model."""

import re
import shutil

import mujoco
import numpy as np
import pytest
import yaml
from robots import EXAMPLES, SLIDERS, assert_refused, write_files
from support import settings_for

ROBOTS = EXAMPLES / "robots"
FLOOR = '<include file="floor.xml"/>'


@pytest.fixture
def model(tmp_path):
    """The setting that names an example robot, after some edits of its text."""

    def write(name, *edits):
        shutil.copy(ROBOTS / "floor.xml", tmp_path)
        text = (ROBOTS / f"{name}.xml").read_text()
        for pattern, replacement in edits:
            text, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
            assert count
        write_files(tmp_path, {"robot.xml": text})
        return f"env.path={tmp_path / 'robot.xml'}"

    return write


NO_KEYFRAME, NO_NAMES = ("<keyframe>.*</keyframe>", ""), ('<(body|geom|motor) name="[^"]*"', r"<\1")


def hold_still(task, steps):
    simulator = task.simulator({})
    simulator.reset(0)
    for _ in range(steps):
        observation, _, fell, _ = simulator.step(np.zeros(task.spec.action_size, np.float32))
        assert not fell
    return dict(zip(task.spec.observation_names, observation, strict=True))


def test_a_quadruped_trots_and_senses_only_what_is_on_board(model):
    environment = settings_for("env=walk", model("dog")).env
    feet = {name.split(".")[1]: term for name, term in environment.cost_terms().items() if term.lift}
    assert {name: term.phase for name, term in feet.items()} == {"fl_paw": 0.5, "fr_paw": 0, "hl_paw": 0, "hr_paw": 0.5}
    assert {term.target for term in feet.values()} == {0.018}
    height = 0.3 * np.cos(0.75) + 0.018
    assert environment.cost_terms()["body.torso.position.z"].target == pytest.approx(height, abs=1e-3)
    task = environment.build()
    inputs = task.wiring.deployed(task.spec.sensed_size).input_names
    kinds = {re.sub(r"^(joint|body)\.\w+\.|\.[xyz]$", "", name) for name in inputs}
    assert kinds == {"position", "velocity", "angular_velocity", "gravity"} | {
        f"command.{name}" for name in environment.commands
    }
    assert len(inputs) == 33
    assert hold_still(task, 50)["body.torso.position.z"] == pytest.approx(height, abs=0.05)


def test_two_feet_get_a_larger_budget_unless_one_is_given(model):
    four, two = ("env=walk", model("dog")), "env.feet=[hl_paw,hr_paw]"
    budgets = [settings_for(*four, *words).steps for words in ([], [two], [two, "steps=7000"])]
    assert budgets == [50_000, 100_000, 7000]


def test_names_and_keyframes_are_not_needed(model):
    environment = settings_for("env=walk", model("dog", NO_KEYFRAME, NO_NAMES)).env
    assert sorted(term.phase for term in environment.cost_terms().values() if term.lift) == [0, 0, 0.5, 0.5]
    task = environment.build()
    start = dict(zip(task.spec.observation_names, task.simulator({}).reset(0), strict=True))
    assert start["body.1.position.z"] == pytest.approx(0.15 * (1 + np.cos(0.5)) + 0.018, abs=0.02)


def test_what_was_found_can_be_overridden(model):
    words = (
        "env.gait=[0,0,0.5,0.5]",
        "env.clock=3",
        "env.cost.body.torso.gravity.weight=1",
        "env.sensors.last_action=false",
    )
    environment = settings_for("env=walk", model("dog"), *words, "env.commands.forward.range=[0,0.5]").env
    terms = environment.cost_terms()
    assert [term.phase for term in terms.values() if term.lift] == [0, 0, 0.5, 0.5]
    assert (terms["body.torso.gravity"].weight, terms["body.torso.gravity"].target) == (1, (0, 0, -1))
    assert (environment.clock, environment.commands["forward"]) == (3, {"range": [0, 0.5], "every": 2.5, "zero": 0.2})
    assert "last_action" not in environment.sensors


def test_a_new_stiffness_keeps_the_damping_and_a_path_replaces_the_goals_box(model, tmp_path):
    pd = settings_for("env=walk", model("dog"), "env.action.pd.kp=30").env.action.pd
    assert (pd.kp, pd.kd["fl_knee"]) == (30, 0.45)
    write_files(tmp_path, {"path.csv": "time,x,y,z\n0,0,0,0.5\n2,1,0,0.5\n"})
    fly = settings_for("env=fly", model("drone"), f"env.commands.goal.path={tmp_path / 'path.csv'}").env
    assert fly.build().commands[0].path[50].tolist() == pytest.approx([0.5, 0, 0.5])


def test_the_written_task_is_a_file_to_start_from(dpi, model, tmp_path):
    words = "env=lift", model("arm")
    written = yaml.safe_load(dpi("train", *words, "--cfg", "job").out)["env"]
    write_files(tmp_path, {"own/env/mine.yaml": yaml.safe_dump(written, sort_keys=False)})
    again = yaml.safe_load(dpi("train", "--config-dir", "own", "env=mine", "--cfg", "job").out)["env"]
    assert again | {"name": "lift"} == written
    assert written["cost"]["site.grip"]["target"] == "body.cube"


def test_an_arm_finds_its_tip_its_gripper_and_its_object(model):
    reach, lift = (settings_for(f"env={name}", model("arm")).env for name in ("reach", "lift"))
    assert reach.build().spec.action_names == ("waist", "shoulder", "elbow", "wrist")
    at_wrist = settings_for("env=reach", model("arm"), "env.tip=body.hand").env
    assert at_wrist.action.actuators == ("waist", "shoulder", "elbow")
    assert lift.action.scale == {"waist": 0.04, "shoulder": 0.04, "elbow": 0.04, "wrist": 0.04, "gripper": 0.01}
    home = [0.35 * (np.cos(1.3) + np.cos(0.5)), 0, 0.15 + 0.35 * (np.sin(1.3) - np.sin(0.5)) - 0.095]
    np.testing.assert_allclose(reach.commands["goal"]["box"], np.add(home, [[-0.15], [0.15]]), atol=1e-3)
    np.testing.assert_allclose(np.array(lift.commands["goal"]["box"])[:, 2], [0.12, 0.32])


def test_some_training_episodes_and_no_evaluations_start_in_a_grasp(model):
    task = settings_for("env=lift", model("arm")).env.build()
    above = task.spec.observation_names.index("site.grip.position.z - body.cube.position.z")
    shares = [
        np.mean([abs(simulator.reset(seed)[above]) < 0.015 for seed in range(60)])
        for simulator in (task.simulator({}), task.for_evaluation().simulator({}))
    ]
    assert shares == [pytest.approx(1 / 3, abs=0.15), 0]


@pytest.mark.parametrize("edits", [[], [(FLOOR, "")]], ids=["on the floor", "without one"])
def test_a_multirotor_with_its_weight_off_centre_hovers_at_its_trim(model, edits):
    start = [f"env.reset.body.frame.{name}=0" for name in ("roll", "pitch", "velocity")]
    words = "env.position_noise=0", "env.velocity_noise=0", "env.reset.body.frame.position.z=[0.5,0.5]"
    state = hold_still(settings_for("env=fly", model("drone", *edits), *start, *words).env.build(), 50)
    assert (state["body.frame.position.z"], state["body.frame.gravity.z"]) == pytest.approx((0.53, -1), abs=5e-3)


@pytest.mark.parametrize(
    ("task", "robot", "edit", "words", "message"),
    [
        ("walk", "dog", (FLOOR, ""), (), "no floor"),
        ("walk", "dog", ("<freejoint/>|<keyframe>.*</keyframe>", ""), (), "free joint"),
        ("walk", "dog", ("<actuator>.*</actuator>", ""), (), "no actuators"),
        ("walk", "dog", None, ("env.gait=[0,0.5]",), "4 feet"),
        ("walk", "dog", None, ("env.feet=[geom.fl_pow,geom.fr_paw]",), "fl_paw"),
        ("walk", "drone", None, (), "walking takes two"),
        ("walk", "arm", None, (), "env=reach"),
        ("reach", "arm", None, ("env.tip=body.hnad",), "Did you mean 'hand'"),
        ("reach", "arm", None, ("env.tip=cube",), "free body"),
        ("lift", "arm", None, ("env.object=body.hand",), "no free joint"),
        ("lift", "arm", ('<position name="gripper"[^>]*>| ctrl="[^"]*"', ""), (), "no actuated finger"),
        ("fly", "drone", ("0 14", "0 2"), (), "Strengthen the rotors"),
        ("fly", "dog", None, (), "cannot fly"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_remedy(dpi, model, task, robot, edit, words, message):
    assert_refused(dpi("train", f"env={task}", model(robot, *[edit] * bool(edit)), *words), message)


def test_servos_too_soft_to_stand_are_refused_and_the_advised_gain_stands(dpi, model):
    def servos(gain):
        edit = (
            r'<motor name="(\w+)" joint="\w+"/>',
            rf'<position name="\1" joint="\1" kp="{gain}" kv="0.3" ctrlrange="-3 3"/>',
        )
        return model("dog", edit, ('(qpos="0 0 0.24 1 0 0 0 ([^"]*)")', r'\1 ctrl="\2"'))

    result = dpi("train", "env=walk", servos(0.2))
    assert_refused(result, "fl_knee cannot carry the robot")
    load, advised = map(float, re.search(r"takes (\S+) N m.* about (\d+)", result.err, re.DOTALL).groups())
    weight = 9.81 * mujoco.MjModel.from_xml_path(str(ROBOTS / "dog.xml")).body_mass.sum()
    assert load == pytest.approx(weight / 4 * 0.15 * np.sin(0.75), rel=0.1)
    assert hold_still(settings_for("env=walk", servos(advised)).env.build(), 50)["body.torso.position.z"] > 0.18


def test_an_arm_without_a_keyframe_starts_from_its_own_pose(tmp_path):
    write_files(tmp_path, {"model.xml": re.sub("<keyframe>.*</keyframe>", "", SLIDERS)})
    environment = settings_for("env=reach", f"env.path={tmp_path / 'model.xml'}").env
    assert abs(hold_still(environment.build(), 25)["joint.x.position"]) < 0.05
