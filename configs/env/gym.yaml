# Any Gymnasium environment, named by env.id.
schema: dpi_cli.settings.gym:GymSettings
