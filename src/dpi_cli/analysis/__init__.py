"""Opening a trained run: robustness scores and films."""
