"""Maps from observations to actions."""
