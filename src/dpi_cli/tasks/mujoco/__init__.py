"""A user's MuJoCo model, and what all MuJoCo tasks share."""
