"""Parabolas in the action, from measurements of the cost-to-go."""

import numpy as np
from jaxtyping import Float

from dpi_cli.algorithms.imitation.labels import Labels
from dpi_cli.algorithms.imitation.latents import LatentSpace
from dpi_cli.numerics.ridge import ridge_predict

Latents = Float[np.ndarray, "visit latent"]

CURVATURE_RANGE = 10.0
"""A branch that happens to fall over measures a thousand times the usual curvature. It counts as this many times."""


def fit_parabolas(
    costs: Float[np.ndarray, "visit probe"], down: Latents, up: Latents, radius: float
) -> tuple[Latents, Latents]:
    """For each axis, where the parabola through three costs is least, and its curvature.

    The measured slope is always kept. The curvature is raised until the least lies among the actions that were tried.
    """
    with np.errstate(all="ignore"):
        down_slope, up_slope = np.split((costs[:, 1:] - costs[:, :1]) / np.hstack([down, up]), 2, axis=1)
        curvatures = 2 * (up_slope - down_slope) / (up - down)
        slopes = down_slope - curvatures * down / 2
        curvatures = np.maximum(np.abs(curvatures), np.abs(slopes) / radius)
        usable = np.isfinite(curvatures) & (curvatures > 0)
        return np.where(usable, -slopes / curvatures, 0), np.where(usable, curvatures, 0)


def regress_parabolas(labels: Labels, space: LatentSpace) -> Labels:
    """Parabolas for all of a round's states, by regression on the few that were measured (the others are NaN).

    The prediction shrinks to the expert's own action, unless the measurements agree on a better one.
    Curvatures are relative to the round's median, or one round of falls would outweigh all the others.
    """
    diagonals = np.einsum("nii->ni", labels.curvatures).astype(float)
    measured = ~np.isnan(diagonals[:, 0])
    if not (diagonals > 0).any():  # no action that was tried made a difference, as under a reward for staying up
        return labels._replace(targets=labels.actions, curvatures=np.tile(np.eye(space.size), (labels.size, 1, 1)))
    inputs = np.c_[labels.observations, labels.actions].astype(float)
    inputs = (inputs - inputs.mean(0)) / np.where(np.ptp(inputs, axis=0) > 0, inputs.std(0), 1)
    features = np.c_[inputs, np.ones(labels.size)]
    relative = np.clip(diagonals[measured] / np.median(diagonals[diagonals > 0]), 1 / CURVATURE_RANGE, CURVATURE_RANGE)
    targets, curvatures = labels.actions.copy(), np.zeros_like(labels.curvatures)
    for axis, weights in enumerate(relative.T):
        shifts = (labels.targets - labels.actions)[measured, axis]
        logarithms = np.log(weights)
        varying = ridge_predict(features[measured], logarithms - logarithms.mean(), np.ones(len(weights)), features)
        curvatures[:, axis, axis] = np.exp(logarithms.mean() + varying)
        targets[:, axis] += ridge_predict(features[measured], shifts, weights, features)
    return labels._replace(targets=targets.clip(space.low, space.high), curvatures=curvatures)
