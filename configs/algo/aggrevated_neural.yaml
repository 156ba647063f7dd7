# Dual Policy Iteration along short trajectories imagined by a neural model. Any continuous task.
schema: dpi_cli.algorithms.neural.settings:NeuralSettings
