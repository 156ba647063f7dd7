"""Dual Policy Iteration and value aggregation."""
