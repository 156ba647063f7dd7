"""TRPO with GAE, the model-free baseline."""
