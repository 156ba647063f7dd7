import ctypes
import itertools
import json
import runpy
import subprocess
import sys

import jax
import numpy as np
import pytest
from robots import assert_refused
from support import QUICK_RUN

from dpi_cli import api
from dpi_cli.errors import UserError
from dpi_cli.export import c_source, onnx_model
from dpi_cli.export.checked import export
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.policies.controller import ActionTransform, Controller
from dpi_cli.policies.storage import SavedPolicy

NAMES = ("*/ #error", '"""; raise SystemExit #', "line\nbreak ??/", "é {x} \\")
STRICT_C = ("cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-Werror")


def saved_policy(activation="tanh", squash="tanh", hidden=(16, 8)):
    generator, sizes = np.random.default_rng(0), (4, *hidden, 3)
    weights = tuple(generator.normal(size=shape) / shape[0] ** 0.5 for shape in itertools.pairwise(sizes))
    network = Mlp(weights, tuple(0.2 * generator.normal(size=size) for size in sizes[1:]), activation)
    limits = (
        [[-1.0], [1.0], [0.0], [1.0]]
        if squash == "argmax"
        else [[-1, 0, 0], [1, 0.3, np.inf], [0, 0.15, 0], [1, 0.15, 1]]
    )
    normalizer = Normalizer(np.array([0, 100, -1, 0.001]), np.ones(4), np.array([1, 50, 0.1, 1e-4]))
    controller = Controller(normalizer, network, ActionTransform(*map(np.array, limits), squash))
    return SavedPolicy(jax.tree.map(lambda leaf: leaf.astype(np.float32), controller), NAMES, 0.02, 0)


def run_numpy(path, observations):
    names = runpy.run_path(str(path))
    assert (names["CONTROL_PERIOD"], names["OBSERVATION_NAMES"]) == (0.02, NAMES)
    assert np.shape(names["act"](observations[0].tolist())) == names["act"](observations).shape[1:]
    return names["act"](observations)


def run_onnx(path, observations):
    session = onnx_model._from_extra("onnxruntime").InferenceSession(path)
    facts = {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}
    assert (facts["observation_names"], facts["control_period"]) == (list(NAMES), 0.02)
    return session.run(["action"], {"observation": observations})[0]


def run_c(path, observations):
    assert "#define DPI_CONTROL_PERIOD 0.02\n" in path.read_text()
    subprocess.run([*STRICT_C, "-xc", "-shared", "-fPIC", path, "-o", path.with_suffix(".so"), "-lm"], check=True)
    act, actions = (
        ctypes.CDLL(str(path.with_suffix(".so"))).dpi_act,
        np.full((len(observations), 3), np.nan, np.float32),
    )
    for observation, action in zip(observations, actions, strict=True):
        act(observation.ctypes, action.ctypes)
    return actions[:, ~np.isnan(actions[0])]


@pytest.mark.parametrize(("format", "run"), [("numpy", run_numpy), ("onnx", run_onnx), ("c", run_c)])
@pytest.mark.parametrize(
    "kind", [("tanh", "tanh"), ("silu", "tanh"), ("tanh", "clip"), ("tanh", "clip", ()), ("silu", "argmax")]
)
def test_an_export_gives_the_actions_of_training_on_a_thousand_observations(tmp_path, format, run, kind):
    saved = saved_policy(*kind)
    normalizer, spread = saved.policy.normalizer, np.geomspace(0.1, 100, 1000)[:, None]
    observations = np.float32(
        normalizer.mean + normalizer.scale * spread * np.random.default_rng(1).normal(size=(1000, 4))
    )
    expected = np.asarray(jax.jit(Controller.__call__)(saved.policy, observations))
    (tmp_path / "controller").write_bytes(export(saved, format).content)
    actions = run(tmp_path / "controller", observations).reshape(expected.shape)
    np.testing.assert_allclose(actions, expected, atol=1e-5, rtol=1e-5)
    assert len(np.unique(actions)) > 2
    assert (actions == saved.policy.action_transform.low).any()


def test_the_c_calls_nothing_but_the_maths_library(tmp_path):
    (tmp_path / "controller.c").write_bytes(export(saved_policy("silu"), "c").content)
    subprocess.run([*STRICT_C, "-fno-stack-protector", "-c", "controller.c"], cwd=tmp_path, check=True)
    needed = subprocess.check_output(["nm", "-u", "controller.o"], cwd=tmp_path, text=True).split()
    assert {name.lstrip("_") for name in needed} - {"U", "GLOBAL_OFFSET_TABLE_", "memset"} == {"tanhf"}


def test_a_wrong_export_is_caught_as_it_is_written(monkeypatch):
    monkeypatch.setitem(c_source.FORMS, "tanh", "(1.001f * tanhf({}))")
    with pytest.raises(UserError, match="differs from the policy"):
        export(saved_policy(), "c")


def test_a_diverged_policy_is_refused():
    saved = saved_policy()
    saved.policy.network.weights[0][0, 0] = np.nan
    with pytest.raises(UserError, match="--best"):
        export(saved, "numpy")


def test_the_api_trains_and_the_command_exports_what_it_loads(dpi, tmp_path, monkeypatch):
    run = api.train(*QUICK_RUN, iterations=2, out=tmp_path / "run")
    assert (run.summary["status"], len(run.metrics)) == ("finished", 3)
    policy, observation = api.load_policy(run, best=False), [0.1, 0.0, -0.2, 0.3]
    assert (policy.observation_names[2], policy.control_period) == ("angle", 0.04)
    assert "within" in dpi("export", "run", "--last").out
    script = f"import controller, sys; print(controller.act({observation})[0]); assert 'jax' not in sys.modules"
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd="run")) == pytest.approx(
        policy(observation)[0]
    )
    assert policy(observation)[0] != 0

    assert_refused(dpi("export", "run", "--format", "c", "--out", "a.py"), "End --out with .c")
    monkeypatch.setenv("CC", "absent-compiler")
    assert "not checked" in dpi("export", "run", "--out", "deep/a.c").out
    assert "dpi_act" in (tmp_path / "deep" / "a.c").read_text()
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert_refused(dpi("export", "run", "--format", "onnx"), "onnx extra")
    with pytest.raises(api.UserError, match="takes 4 numbers"):
        policy([1, 2])
