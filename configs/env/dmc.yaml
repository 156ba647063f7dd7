# A task of the DeepMind Control Suite, named by env.task.
schema: dpi_cli.tasks.dmc.settings:DmcSettings
