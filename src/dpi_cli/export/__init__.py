"""Controllers that run without JAX."""
