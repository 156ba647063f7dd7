# Hold a helicopter still in gusts.
schema: dpi_cli.settings.builtin_envs:HelicopterSettings
manoeuvre: hover
