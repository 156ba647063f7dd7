"""Fitting a quadratic Q in the action to measurements of the cost-to-go."""

import numpy as np
from jaxtyping import Float

from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace
from dpi_cli.numerics.ridge import ridge_predict

Latents = Float[np.ndarray, "visit latent"]

CURVATURE_RANGE = 10.0
"""Curvatures are clipped to this factor of their median, because a rollout that terminates gives an outlier."""


def fit_quadratic_q(
    costs: Float[np.ndarray, "visit probe"], down: Latents, up: Latents, radius: float
) -> tuple[Latents, Latents]:
    """For each axis, the minimiser of the quadratic through three costs, and its curvature.

    The measured gradient is kept. The curvature is raised until the minimiser lies among the actions that were tried.
    """
    with np.errstate(all="ignore"):
        down_slope, up_slope = np.split((costs[:, 1:] - costs[:, :1]) / np.hstack([down, up]), 2, axis=1)
        curvatures = 2 * (up_slope - down_slope) / (up - down)
        slopes = down_slope - curvatures * down / 2
        curvatures = np.maximum(np.abs(curvatures), np.abs(slopes) / radius)
        usable = np.isfinite(curvatures) & (curvatures > 0)
        return np.where(usable, -slopes / curvatures, 0), np.where(usable, curvatures, 0)


def regress_quadratic_q(labels: Labels, space: LatentSpace) -> Labels:
    """A quadratic Q for all of a round's states, by regression on the few that were measured (the others are NaN).

    The prediction shrinks to the expert's own action, unless the measurements agree on a better one.
    Curvatures are relative to the round's median, so that no round outweighs the others.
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
