# Imitate an expert: follow the leader on its cost-to-go.
schema: dpi_cli.settings.imitation:AggrevateSettings
