"""Writing a controller, and running what was written against the policy."""

from typing import Any, NamedTuple

import jax
import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.export import c_source, numpy_source, onnx_model
from dpi_cli.policies.controller import Controller
from dpi_cli.policies.storage import SavedPolicy

WRITERS = {"numpy": numpy_source, "onnx": onnx_model, "c": c_source}
OBSERVATIONS = 1000
WIDEST_SPREAD = 30.0
"""In standard deviations of what training saw, which saturates the layers and the limits."""
TOLERANCE = 1e-5


class Export(NamedTuple):
    content: bytes
    largest_difference: float | None
    """From the policy's actions. None if this machine cannot run the format."""


def export(saved: SavedPolicy, format: str) -> Export:
    controller, writer = saved.policy, WRITERS[format]
    if not isinstance(controller, Controller):
        raise UserError("Only a network or linear policy can be exported. This run's table is in policy.safetensors.")
    numbers = controller.normalizer, controller.network, saved.control_period
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(numbers)):
        raise UserError("This policy has diverged: its weights are not finite. Try --best.")
    content = writer.write(saved, controller)
    with writer.loaded(content, len(controller.action_transform.low)) as act:
        return Export(content, None if act is None else _compare(controller, act))


def _compare(controller: Controller, act: Any) -> float:
    normalizer, generator = controller.normalizer, np.random.default_rng(0)
    offsets = (
        generator.normal(size=(OBSERVATIONS, len(normalizer.mean)))
        * np.geomspace(0.1, WIDEST_SPREAD, OBSERVATIONS)[:, None]
    )
    observations = np.asarray(normalizer.mean + normalizer.scale * offsets, np.float32)
    expected = np.asarray(controller(observations))
    differences = np.abs(act(observations).reshape(expected.shape) - expected)
    # The policy's own rounding, seen against float64, is how far two right float32 programs may differ.
    latents = np.asarray(controller.latent(observations.astype(float)))
    slack = TOLERANCE + 8 * np.abs(latents - np.asarray(controller.latent(observations))).max()
    if controller.action_transform.squash == "argmax":
        is_tie = (latents > latents.max(-1, keepdims=True) - slack).sum(-1) > 1
        differences[is_tie], allowed = 0, 0
    else:
        allowed = slack * controller.action_transform.half_range + 2 * np.spacing(np.abs(expected))
    if not (differences <= allowed).all():
        raise UserError(
            f"The exported controller differs from the policy by {differences.max():.2g}, so nothing was written. "
            "Try another --format, and report this."
        )
    return float(differences.max())
