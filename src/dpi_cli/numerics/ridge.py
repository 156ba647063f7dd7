"""Ridge regression that chooses its own penalty."""

import numpy as np
from jaxtyping import Float

PENALTIES = (np.inf, 10.0, 1.0, 0.1, 0.01, 1e-4)
"""For each sample. The first predicts zero."""
LEAST_GAIN = 0.1
"""A weaker penalty must cut the left-out error by this share, or it has probably fitted noise."""


def ridge_predict(
    features: Float[np.ndarray, "sample feature"],
    values: Float[np.ndarray, " sample"],
    weights: Float[np.ndarray, " sample"],
    queries: Float[np.ndarray, "query feature"],
) -> Float[np.ndarray, " query"]:
    """Predictions within the range of the values and zero, under the penalty that best predicts left-out samples."""
    roots = np.sqrt(weights / weights.mean())
    left, singular, right = np.linalg.svd(roots[:, None] * features, full_matrices=False)
    projected, least_error, coefficients = left.T @ (roots * values), np.inf, np.zeros(features.shape[1])
    for penalty in PENALTIES:
        gains = singular / (singular**2 + penalty * len(values))
        left_out = (roots * values - left @ (singular * gains * projected)) / (1 - left**2 @ (singular * gains))
        if (error := np.sum(left_out**2)) < (1 - LEAST_GAIN) * least_error:
            least_error, coefficients = error, right.T @ (gains * projected)
    return np.clip(queries @ coefficients, min(values.min(), 0), max(values.max(), 0))
