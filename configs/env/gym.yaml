# Any Gymnasium environment, named by env.id.
schema: dpi_cli.tasks.gymnasium.settings:GymSettings
