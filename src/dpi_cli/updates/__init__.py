"""Ways to move a policy."""
