import pytest
from robots import SLIDER, assert_refused, write_files, write_robot
from support import QUICK_RUN, settings_for

ILQG = ("env=hopper", "algo=aggrevated_ilqg")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ((), "Name an environment"),
        (("env=hoper",), "Did you mean 'hopper'?"),
        (("env=hopper", "algo=trpo"), "Did you mean 'trpo_gae'?"),
        (("env=robot.yaml",), "--config-dir DIR env=robot"),
        ((*ILQG, "+algo.noize=1"), "Unknown setting 'algo.noize'. Did you mean 'algo.noise'?"),
        ((*ILQG, "++stepz=1"), "Did you mean 'steps'?"),
        ((*ILQG, "algo.model=linar"), "Did you mean 'linear'?"),
        ((*ILQG, "steps=many"), "steps: 'many'. Give a whole number"),
        ((*ILQG, "steps=1.5"), "steps: 1.5. Give a whole number"),
        ((*ILQG, "steps=-5"), "steps: -5. Give a whole number that is at least 0"),
        ((*ILQG, "algo.noise=nan"), "algo.noise: NaN"),
        ((*ILQG, "algo.noise=inf"), "algo.noise: Infinity. Give a finite number that is above 0."),
        ((*ILQG, "algo.hidden=[64,0]"), "algo.hidden[1]: 0."),
        ((*ILQG, "algo.hidden=64"), "algo.hidden: 64. Give a list"),
        ((*ILQG, "algo.noise=0.001", "algo.least_noise=0.1"), "must be above algo.least_noise"),
        ((*ILQG, "seed=1,2"), "Add -m"),
        (("env=[hopper,swimmer]",), "exactly one env"),
        (("env=hopper,swimmer",), "Add -m"),
        ((*ILQG, "seed", "=", "1"), "without spaces"),
        ((*ILQG, "seed="), "has no value"),
        ((*ILQG, "steps=${nothing}"), "'nothing' not found"),
        ((*ILQG, "seed=1", "seed.x=2"), "Bad value for seed"),
        ((*ILQG, "env.cost.sped.weight=1"), "Did you mean 'speed'?"),
        ((*ILQG, "env.cost.speed.weight=-1"), "env.cost.speed.weight: -1."),
        ((*ILQG, "env.cost=absent.yaml"), "'absent.yaml' is not a file"),
        ((*ILQG, "start=absent"), "start 'absent' does not exist"),
        ((*ILQG, "--config-dir", "absent"), "not a directory"),
        (("env=gym",), "env.id must be set"),
        (("env=gym", "env.id=Pendlum-v1"), "Pendulum"),
        (("env=gym", "env.id=Pendulum-v1", "env.kwargs.gg=1"), "'gg'"),
        (("env=gym", "env.id=absent:Thing-v0"), "Cannot import 'absent'"),
        (("env=gym", "env.id=thing.py:Thing-v0"), "without '.py'"),
        (("env=gym", "env.id=CartPole-v1", "algo=aggrevated_ilqg"), "trpo_gae"),
        ((*SLIDER, "algo=aggrevated_ilqg"), "aggrevated_neural"),
        ((*SLIDER, "env.wrappers=[ClipActon]"), "ClipAction"),
        ((*SLIDER, "env.wrappers=[NormalizeObservation]"), "would not be saved"),
        ((*SLIDER, "env.kwargs.fault=constructor"), "self.size = len(3)"),
        ((*SLIDER, "env.kwargs.fault=multi"), "ActionWrapper"),
        ((*SLIDER, "env.kwargs.fault=text"), "not numeric"),
        ((*SLIDER, "env.kwargs.fault=sequence"), "no fixed size"),
        ((*SLIDER, "env.kwargs.fault=image"), "not images"),
        ((*SLIDER, "env.cost={observation:{weight:[1,2,3]}}"), "has 3 numbers, and needs 2"),
        ((*SLIDER, "env.cost.2.weight=1"), "0 to 1"),
        ((*SLIDER, "env.cost.0.weight=0"), "Every weight"),
        ((*SLIDER, "env.cost=user_envs:wavy_kost"), "Did you mean 'user_envs:wavy_cost'?"),
        ((*SLIDER, "env.cost=user_envs:numpy_cost"), "return np.cos(observation[0])"),
        ((*SLIDER, "env.cost=user_envs:vector_cost"), "gives 2 numbers"),
        ((*SLIDER, "env.cost=user_envs:overreaching_cost"), "observation[5]"),
    ],
)
def test_bad_settings_get_a_short_message_and_leave_nothing(dpi, tmp_path, words, phrase):
    assert_refused(dpi("train", *words), phrase)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("files", "words", "phrase"),
    [
        ({"robot.xml": "<mujoco>\n<worldbody>\n<geom size='1'></worldbody></mujoco>"}, (), "Line number=3"),
        ({"parts/arm.xml": "<mujocoinclude><boddy/></mujocoinclude>"}, (), "boddy"),
        ({"parts/wedge.obj": ""}, (), "wedge"),
        ({"robot.xml": "<mujoco/>"}, (), "no actuators"),
        ({}, ("env.path=absent.xml",), "no model file"),
        ({}, ("env.cost=null",), "needs a cost"),
        ({}, ("env.keyframe=bend",), "Did you mean 'bent'?"),
        ({}, ("env.control_period=0.012",), "The nearest is 0.01."),
        ({}, ("env.hide=[joint.elbow]",), "env.hide leaves out"),
        ({"cost.yaml": "joint.elbo: {target: 1}"}, (), "Unknown joint 'elbo'. Did you mean 'elbow'?"),
        ({"cost.yaml": "site.tip.postion: {}"}, (), "Did you mean 'site.tip.position'?"),
        ({"cost.yaml": "site.tip: {target: [1, 2]}"}, (), "has 2 numbers, and needs 3"),
        ({"cost.yaml": "joint.shoulder: {target: [0, 0, 1]}"}, (), "must be a quaternion"),
        ({"cost.yaml": "action: {weight: [1, 1, 1]}"}, (), "has 3 numbers, and needs 2"),
        ({"cost.yaml": "action: {wieght: 1}"}, (), "Did you mean 'action.weight'?"),
        ({"cost.yaml": "action: {weight: .nan}"}, (), "NaN"),
        ({"cost.yaml": "action:\n  weight: 0,5"}, (), "'0,5'"),
        ({"cost.yaml": "action: 0.5"}, (), "action: {weight: 1, target: 0}"),
        ({"cost.yaml": "action: {}\naction: {}"}, (), "line 2: 'action' appears twice"),
        ({"cost.yaml": "action:\n\tweight: 1"}, (), "line 2: YAML allows no tabs"),
        ({"cost.yaml": "site.tip: {}\naction:\N{NO-BREAK SPACE}{}\nx: {}"}, (), "line 2: it has a non-breaking space"),
        ({"cost.yaml": "action: {weight: 1\nsite.tip: {}"}, (), "line 1"),
        ({"cost.yaml": "# caf\xe9\naction: {}".encode("latin-1")}, (), "UTF-8"),
        ({"cost.yaml": "# nothing yet"}, (), "is empty"),
        ({"cost.yaml": "!!python/object/apply:os.getcwd []"}, (), "Broken YAML"),
    ],
)
def test_a_bad_model_or_cost_is_named(dpi, tmp_path, files, words, phrase):
    robot = write_robot(tmp_path)
    write_files(tmp_path, files)
    assert_refused(dpi("train", *robot, *words), phrase)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("name", "source", "phrases"),
    [
        ("needs_more", "import math\nimport absent_library", ("'absent_library'", "line 2")),
        ("raises", "size = 1 / 0", ("ZeroDivisionError", "size = 1 / 0")),
        ("garbled", "def broken(:", ("SyntaxError", "def broken(:")),
    ],
)
def test_a_module_that_does_not_import_is_shown_at_its_own_line(dpi, tmp_path, name, source, phrases):
    write_files(tmp_path, {f"{name}.py": source})
    assert_refused(dpi("train", "env=gym", f"env.id={name}:Thing-v0"), f"{name}.py", *phrases)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfaction:\r\n  weight: 1e-3\r\n  target: 10\r\n",
        "action: {weight: '0.001', target: 010}".encode("utf-16"),
        b"---\naction:\n    target: +1_0  # newtons\n    weight: .1E-2\n...\n",
    ],
)
def test_a_cost_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert settings_for(*write_robot(tmp_path, content)).env.cost == {"action": {"weight": 0.001, "target": 10.0}}


def test_numbers_are_read_as_people_type_them():
    settings = settings_for(*SLIDER, "algo=trpo_gae", "steps=1e5", "seed=1_000", "+env.kwargs.render_mode=None")
    assert (settings.steps, settings.seed, settings.env.kwargs) == (100_000, 1000, {"render_mode": None})


@pytest.mark.parametrize("name", ["with space", "é (1)", "a,b", "x=1", "it's [new]"])
def test_awkward_paths_just_work(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_robot(tmp_path / name)
    settings = settings_for("env=mjcf", f"env.path=~/{name}/robot.xml", f"env.cost=~/{name}/cost.yaml", f"out={name}")
    assert (settings.env.path, settings.out) == (str(tmp_path / name / "robot.xml"), name)
    assert settings.env.cost["joint.elbow"]["target"] == 0.2


def test_flags_go_anywhere_and_a_numeric_name_stays_text(dpi, tmp_path):
    assert dpi("--config-dir", ".", "train", *QUICK_RUN, "steps=0", "--config-dir", ".", "out=1.10").code == 0
    assert (tmp_path / "1.10" / "config.yaml").exists()
