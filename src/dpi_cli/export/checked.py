"""Writing a controller, and running what was written against the policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError
from dpi_cli.export import c_source, numpy_source, onnx_model
from dpi_cli.export.loaded import Step
from dpi_cli.policies.deployment import Deployment
from dpi_cli.policies.storage import SavedPolicy
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.language.task import LanguageSimulator

WRITERS = {"numpy": numpy_source, "onnx": onnx_model, "c": c_source}
OBSERVATIONS = 1000
WIDEST_SPREAD = 30.0
"""In standard deviations of what training saw, which saturates the layers and the limits."""
RESET_EVERY, FAULT_EVERY = 100, 37
TOLERANCE = 1e-5

Observation = Float[np.ndarray, " input"]
Plant = Callable[[Float[np.ndarray, " output"] | None], Observation | None]
"""Gives the first observation for None, then the one that follows the controls, and None once the episode is over."""


class Export(NamedTuple):
    content: bytes
    deployment: Deployment
    largest_difference: float | None = None
    """From the policy's controls. None if this machine cannot run the format."""
    simulated_steps: int = 0


def export(saved: SavedPolicy, format: str, task: Any = None, explore: bool = False) -> Export:
    """The export drives `task` for an episode, if that is simulated on the host."""
    deployment, writer = Deployment.of(saved), WRITERS[format]
    if explore:  # each trial has another iteration's policy, and so other noise
        deployment = deployment.exploring(saved.iteration)
    numbers = deployment.controller.normalizer, deployment.controller.network, saved.control_period
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(numbers)):
        raise UserError("This policy has diverged: its weights are not finite. Try --best.")
    content = writer.write(deployment)
    with writer.loaded(content, deployment) as step:
        if step is None:
            return Export(content, deployment)
        made_up = np.split(_made_up_observations(saved, deployment), OBSERVATIONS // RESET_EVERY)
        episodes = [_drive(step, _replayed(observations), deployment) for observations in made_up]
        simulated = _drive(step, _simulated(task, deployment), deployment) if isinstance(task, HostTask) else []
    records = [np.array(part) for part in zip(*(row for rows in [*episodes, simulated] for row in rows), strict=True)]
    return Export(content, deployment, _compare(deployment, *records), len(simulated))


def _made_up_observations(saved: SavedPolicy, deployment: Deployment) -> Float[np.ndarray, "step input"]:
    policy: Any = saved.policy
    scales = dict(zip(saved.observation_names, policy.normalizer.scale, strict=True))
    generator, spreads = np.random.default_rng(0), np.geomspace(0.1, WIDEST_SPREAD, OBSERVATIONS)[:, None]
    offsets = generator.normal(size=(OBSERVATIONS, len(deployment.input_names))) * spreads
    observations = deployment.usual_inputs + offsets * [scales.get(name, 1) for name in deployment.input_names]
    observations[::FAULT_EVERY, -1] = np.nan
    return observations + (0 if deployment.origin is None else deployment.origin)


def _replayed(observations: Float[np.ndarray, "step input"]) -> Plant:
    rows = iter(observations)
    return lambda controls: next(rows, None)


def _simulated(task: HostTask, deployment: Deployment) -> Plant:
    simulator, steps = task.simulator({}), iter(range(min(task.spec.horizon, OBSERVATIONS)))

    def plant(controls: Float[np.ndarray, " output"] | None) -> Observation | None:
        apply = simulator.apply if isinstance(simulator, LanguageSimulator) else simulator.step
        observation, _, *ends = (simulator.reset(0), 0) if controls is None else apply(controls)
        if any(ends) or next(steps, None) is None:
            return None
        if isinstance(simulator, LanguageSimulator):
            return simulator.named_inputs(deployment.input_names)
        return observation + (0 if deployment.origin is None else deployment.origin)

    return plant


def _drive(step: Step, plant: Plant, deployment: Deployment) -> list[tuple[np.ndarray, ...]]:
    """An episode in which the export runs on its own state. Each row is (observation, state, controls, next state)."""
    rows, state, controls = [], np.zeros(deployment.state_size, np.float32), None
    while (observation := plant(controls)) is not None:
        controls, next_state = map(np.atleast_1d, step(observation, state))
        rows.append((observation, state, controls, next_state))
        state = next_state
    return rows


def _compare(deployment: Deployment, observations: np.ndarray, states: np.ndarray, *results: np.ndarray) -> float:
    """Each step is compared from the export's own state, because feedback would amplify mere rounding."""
    inputs = (observations - (0 if deployment.origin is None else deployment.origin)).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = np.hstack(deployment.step(inputs, states))
        # The policy's own rounding, seen against float64, is how far two right float32 programs may differ.
        rounding = np.abs(np.hstack(deployment.step(inputs.astype(float), states.astype(float))) - expected).max(0)
    differences, outputs = np.abs(np.hstack(results) - expected), len(deployment.output_names)
    half_ranges = np.nan_to_num(np.ptp(deployment.output_limits(), axis=0) / 2, posinf=1)
    allowed = TOLERANCE * np.pad(half_ranges, (0, deployment.state_size), constant_values=1) + 8 * rounding
    if deployment.is_discrete:
        logits = np.sort(deployment.controller.latent(inputs), -1)
        differences[np.diff(logits[:, -2:]).sum(-1) < TOLERANCE * (1 + np.abs(logits).max(-1))], allowed = 0, 0
    if not (differences <= allowed + 2 * np.spacing(np.abs(expected, dtype=np.float32))).all():
        raise UserError(
            f"The exported controller differs from the policy by {differences.max():.2g}, so nothing was written. "
            "Try another --format, and report this."
        )
    return float(differences[:, :outputs].max())
