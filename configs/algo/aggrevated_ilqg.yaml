# Dual Policy Iteration with an LQR expert on learned dynamics. Needs a known cost.
schema: dpi_cli.algorithms.ilqg.settings:IlqgSettings
