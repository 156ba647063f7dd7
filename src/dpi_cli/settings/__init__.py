"""Typed settings: their defaults, limits and meanings. Nothing here imports JAX, so a typo is refused at once."""
