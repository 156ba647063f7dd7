# Dual Policy Iteration on a finite MDP, with a value-iteration expert on a count model.
schema: dpi_cli.algorithms.tabular.settings:ValueIterationSettings
