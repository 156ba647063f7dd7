from dpi_cli.algorithms.imitation.settings import StartSettings as StartSettings
