"""Compositions of a model, an expert and an update."""
