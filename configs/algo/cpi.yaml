# Conservative policy iteration, the baseline on finite MDPs.
schema: dpi_cli.settings.garnet:CpiSettings
