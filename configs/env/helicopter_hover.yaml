# Hold a helicopter still in gusts.
schema: dpi_cli.tasks.builtin.settings:HelicopterSettings
manoeuvre: hover
