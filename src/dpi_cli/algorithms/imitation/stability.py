"""The stability constant theta = beta / alpha (Convergence of Value Aggregation, section 5.3), measured in the run.

Take the policy x that gathered the newest round, the mean m of those that gathered the earlier rounds, and the
direction u = x - m. At the same x, the newest round's gradient differs from the earlier rounds' only because the
states moved, so

    beta = |u' (gradient on the newest states - gradient on the earlier states)| / u'u     (assumption 5, along u)
    alpha = u' Hessian u / u'u                                                             (assumption 3, along u)

Follow the leader moves x by (beta / n alpha) u, onwards or back, so this ratio decides whether it settles. Two
neighbouring rounds would not do: their distance shrinks as 1 / n, and the noise in their gradients does not.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dpi_cli.algorithms.imitation.labels import Labels, LatentSpace, bilinear
from dpi_cli.networks.mlp import Mlp

RETENTION = 0.9
"""What each round leaves of the earlier rounds' sums."""
LARGEST_REGULARIZATION = 1e9


class ThetaEstimate(NamedTuple):
    """Sums over the rounds, so that a round counts by how far its policy had moved."""

    shift: Float[np.ndarray, ""]
    """It keeps its sign, so that noise cancels."""
    curvature: Float[np.ndarray, ""]
    regularizer_curvature: Float[np.ndarray, ""]

    @property
    def theta(self) -> float:
        """NaN until the policy has moved."""
        return float(abs(self.shift) / self.curvature) if self.curvature > 0 else np.nan

    def regularization(self, target: float, is_convex: bool) -> float:
        """The least lambda that brings theta to `target`: theta / target - 1, if the regulariser is as convex as F.

        The expert's states are often far narrower than the learner's, and a convex fit makes up the difference.
        A network must not: demonstrations leave most of its parameters free, and their weight underfits the rest.
        """
        curvature = self.regularizer_curvature if is_convex else self.curvature
        if curvature <= 0:
            return 0.0
        return float(np.clip((abs(self.shift) / target - self.curvature) / curvature, 0, LARGEST_REGULARIZATION))


def update_estimate(
    sums: ThetaEstimate,
    policy: Mlp,
    mean: Mlp,
    newest: Labels,
    earlier: Labels,
    regularizer: Labels,
    space: LatentSpace,
) -> ThetaEstimate:
    def along_direction(labels: Labels) -> tuple[float, float]:
        """The directional derivative and the curvature of the labels' mean."""
        outputs, mean_outputs = (np.asarray(network(labels.observations), float) for network in (policy, mean))
        direction = outputs.clip(space.low, space.high) - mean_outputs.clip(space.low, space.high)
        errors = outputs.clip(space.low, space.high) - labels.targets
        slope, curvature = (bilinear(direction, labels.curvatures, other) for other in (errors, direction))
        return slope.sum() / max(labels.size, 1), curvature.sum() / max(labels.size, 1)

    (new_slope, new_curvature), (old_slope, old_curvature) = along_direction(newest), along_direction(earlier)
    measured = old_slope - new_slope, (new_curvature + old_curvature) / 2, along_direction(regularizer)[1]
    return ThetaEstimate(
        *(np.array(RETENTION * old + newest.size * new) for old, new in zip(sums, measured, strict=True))
    )
