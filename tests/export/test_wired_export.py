"""Exports with memory and guards, against the path that training takes."""

import dataclasses
import subprocess

import jax
import numpy as np
import pytest
from robots import EXAMPLES, language_task
from support import settings_for

from dpi_cli.export.checked import WRITERS, export
from dpi_cli.networks.mlp import Mlp
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.deployment import Deployment, Runner
from dpi_cli.policies.storage import encode_policy, load_policy

WIRED = """
action: {mode: delta, scale: 0.05, actuators: x_servo}
commands: {place: {range: [-0.5, 0.5], every: 0.2}}
sensors: {joint.x: {}, joint.z: {minus: command.place}}
history: 3
clock: 2
cost: {joint.x: {target: command.place}, action_change: {}}
"""
formats = pytest.mark.parametrize("format", WRITERS)


def random_policy(task, tmp_path, **changes):
    controller = Controller.random(task.spec, (8,), "tanh", jax.random.key(0))
    network = Mlp.random([task.spec.sensed_size, 8, task.spec.action_size], "silu", jax.random.key(1), 1)
    spec = dataclasses.replace(task.spec, **changes)
    (tmp_path / "policy").write_bytes(encode_policy(dataclasses.replace(controller, network=network), spec, 0))
    return load_policy(tmp_path / "policy")


def run_export(saved, format, observations):
    content, deployment, *_ = export(saved, format)
    state, controls = np.zeros(deployment.state_size, np.float32), []
    with WRITERS[format].loaded(content, deployment) as step:
        for observation in observations:
            control, state = step(np.array(observation), state)
            controls.append(control)
    return np.array(controls)


@formats
def test_an_export_takes_raw_inputs_and_gives_the_controls_of_training(tmp_path, format):
    task = language_task(tmp_path, WIRED)
    saved, simulator, inputs, controls = random_policy(task, tmp_path), task.simulator({}), [], []
    observation, deployment = simulator.reset(0), Deployment.of(saved)
    assert deployment.input_names == ("joint.x.position", "joint.z.position", "command.place")
    assert deployment.output_names == ("x_servo", "z_motor")
    for _ in range(25):
        inputs.append([*simulator.inner.data.qpos, *simulator.commands()["place"]])
        observation = simulator.step(saved.policy(observation))[0]
        controls.append(simulator.inner.data.ctrl.copy())
    np.testing.assert_allclose(run_export(saved, format, inputs), controls, atol=1e-5)
    assert export(saved, format, task).simulated_steps == task.spec.horizon


@formats
@pytest.mark.parametrize("fault", [np.nan, np.inf, -3e38])
def test_a_faulty_reading_holds_the_target_and_is_forgotten(tmp_path, format, fault):
    good, bad = [0.2, 0.1, 0.3], [0.2, fault, 0.3]
    controls = run_export(random_policy(language_task(tmp_path, WIRED), tmp_path), format, [bad, good, good, bad, good])
    assert np.isfinite(controls).all()
    assert abs(controls[1, 0] - 0.2) <= 0.05
    assert controls[2, 0] == controls[3, 0] != controls[4, 0]


@formats
def test_a_plain_controller_keeps_its_signature_takes_either_quaternion_and_rests_at_its_trim(tmp_path, format):
    path = EXAMPLES / "robots" / "drone.xml"
    task = settings_for("env=mjcf", f"env.path={path}", "env.cost.body.frame.weight=1").env.build()
    saved, state = random_policy(task, tmp_path), task.simulator({}).reset(0)
    mirrored = state * np.repeat([1, -1, 1], [3, 4, 6])
    controls = run_export(saved, format, [state, mirrored, state * np.nan])
    np.testing.assert_allclose(controls[:2], [saved.policy(np.float32(state))] * 2, rtol=1e-5)
    assert (controls[2].sum(), Deployment.of(saved).state_size) == (pytest.approx(1.26 * 9.81), 0)


@formats
def test_a_far_origin_is_subtracted_in_double_precision(tmp_path, format):
    task = language_task(tmp_path, "cost: {joint.x: {}}")
    saved, offsets = random_policy(task, tmp_path, observation_origin=(5e8, 0, 0, 0)), np.float32([0.25, 0, 0, 0])
    raw = np.add(offsets, saved.observation_origin)
    np.testing.assert_allclose(run_export(saved, format, [raw])[0], saved.policy(offsets), rtol=1e-5)
    np.testing.assert_allclose(Runner(Deployment.of(saved))(raw), saved.policy(offsets), rtol=1e-5)


def test_the_clock_keeps_its_amplitude_for_hours_in_strict_c(tmp_path):
    saved = random_policy(language_task(tmp_path, "cost: {joint.x: {}}\nclock: 1.3\nsensors: [joint.x]"), tmp_path)
    main = """#include <stdio.h>
        int main(void) {
            float state[DPI_STATE_SIZE], observation[1] = {0.0f}, action[2];
            dpi_reset(state);
            for (int step = 0; step < 3000000; step++) dpi_act(state, observation, action);
            return printf("%f", (double)(state[0] * state[0] + state[1] * state[1])) < 0;
        }"""
    (tmp_path / "main.c").write_bytes(export(saved, "c").content + main.encode())
    flags = "-std=c99 -O2 -pedantic -Wall -Wextra -Wconversion -Wdouble-promotion -Werror"
    subprocess.run(["cc", *flags.split(), "main.c", "-lm"], cwd=tmp_path, check=True)
    assert float(subprocess.check_output("./a.out", cwd=tmp_path)) == pytest.approx(1, abs=1e-5)
