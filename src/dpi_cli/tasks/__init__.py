"""Environments, and the two collectors that step them."""
