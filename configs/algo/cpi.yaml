# Conservative policy iteration, the baseline on finite MDPs.
schema: dpi_cli.algorithms.tabular.settings:CpiSettings
