"""Every kind of expert, as a user would bring it."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from imitation_runs import column, rows_of
from robots import SLIDERS, assert_refused, write_files
from support import QUICK_RUN, settings_for, timeless_rows

from dpi_cli.algorithms.imitation.expert_source import locate_expert
from dpi_cli.algorithms.imitation.loading import load_expert
from dpi_cli.errors import UserError
from dpi_cli.policies.storage import load_policy
from dpi_cli.settings import user_code

GAINS = np.array([4.0, 6.0, 50.0, 10.0])
SOURCE = """
import numpy as np

calls = []

def balance(observation):
    calls.append(observation)
    return np.array([4.0, 6.0, 50.0, 10.0]) @ observation

def choose(observation):
    calls.append(observation)
    return int(np.array([0.3, 0.8, 10.0, 2.0]) @ observation > 0)

def two_numbers(observation):
    return [0.0, 0.0]

def for_six(observation):
    return np.ones(6) @ observation

def tires(observation):
    calls.append(observation)
    return 1 / (len(calls) < 20) * 0.0

def not_a_number(observation):
    return float("nan")

def half(observation):
    return 0.5

def valued(observation):
    return 0.0

valued.cost_to_go = lambda observation, action: 3 * (action[0] - 0.1 * observation[0]) ** 2
"""
LINEAR = ("algo.hidden=[]", "algo.episodes=1")
CARTPOLE = ("env=cartpole", "algo=dagger", *LINEAR)
DISCRETE = ("env=gym", "env.id=CartPole-v1", "env.horizon=100", "eval.episodes=3")
PENDULUM = ("env=gym", "env.id=Pendulum-v1", "env.horizon=50", "eval.episodes=1", *LINEAR)


@pytest.fixture
def module(dpi, monkeypatch):
    Path("my_experts.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield __import__("my_experts")
    del sys.modules["my_experts"]


def decisions(observations, *words):
    settings = settings_for(*words)
    expert = load_expert(settings.algo, settings.env.build()).expert
    return expert.decide(observations, np.zeros(len(observations), int), np.ones(len(observations), bool))


def write_onnx(path, weights, batch, **options):
    from onnx import TensorProto, helper, numpy_helper, save_model

    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weights"], ["u"])],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [*batch, len(weights)])],
        [helper.make_tensor_value_info("u", TensorProto.FLOAT, [*batch, weights.shape[1]])],
        [numpy_helper.from_array(weights.astype(np.float32), "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save_model(model, path, **options)


def test_three_rounds_of_a_numpy_function_with_a_resume_between_use_exactly_300_labels(dpi, module):
    words = "train", *CARTPOLE, "algo.expert=my_experts:balance", "eval.episodes=1", "out=run"
    assert dpi(*words, "steps=200").code == 0
    assert dpi(*words, "steps=300").code == 0
    rows = timeless_rows("run")
    assert [(row["labels"], row["expert_queries"], row["expert_steps"]) for row in rows[1:]] == [
        (100, 100, 100),
        (200, 200, 100),
        (300, 300, 100),
    ]
    # Each command also checks the expert's shape once, and scores it on one episode.
    assert len(module.calls) == 300 + 2 * (1 + 100)
    observations = np.random.default_rng(0).uniform(-0.1, 0.1, (20, 4))
    learned = load_policy(Path("run/policy.safetensors")).policy(observations)
    np.testing.assert_allclose(learned[:, 0], observations @ GAINS, atol=1e-3)

    Path("my_experts.py").write_text(SOURCE.replace("50.0", "40.0"))
    assert "expert changed" in dpi(*words, "steps=400").err


def test_a_run_teaches_as_its_directory_and_as_an_exported_file(dpi):
    assert dpi("train", *CARTPOLE, "iterations=2", "out=my teacher").code == 0
    observations = np.random.default_rng(0).normal(0, 0.2, (50, 4)).astype(np.float32)
    expected = load_policy(Path("my teacher/policy.safetensors")).policy(observations)
    assert dpi("export", "my teacher", "--format", "numpy", "--out", "controller.py").code == 0
    assert dpi("export", "my teacher", "--format", "onnx", "--out", "controller.onnx").code == 0
    for expert in ("my teacher", "my teacher/policy.safetensors", "controller.py:act", "controller.onnx"):
        np.testing.assert_allclose(decisions(observations, *CARTPOLE, f"algo.expert={expert}"), expected, atol=1e-4)

    pupil = rows_of(*CARTPOLE, "algo.expert=my teacher", "iterations=2")[-1]
    assert pupil["expert_cost"] == pytest.approx(timeless_rows("my teacher")[-1]["eval_cost"], rel=1e-5)
    assert pupil["eval_cost"] == pytest.approx(pupil["expert_cost"], rel=1e-3)
    refusal = dpi("train", "env=two_stage", "algo.expert=my teacher").err
    assert "my teacher/policy.safetensors is for 4 observations and 1 actions" in refusal


@pytest.mark.parametrize("batch", [(), (1,), ("batch",)])
def test_an_onnx_file_with_any_batch_axis(dpi, batch):
    write_onnx("expert.onnx", GAINS[:, None], batch)
    observations = np.random.default_rng(0).normal(0, 0.2, (7, 4))
    expected = (observations @ GAINS).clip(-10, 10)[:, None]
    np.testing.assert_allclose(decisions(observations, *CARTPOLE, "algo.expert=expert.onnx"), expected, atol=1e-5)


def test_an_onnx_models_external_data_is_part_of_the_expert(dpi):
    external = {"save_as_external_data": True, "location": "expert.onnx.data", "size_threshold": 0}
    write_onnx("expert.onnx", GAINS[:, None], ["batch"], **external)
    words = "train", *CARTPOLE, "algo.expert=expert.onnx", "eval.episodes=1", "out=run"
    assert dpi(*words, "iterations=1").code == 0
    Path("expert.onnx.data").write_bytes((-GAINS).astype(np.float32).tobytes())
    assert "expert.onnx.data changed" in dpi(*words, "iterations=2").err
    Path("expert.onnx.data").unlink()
    assert "expert.onnx.data, and there is no such file" in dpi(*words, "iterations=2").err


@pytest.mark.parametrize(("chosen", "file"), [("best", "best_policy.safetensors"), ("last", "policy.safetensors")])
def test_a_run_teaches_with_the_policy_that_it_hands_over(tmp_path, chosen, file):
    for name in ("policy.safetensors", "best_policy.safetensors"):
        (tmp_path / name).write_text(name)
    (tmp_path / "summary.json").write_text(json.dumps({"hand_over": {"policy": chosen}}))
    assert settings_for(*CARTPOLE, f"algo.expert={tmp_path}").algo.expert == str(tmp_path / file)
    assert settings_for(*QUICK_RUN, f"start={tmp_path}").start.policy == str(tmp_path / file)


@pytest.mark.parametrize("expert", ["my_experts:balance", "my_experts.py:balance", "model.zip"])
def test_settings_that_are_not_trusted_name_no_expert_that_is_code(module, expert):
    Path("model.zip").touch()
    with user_code.refused("Give --trust."), pytest.raises(UserError, match="Give --trust"):
        locate_expert(expert)


def test_discrete_actions_and_episodes_that_end_early(module):
    words = "algo=dagger", "algo.expert=my_experts:choose", "algo.warm_start=false", "algo.mixing=0.3"
    first, *_, last = rows_of(*DISCRETE, *words, "algo.hidden=[]", "iterations=3")
    assert first["eval_return"] < 20
    assert last["eval_return"] == last["expert_return"] == 100
    assert last["labels"] == last["expert_queries"] == last["steps"] == len(module.calls) - 1 - 300


def test_an_experts_own_value_function_can_improve_on_its_action(dpi, module):
    assert (
        dpi("train", *PENDULUM, "algo=aggrevate", "algo.expert=my_experts:valued", "iterations=2", "out=run").code == 0
    )
    learned = load_policy(Path("run/policy.safetensors")).policy(np.array([[-1.0, 0, 0], [0.5, 0.5, 2]]))
    np.testing.assert_allclose(learned[:, 0], [-0.1, 0.05], atol=1e-4)
    assert column(timeless_rows("run"), "steps").tolist() == [0, 50, 100]


@pytest.mark.parametrize(
    ("words", "fragments"),
    [
        ((*CARTPOLE, "algo.expert=gone.onnx"), ["gone.onnx", "no such file"]),
        ((*CARTPOLE, "algo.expert=gone.zip"), ["gone.zip", "no such file"]),
        ((*CARTPOLE, "algo.expert=runs/gone"), ["runs/gone", "does not exist"]),
        ((*CARTPOLE, "algo.expert=gone.py:act"), ["gone.py", "no such file"]),
        ((*CARTPOLE, "algo.expert=gone:act"), ["'gone'", "no such module"]),
        ((*CARTPOLE, "algo.expert=my_experts.py"), ["my_experts.py", "FILE.py:function"]),
        ((*CARTPOLE, "algo.expert=my_experts:balanse"), ["Did you mean 'my_experts:balance'"]),
        ((*CARTPOLE, "algo.expert=my_experts.py:balanse"), ["Did you mean 'balance'"]),
        ((*CARTPOLE, "algo.expert=my_experts:two_numbers"), ["my_experts:two_numbers", "(2,)", "(1,)"]),
        ((*CARTPOLE, "algo.expert=my_experts:for_six"), ["my_experts:for_six", "4 numbers", "np.ones(6)"]),
        ((*CARTPOLE, "algo.expert=six.onnx"), ["six.onnx", "4 numbers", "it takes 6"]),
        ((*CARTPOLE, "algo.expert=broken.onnx"), ["broken.onnx", "Export it again"]),
        ((*CARTPOLE, "algo.expert=broken.zip"), ["Stable-Baselines3"]),
        ((*CARTPOLE, "algo.expert=broken.zip", "algo.normalizer=gone.pkl"), ["gone.pkl", "no such file"]),
        ((*CARTPOLE, "algo.normalizer=none"), ["algo.normalizer", "Stable-Baselines3"]),
        ((*CARTPOLE, "algo.unseen=[angel]"), ["Did you mean 'angle'"]),
        ((*CARTPOLE, "algo.regularization=-1"), ["algo.regularization"]),
        ((*DISCRETE, "algo=dagger"), ["no built-in expert", "algo.expert"]),
        ((*DISCRETE, "algo=aggrevate", "algo.expert=my_experts:choose"), ["my_experts:choose", "algo=dagger"]),
    ],
)
def test_an_expert_that_cannot_serve_is_named_before_anything_is_written(dpi, module, words, fragments):
    write_onnx("six.onnx", np.ones((6, 1)), ["batch"])
    for name in ("broken.onnx", "broken.zip"):
        Path(name).write_text("not a model")
    result = dpi("train", *words, "out=run")
    assert result.code == 2
    assert all(fragment in result.err for fragment in fragments), result.err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("words", "fragment"),
    [
        (("env=two_stage", "algo.expert=my_experts:tires"), "ZeroDivisionError"),
        ((*PENDULUM, "algo=dagger", "algo.expert=my_experts:not_a_number"), "gave nan"),
        ((*DISCRETE, "algo=dagger", "algo.expert=my_experts:half"), "gave 0.5"),
    ],
)
def test_an_expert_that_fails_in_the_run_is_named(dpi, module, words, fragment):
    result = dpi("train", *words, "out=run")
    assert result.code == 2
    assert "my_experts:" in result.err
    assert fragment in result.err
    assert json.loads(Path("run/summary.json").read_text())["status"] == "failed"


def test_in_the_task_language_a_run_teaches_and_its_exports_are_refused(dpi, tmp_path):
    write_files(tmp_path, {"model.xml": SLIDERS, "teacher.py": "def act(sensed):\n    return [-0.5 * sensed[0], 0]\n"})
    task = "env=mjcf", "env.path=model.xml", "env.cost.joint.x.weight=1", "env.sensors=[joint.x]", "env.horizon=10"
    words = "train", *task, "algo=dagger", *LINEAR, "iterations=1", "eval.episodes=1"
    assert dpi(*words, "algo.expert=teacher.py:act", "out=first").code == 0
    assert dpi(*words, "algo.expert=first", "out=second").code == 0
    assert timeless_rows("second")[-1]["expert_cost"] == pytest.approx(timeless_rows("first")[-1]["eval_cost"])
    for form, file, expert in (("numpy", "wired.py", "wired.py:act"), ("onnx", "wired.onnx", "wired.onnx")):
        assert dpi("export", "first", "--format", form, "--out", file).code == 0
        assert_refused(dpi(*words, f"algo.expert={expert}"), "Give its run directory")
