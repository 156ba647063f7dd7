# A plant that is known only from CSV files, named by env.path, env.observations and env.actions.
schema: dpi_cli.tasks.logs.settings:LogsSettings
